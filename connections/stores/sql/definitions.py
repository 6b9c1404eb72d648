"""Views, triggers and routines: which of them go with a copy, and in what order."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from governance.errors import listing

NAME = r"""`(?:[^`]|``)*`|"(?:[^"]|"")*"|[\w$]+"""
_WORDS = re.compile(rf"--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|(\.\s*)?({NAME}|\[[^\]]*\])", re.DOTALL)


def unquoted(name: str) -> str:
    return name[1:-1].replace(2 * name[-1], name[-1]) if name[:1] in ("`", '"', "[", "'") else name


def words_of(sql: str, *, qualified: bool = False) -> set[str]:
    """Return the names in lower case. One after a dot is left out as a column, unless tables may be `qualified`."""
    return {unquoted(word).lower() for dot, word in _WORDS.findall(sql) if word and (qualified or not dot)}


class Definition(BaseModel, frozen=True):
    kind: str
    name: str
    sql: str
    """The statement that creates it, which is empty if it cannot be copied."""
    table: str = ""
    """The table that it belongs to, or indexes."""
    mode: str = ""
    """The server's settings under which it was written."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def uses(self) -> set[str]:
        return (words_of(self.sql) | {self.table.lower()}) - {self.name.lower()}


@dataclass
class SchemaDefinitions:
    """All that a copy within one kind of database has, besides rows."""

    tables: dict[str, str] = field(default_factory=dict)
    """By a table's name, the statement that creates it."""
    definitions: list[Definition] = field(default_factory=list)
    choices: dict[str, dict[str, str]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, definitions: Sequence[Definition], left_out: Iterable[str]) -> None:
        """Take the definitions that need none of the `left_out` tables, and warn of the others."""
        absent = {name.lower() for name in left_out}
        own = [one for one in definitions if one.kind not in ("index", "trigger") or one.table.lower() not in absent]
        uses = {one: {one.table.lower()} if one.kind == "index" else one.uses for one in own}
        lost = []
        while more := [one for one in uses if not one.sql or uses[one] & absent]:
            lost += more
            absent |= {one.name.lower() for one in more if one.kind not in ("index", "trigger")}
            uses = {one: words for one, words in uses.items() if one not in more}
        if lost:
            self.warnings.append(
                "Not copied, because they need a table that is left out or another database, or cannot be "
                f"read: {listing(map(str, lost))}."
            )
        self.definitions = in_order(list(uses))


def in_order(definitions: Sequence[Definition]) -> list[Definition]:
    """Sort the definitions so that each view follows the views that it reads, and triggers come last."""
    ordered = [one for one in definitions if one.kind not in ("view", "trigger")]
    views = {one: one.uses for one in definitions if one.kind == "view"}
    while waiting := {one.name.lower() for one in views}:
        ready = [one for one, uses in views.items() if not uses & waiting] or list(views)
        ordered += ready
        views = {one: uses for one, uses in views.items() if one not in ready}
    return ordered + [one for one in definitions if one.kind == "trigger"]
