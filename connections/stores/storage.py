"""The interface through which unique substitutions are remembered between runs."""

from abc import ABC, abstractmethod

import polars as pl

ASSIGNMENTS = pl.Schema({"original": pl.String, "entry": pl.String})


class Storage(ABC):
    """Remembers unique substitutions, as `ASSIGNMENTS` of keyed digests. One run has it at a time."""

    @abstractmethod
    def load(self, scope: str) -> pl.DataFrame: ...

    @abstractmethod
    def add(self, scope: str, pairs: pl.DataFrame) -> None:
        """Store the pairs durably: all of them, or none."""
