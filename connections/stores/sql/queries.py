"""Checks a user's query about a source's structure. It runs before any approval, so it may read nobody's rows."""

import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from governance.errors import Refusal

MOST_ROWS = 20_000
MOST_SECONDS = 30
_LISTS = re.compile(
    r"(?:information_schema|sys)\.(?:tables|views|columns|schemata|schemas|objects)"
    r"|(?:pg_catalog\.)?pg_(?:tables|views|class|namespace|attribute)"
    r"|sqlite_(?:master|schema)|(?:sys\.)?(?:all|user|dba)_tables|dual"
)
# sqlglot has a class of its own for each standard function. Any other could do anything.
_HARMLESS = {"schema_name", "object_name", "object_schema_name", "db_name", "database", "current_schema"}
_WITH_EFFECTS = (exp.Into, exp.Lock, exp.DML, exp.DDL, exp.Command, exp.NextValueFor, exp.PropertyEQ)


def checked_query(text: str, dialect: str) -> str:
    """Return the query written anew, so that the server runs what was checked and no comment hides more."""
    try:
        statements = [found for found in sqlglot.parse(text, dialect) if found and not isinstance(found, exp.Semicolon)]
    except (SqlglotError, RecursionError):
        raise Refusal("It cannot be read as SQL of the source's database. Correct it.") from None
    query = statements[0] if len(statements) == 1 else None
    if not isinstance(query, exp.Query) or query.find(*_WITH_EFFECTS):
        raise Refusal("It must be one SELECT, which changes and locks nothing.")
    for call in query.find_all(exp.Anonymous):
        if call.name.lower() not in _HARMLESS or isinstance(call.parent, exp.Dot):
            raise Refusal(f"It may not call {call.name[:100]}. Use only standard functions.")
    for table in query.find_all(exp.Table):
        name = ".".join(part.name for part in table.parts).lower()
        if not _LISTS.fullmatch(name):
            raise Refusal(
                f"It may read only the database's own lists, such as information_schema.tables, and not {name[:100]}. "
                "Name the tables in its WHERE clause."
            )
    return query.sql(dialect, comments=False)
