"""The foreign keys through which InnoDB changes rows. Only MySQL from 9.6 logs those changes."""

import re
from collections.abc import Iterable
from functools import cache

from connections.stores.cdc.changes import Action, CascadingKey
from connections.stores.sql.definitions import NAME, unquoted
from connections.stores.sql.mysql.session import MysqlSession

_NAMES = rf"\(((?:(?:{NAME})(?:, ?)?)+)\)"
_KEY = re.compile(
    rf"^  CONSTRAINT (?:{NAME}) FOREIGN KEY {_NAMES} REFERENCES ({NAME})(?:\.({NAME}))? {_NAMES}(.*)", re.M
)
_EXACT = re.compile(
    r"(?:tiny|small|medium|big)?int|varbinary|binary\(\d+\)|uuid|inet[46]|date\b|year|decimal\(\d+,\d+\)"
)


def _action(rest: str, event: str) -> Action | None:
    return next((action for action in Action if f"ON {event} {action}" in rest), None)


def _exact_type(column: str, sql: str) -> str | None:
    """Texts may match in another letter case, or with other padding, and then their masks differ."""
    line = re.search(rf"^  {re.escape(column)} (.*)", sql, re.M)
    found = _EXACT.match(line[1]) if line and "GENERATED ALWAYS" not in line[1] else None
    return found[0] if found else None


def read_references(session: MysqlSession, tables: Iterable[str]) -> list[CascadingKey]:
    """Return the foreign keys whose cascades can reach these tables, by any path."""
    known = {session.fold(name): name for name in session.table_names()}

    @cache
    def statement(name: str) -> str:
        return session.create_statement(name) if session.fold(name) in known else ""

    references = []
    waiting = list(tables)
    for child in waiting:
        for listed, first, second, parent_listed, rest in _KEY.findall(statement(child)):
            on_delete = _action(rest, "DELETE")
            on_update = _action(rest, "UPDATE")
            if not (on_delete or on_update):
                continue
            parent = f"{unquoted(first)}.{unquoted(second)}" if second else unquoted(first)
            parent = known.get(session.fold(parent), parent)
            ours = re.findall(NAME, listed)
            theirs = re.findall(NAME, parent_listed)
            types = [_exact_type(column, statement(child)) for column in ours]
            is_exact = all(types) and types == [_exact_type(column, statement(parent)) for column in theirs]
            columns, parent_columns = (tuple(map(unquoted, names)) for names in (ours, theirs))
            references.append(CascadingKey(child, columns, parent, parent_columns, on_delete, on_update, is_exact))
            if parent not in waiting:
                waiting.append(parent)
    return references
