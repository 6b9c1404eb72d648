"""The CHECK constraints of a CREATE TABLE statement, and whether given rows would pass them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from connections.catalogue import Table, TableCheck
from connections.stores.reading import positional
from connections.stores.sql.definitions import NAME, unquoted
from connections.stores.sql.fetching import Fetching
from governance.errors import Refusal

_ROWS_IN_A_QUERY = 200  # SQLite joins at most 500 SELECTs
_NOT_ENFORCED = re.compile(r"\s*/\*!\d+ NOT ENFORCED")


@dataclass(frozen=True)
class CheckClause:
    check: TableCheck
    expression: str


def conditions_in(statement: str, table: Table, literal: str) -> Iterator[CheckClause]:
    """`literal` is the dialect's pattern for a text in quotes."""
    found = re.finditer(rf"(?s)--[^\n]*|/\*.*?\*/|{literal}|{NAME}|\[[^\]]*\]|\S", statement)
    tokens = [token for token in found if not token[0].startswith(("--", "/*"))]
    words = [token[0] for token in tokens]
    for at, word in enumerate(words[:-1]):
        if word.upper() != "CHECK" or words[at + 1] != "(":
            continue
        end = _closing(words, at + 1)
        read = {unquoted(part).lower() for part in words[at + 2 : end] if not part.startswith("'")}
        columns = tuple(column.name for column in table.columns if column.name.lower() in read)
        if not columns or _NOT_ENFORCED.match(statement, tokens[end].end()):
            continue
        is_named = words[at - 2].upper() == "CONSTRAINT"
        name = unquoted(words[at - 1]) if is_named else f"check on {', '.join(columns)}"
        expression = statement[tokens[at + 1].start() : tokens[end].end()]
        yield CheckClause(TableCheck(name=name, columns=columns), expression)


def _closing(words: list[str], opening: int) -> int:
    depth = 0
    for at in range(opening, len(words)):
        depth += {"(": 1, ")": -1}.get(words[at], 0)
        if not depth:
            return at
    return len(words) - 1


def is_broken(session: Fetching, table: Table, condition: CheckClause, rows: Mapping[str, pl.Series]) -> bool:
    columns = [column for column in table.columns if column.name in condition.check.columns]
    given = positional((rows[column.name] for column in columns), 0).unique()
    try:
        with session.explaining(f"Trying the checks of {table.name}"):
            return any(
                session.finds_row(table.name, columns, some, f"NOT {condition.expression}")
                for some in given.iter_slices(_ROWS_IN_A_QUERY)
            )
    except Refusal as refusal:
        if refusal.is_transient:
            raise
        return True  # the condition fails on a value, as it would during a load
