"""Finds the tables and columns that people name."""

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, NamedTuple

from pydantic import Field

from connections.catalogue import Catalogue, Labels
from masking.info_types import InfoType

NAME_PATTERN = r"^\w[\w.-]*$"
"""The name of a connection, a ruleset, a job or the like matches this."""
Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
"""The name of a table or a column."""


class Place(NamedTuple):
    table: str
    column: str

    def __str__(self) -> str:
        return f"{self.table}.{self.column}"


class Names:
    def __init__(self, names: Iterable[str], *, ignore_case: bool) -> None:
        self._exact = set(names)
        self._loose = {_folded(name): name for name in sorted(self._exact)} if ignore_case else {}

    def find(self, written: str) -> str | None:
        return written if written in self._exact else self._loose.get(_folded(written))

    def hint(self, written: str, named_by: str = "rule") -> str:
        qualified = [name for name in sorted(self._exact) if name.lower().endswith(f".{written.lower()}")]
        close = qualified or self._close_to(written) if len(self._exact) < 2000 else []
        return f" Did you mean {close[0]}?" if close else f" Correct its name, or remove the {named_by}."

    def _close_to(self, written: str) -> list[str]:
        """A schema's name makes any two short names look alike, so the last parts must be alike too."""
        close = get_close_matches(written, self._exact)
        return [name for name in close if get_close_matches(_last_part(written), [_last_part(name)])]


def _last_part(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_labels(catalogue: Catalogue, labels: Labels) -> tuple[dict[Place, InfoType | None], list[str]]:
    """Return the labels by column, and the names of labelled columns that their table lacks."""
    found: dict[Place, InfoType | None] = {}
    stray = []
    tables = {table.name: table for table in catalogue.tables}
    table_names = Names(tables, ignore_case=catalogue.ignores_case)
    for written_table, columns in labels.items():
        if table := table_names.find(written_table):
            names = Names((column.name for column in tables[table].columns), ignore_case=catalogue.ignores_case)
            found |= {Place(table, name): label for written, label in columns.items() if (name := names.find(written))}
            stray += [f"{table}.{written}" for written in columns if not names.find(written)]
    return found, stray
