"""The one interface through which every source is read and every target written."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from connections.catalogue import Catalogue, Column, Selection, Table
from governance.errors import Refusal

BATCH_BYTES = 8 * 2**20
Receipt = dict[str, Any]
ASSIGNMENTS = pl.Schema({"original": pl.String, "entry": pl.String})
STORAGE_IS_BUSY = "Another run is using the storage connection. Run again when it has ended."


class Load(StrEnum):
    CREATE = "create"
    REPLACE = "replace"


class BrokenConstraint(Refusal):
    """The masked rows do not satisfy one of the copy's own constraints."""


@dataclass(frozen=True)
class Reach:
    """What the operator lets connections use."""

    file_roots: Sequence[Path] = ()
    own_paths: Sequence[Path] = ()


@dataclass(frozen=True)
class Address:
    url: str
    """In its one spelling, without a password."""
    password: str = field(default="", repr=False)
    server: str = ""
    """Who is sent the password."""


@dataclass(frozen=True)
class Probe:
    identity: str
    """The same under every name for the place. Ends in a slash, and starts with that of any place around it."""
    summary: str


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def overlap(identity: str, other: str) -> bool:
    return bool(identity and other) and (identity.startswith(other) or other.startswith(identity))


class Reader(ABC):
    """One unchanging view of a source."""

    catalogue: Catalogue
    survives_errors: ClassVar[bool] = False
    """After one table has failed, others can still be read."""

    @abstractmethod
    def batches(self, table: Table, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        """The cells in the store's own text, with frame columns named by position. May be asked again."""

    def sample(self, table: Table, columns: Sequence[Column], most_bytes: int = BATCH_BYTES) -> Iterator[pl.DataFrame]:
        """Batches from all over the table, the same ones each time. A store that can skip rows reads about so much."""
        return self.batches(table, columns)

    @abstractmethod
    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        """The values in canonical form, which is the same in every store."""

    def schema_texts(self) -> dict[str, str]:
        """The definitions that travel with the rows, by the name of what they define."""
        return {}

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a call that is waiting on the source fail soon."""


class Writer(ABC):
    """Builds a copy that nobody sees before `publish`. Leaving its context without that discards it."""

    @abstractmethod
    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        """Canonical values as cells, written like the cells that they replace."""

    @abstractmethod
    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        """Return the number of rows that the target says it holds."""

    def complete(self) -> str | None:
        """Build what goes with the rows. Return what held, if the store has constraints."""
        return None

    @abstractmethod
    def receipt(self) -> Receipt:
        """What `Store.settle` needs in order to tell, after a crash, whether `publish` took effect."""

    @abstractmethod
    def publish(self) -> None: ...

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make a call that is waiting on the target fail soon."""


class Storage(ABC):
    """Remembers unique substitutions, as `ASSIGNMENTS` of keyed digests. One run has it at a time."""

    @abstractmethod
    def load(self, scope: str) -> pl.DataFrame: ...

    @abstractmethod
    def add(self, scope: str, pairs: pl.DataFrame) -> None:
        """All or none, and durably."""


class Store(ABC):
    """Every method raises `Refusal`, worded by the store itself, and never a driver's error."""

    schemes: ClassVar[tuple[str, ...]]
    label: ClassVar[str]
    example: ClassVar[str]
    all_or_nothing: ClassVar[str]
    """How a failed run leaves the target as it was."""

    def __init__(self, url: str, password: str, reach: Reach) -> None:
        self.url, self._password, self._reach = url, password, reach

    @classmethod
    @abstractmethod
    def parse(cls, url: str, reach: Reach) -> Address: ...

    @classmethod
    @abstractmethod
    def describe(cls, url: str) -> str:
        """The place, for someone who does not read addresses."""

    @abstractmethod
    def probe(self, *, as_target: bool) -> Probe: ...

    @abstractmethod
    def catalogue(self, selected: Selection) -> Catalogue: ...

    @abstractmethod
    def read(self, selected: Selection) -> AbstractContextManager[Reader]: ...

    @abstractmethod
    def assess(self, catalogue: Catalogue, load: Load) -> Findings:
        """What stands in the way of writing this copy here, and what it would replace. Writes nothing."""

    @abstractmethod
    def write(self, reader: Reader, load: Load) -> AbstractContextManager[Writer]: ...

    def published_file(self, receipt: Receipt, name: str) -> Iterator[bytes]:
        """The file as the run with this receipt left it. Refuses at once if it has changed since."""
        raise Refusal(f"A copy in {self.label} cannot be downloaded. Connect to the target instead.")

    @abstractmethod
    def storage(self) -> AbstractContextManager[Storage]: ...

    @abstractmethod
    def settle(self, receipt: Receipt | None) -> bool | None:
        """Clear up after a writer that died. Return whether it published, or None if that is still open."""


def positional(cells: Iterable[pl.Series], rows: int) -> pl.DataFrame:
    """Users' column names stay out of frames: Polars reads `^…$` and `*` as patterns."""
    columns = {f"c{number}": column for number, column in enumerate(cells)}
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=rows)
