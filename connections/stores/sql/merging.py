"""The checks and the words that every database's append, upsert and update share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from connections.catalogue import ForeignKey
from connections.stores.errors import BrokenConstraint
from connections.stores.loading import Load
from connections.stores.mapping import Mapped
from governance.errors import Refusal, listing


@dataclass(frozen=True)
class Merge:
    """One table's staged rows, and the table that they go into. Names are quoted."""

    mapped: Mapped
    stage: str
    target: str
    quote: Callable[[str], str]

    @property
    def columns(self) -> str:
        return ", ".join(map(self.quote, self.mapped.columns))

    @property
    def matching(self) -> str:
        """Of the staged row `s` and the target's row `t`."""
        return " AND ".join(f"t.{name} = s.{name}" for name in map(self.quote, self.mapped.match_on))

    @property
    def new_rows(self) -> str:
        unmatched = f" WHERE NOT EXISTS (SELECT 1 FROM {self.target} t WHERE {self.matching})"
        return f"SELECT {self.columns} FROM {self.stage} s{unmatched if self.mapped.match_on else ''}"

    def count_matches(self, count: Callable[[str], int]) -> int:
        """Refuses if a row cannot be told from another, on either side."""
        if not self.mapped.match_on:
            return 0
        keys, said = list(map(self.quote, self.mapped.match_on)), listing(self.mapped.match_on)
        if count(f"SELECT count(*) FROM {self.stage} WHERE {' OR '.join(f'{key} IS NULL' for key in keys)}"):
            raise BrokenConstraint(
                f"Rows of {self.mapped.source.name} have no {said} to be matched by. Choose other columns in match_on."
            )
        if count(
            f"SELECT count(*) FROM (SELECT 1 AS n FROM {self.stage} GROUP BY {', '.join(keys)} HAVING count(*) > 1) d"
        ):
            raise BrokenConstraint(
                f"Rows of {self.mapped.source.name} share one {said}. Choose unique columns in match_on."
            )
        matched = count(
            f"SELECT count(*) FROM {self.stage} s WHERE EXISTS (SELECT 1 FROM {self.target} t WHERE {self.matching})"
        )
        if count(f"SELECT count(*) FROM {self.stage} s JOIN {self.target} t ON {self.matching}") > matched:
            raise BrokenConstraint(
                f"Rows of the target's {self.mapped.name} share one {said}. Choose unique columns in match_on."
            )
        return matched


class Tally:
    def __init__(self, load: Load) -> None:
        self._load, self._inserted, self._updated, self._left = load, 0, 0, 0

    def add(self, name: str, *, staged: int, matched: int, inserted: int) -> None:
        wanted = 0 if self._load == Load.UPDATE else staged - matched
        if inserted != wanted:
            raise Refusal(
                f"{name} took {inserted:,} of {wanted:,} new rows. A trigger or a rule there drops some: disable it."
            )
        self._inserted, self._updated, self._left = (
            self._inserted + inserted,
            self._updated + matched,
            self._left + staged - matched - inserted,
        )

    def __str__(self) -> str:
        said = f"The target's own keys and constraints held. Rows inserted: {self._inserted:,}"
        said += f"; updated: {self._updated:,}" if self._load.matches_rows else ""
        return said + (f"; left out, since they match no row: {self._left:,}." if self._load == Load.UPDATE else ".")


def keys_of(
    one: Mapped,
    by_source: Mapping[str, Mapped],
    quote: Callable[[str], str],
    table: Callable[[str], str],
    one_null: str = "UNIQUE",
) -> tuple[list[str], list[str]]:
    """A new table's unique and foreign keys, as clauses: those whose columns and parents are all created with it.

    `one_null` is how the target spells a key in which NULLs are equal.
    """

    def listed(names: Sequence[str]) -> str:
        return ", ".join(map(quote, names))

    unique = [
        f"{'PRIMARY KEY' if key.primary else 'UNIQUE' if key.nulls_distinct else one_null} ({listed(names)})"
        for key in one.source.unique_keys
        if not key.partial and key.columns and (names := one.renamed(key.columns))
        if key.primary or key.columns != one.source.primary_key
    ]
    foreign = [
        f"FOREIGN KEY ({listed(key.columns)}) REFERENCES {table(key.parent)} ({listed(key.parent_columns)})"
        for key in references_of(one, by_source)
    ]
    return list(dict.fromkeys(unique)), foreign


def references_of(one: Mapped, by_source: Mapping[str, Mapped]) -> list[ForeignKey]:
    """The foreign keys that a new table gets, under the target's names."""
    return [
        ForeignKey(columns=names, parent=parent.name, parent_columns=theirs)
        for key in one.source.foreign_keys
        if (parent := by_source.get(key.parent))
        and parent.is_new
        and any(
            set(other.columns) == set(key.parent_columns) and not other.partial for other in parent.source.unique_keys
        )
        and (names := one.renamed(key.columns))
        and (theirs := parent.renamed(key.parent_columns))
    ]
