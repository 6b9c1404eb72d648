"""Matches staged rows with a table's own, and counts what a load did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
    changed: Sequence[str] = ()
    """The columns that are updated in the rows that match."""
    inserts: bool = True
    """Whether the rows that match none are inserted."""

    @property
    def columns(self) -> str:
        return ", ".join(map(self.quote, self.mapped.columns))

    @property
    def matching(self) -> str:
        """The condition under which the staged row `s` matches the target's row `t`."""
        return " AND ".join(f"t.{name} = s.{name}" for name in map(self.quote, self.mapped.match_on))

    @property
    def new_rows(self) -> str:
        """The query for the staged rows that match none."""
        everything = f"SELECT {self.columns} FROM {self.stage} s"
        if not self.mapped.match_on:
            return everything
        return f"{everything} WHERE NOT EXISTS (SELECT 1 FROM {self.target} t WHERE {self.matching})"

    def count_matches(self, count: Callable[[str], int]) -> int:
        """Count the staged rows that match one. Refuse if a row cannot be told from another, on either side."""
        if not self.mapped.match_on:
            return 0
        keys = list(map(self.quote, self.mapped.match_on))
        said = listing(self.mapped.match_on)
        is_null = " OR ".join(f"{key} IS NULL" for key in keys)
        if count(f"SELECT count(*) FROM {self.stage} WHERE {is_null}"):
            raise BrokenConstraint(
                f"Rows of {self.mapped.source.name} have no {said} to be matched by. Choose other columns in match_on."
            )
        repeated = f"SELECT 1 AS n FROM {self.stage} GROUP BY {', '.join(keys)} HAVING count(*) > 1"
        if count(f"SELECT count(*) FROM ({repeated}) d"):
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


@dataclass
class Tally:
    """Adds up what a load did, for the run's evidence."""

    load: Load
    inserted: int = 0
    updated: int = 0
    left_out: int = 0

    def add(self, name: str, *, staged: int, matched: int, inserted: int) -> None:
        wanted = 0 if self.load == Load.UPDATE else staged - matched
        if inserted != wanted:
            raise Refusal(
                f"{name} took {inserted:,} of {wanted:,} new rows. A trigger or a rule there drops some: disable it."
            )
        self.inserted += inserted
        self.updated += matched
        self.left_out += staged - matched - inserted

    def __str__(self) -> str:
        said = f"The target's own keys and constraints held. Rows inserted: {self.inserted:,}"
        if self.load.matches_rows:
            said += f"; updated: {self.updated:,}"
        if self.load == Load.UPDATE:
            said += f"; left out, since they match no row: {self.left_out:,}"
        return f"{said}."
