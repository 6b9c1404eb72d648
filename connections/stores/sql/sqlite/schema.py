"""What an SQLite file defines. A virtual table's shadow tables hold its originals, and are never read."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from connections.stores.sql.definitions import NAME, Definition, unquoted

APPLICATIONS_PRAGMAS = ("user_version", "application_id")
_NAME = rf"(?:{NAME}|\[[^\]]*\]|'[^']*')"
_SEARCHES = ("fts3", "fts4", "fts5")
_WITH_ROWS = (*_SEARCHES, "rtree", "rtree_i32", "geopoly")
_VOCABULARIES = ("fts5vocab", "fts4aux")
_REFERENCE = re.compile(
    rf"(?:(?:,\s*)?(?:CONSTRAINT\s+{_NAME}\s*)?FOREIGN\s+KEY\s*\([^)]*\)\s*|CONSTRAINT\s+{_NAME}\s*)?"
    rf"\bREFERENCES\s*({_NAME})(?:\s*\([^)]*\))?"
    r"(?:\s*(?:ON\s+\w+\s+(?:(?:SET|NO)\s+)?\w+|MATCH\s+\w+|(?:NOT\s+)?DEFERRABLE|INITIALLY\s+\w+))*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class VirtualTable:
    name: str
    sql: str

    @property
    def module(self) -> str:
        found = re.search(rf"(?i)\bUSING\s+({_NAME})", self.sql)
        return unquoted(found[1]).lower() if found else ""

    @property
    def is_search(self) -> bool:
        return self.module in _SEARCHES

    @property
    def content(self) -> str | None:
        """The table that it only indexes; empty if it keeps no text at all."""
        found = re.search(rf"(?i)[(,]\s*content\s*=\s*({_NAME}|)", self.sql) if self.is_search else None
        return unquoted(found[1]) if found else None

    @property
    def has_rows(self) -> bool:
        return self.module in _WITH_ROWS and self.content is None

    @property
    def is_known(self) -> bool:
        return self.module in (*_WITH_ROWS, *_VOCABULARIES)

    @property
    def definition(self) -> Definition:
        return Definition(
            kind="virtual table", name=self.name, sql=self.sql if self.is_known else "", table=self.content or ""
        )


def in_creation_order(definitions: Iterable[Definition]) -> list[Definition]:
    """Put the views first, since a search index may be of a view."""
    return sorted(definitions, key=lambda one: one.kind != "view")


def without_references(sql: str, parents: Iterable[str]) -> str:
    absent = {name.lower() for name in parents}
    return _REFERENCE.sub(lambda found: "" if unquoted(found[1]).lower() in absent else found[0], sql)


def is_shadow(name: str, virtual: Collection[VirtualTable]) -> bool:
    """Guess from its name whether a table belongs to a module that is not installed here, and so cannot say."""
    return any(not one.is_known and name.lower().startswith(f"{one.name.lower()}_") for one in virtual)


def clause_of(column: str, sql: str) -> str:
    """Return the part of a CREATE TABLE statement that defines a column."""
    depth = 0
    clauses = [""]
    for token in re.findall(rf"(?s)--[^\n]*|/\*.*?\*/|{_NAME}|.", sql):
        depth += {"(": 1, ")": -1}.get(token, 0)
        if depth == 1 and token in ("(", ","):
            clauses.append("")
        elif not token.startswith(("--", "/*")):
            clauses[-1] += token
    named = (c for c in clauses[1:] if (name := re.match(_NAME, c.strip())) and unquoted(name[0]) == column)
    return next(named, sql)
