"""A job's own SQL on a server, where new tables do not have their names yet."""

from collections.abc import Iterator, Mapping

import sqlglot
from sqlglot import exp

from connections.names import Names
from connections.stores.loading import statements_of
from connections.stores.sql.session import SqlSession
from governance.errors import Refusal

_ROW_STATEMENTS = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Query)


def row_statements(script: str, session: SqlSession) -> Iterator[tuple[str, exp.Expr]]:
    """Yield the script's statements, and refuse any that does more than read or change rows, since it could commit."""
    for number, (first, statement) in enumerate(statements_of(script, session.grammar), 1):
        tree = None
        if first in ("INSERT", "UPDATE", "DELETE", "MERGE", "SELECT", "WITH"):
            try:
                tree = sqlglot.parse_one(statement, session.grammar)
            except sqlglot.ParseError:
                raise Refusal(f"Statement {number} of after_load cannot be read. Correct its syntax.") from None
        if not isinstance(tree, _ROW_STATEMENTS) or tree.find(exp.Into):
            raise Refusal(
                f"Statement {number} of after_load must be an INSERT, UPDATE, DELETE, MERGE or SELECT: in "
                f"{session.label}, others would publish the copy before its time. Remove that statement."
            )
        if any(table.catalog or (table.db and not session.default_schema) for table in tree.find_all(exp.Table)):
            raise Refusal(f"Statement {number} of after_load names a database. Name only the target's tables.")
        yield statement, tree


def redirected(
    statement: str, tree: exp.Expr, shadows: Mapping[str, str], session: SqlSession, schema: str
) -> tuple[str, set[str]]:
    """Return the statement with new tables under their temporary names, and the other tables that it names."""
    names = Names(shadows, ignore_case=True)
    edits = {}
    others = set()
    qualifiers: dict[str, str] = {}
    for table in tree.find_all(exp.Table):
        written = f"{table.db or schema}.{table.name}" if session.default_schema else table.name
        if found := names.find(written):
            qualifiers[table.name.lower()] = own = session.quote(session.split(shadows[found])[1])
            edits[_span(table.this)] = own if table.db else session.table(shadows[found])
        else:
            others.add(written)
    parts = [column.args.get("table") for column in tree.find_all(exp.Column)]
    for part in filter(None, [*parts, *(alias.this for alias in tree.find_all(exp.TableAlias))]):
        if part.name.lower() in qualifiers:
            edits[_span(part)] = qualifiers[part.name.lower()]
    for (start, end), name in sorted(edits.items(), reverse=True):
        statement = statement[:start] + name + statement[end + 1 :]
    return statement, others


def _span(identifier: exp.Expr) -> tuple[int, int]:
    return identifier.meta["start"], identifier.meta["end"]
