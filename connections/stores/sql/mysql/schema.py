"""The source's own definitions, without whatever would tie a copy to the source."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from connections.catalogue import Table
from connections.stores.sql.definitions import NAME, Definition, Schema, unquoted
from connections.stores.sql.mysql.rows import labels_of
from governance.errors import Refusal, listing

if TYPE_CHECKING:
    from connections.stores.sql.mysql.session import MysqlSession

_LOCAL_ENGINES = ("innodb", "rocksdb", "myisam", "aria", "memory", "archive", "csv")
_DEFINER = re.compile(rf" DEFINER=(?:{NAME})(?:@(?:{NAME}))?")
_QUALIFIER = re.compile(
    rf"'(?:[^'\\]|\\.)*'|-- [^\n]*|#[^\n]*|/\*.*?\*/|({NAME})\s*\.\s*(?=({NAME}))|{NAME}", re.DOTALL
)
_TIES = re.compile(r" AUTO_INCREMENT=\d+| (?:DATA|INDEX) DIRECTORY ?= ?'[^']*'| /\*!\d+ TABLESPACE `[^`]*` \*/")
_SEQUENCE = re.compile(rf" DEFAULT \(?nextval\((?:{NAME})\.(?:{NAME})\)\)?")
_NAMES_IN = """SELECT table_name FROM information_schema.tables WHERE table_schema = :home
UNION SELECT routine_name FROM information_schema.routines WHERE routine_schema = :home"""
_DEFINED = """
SELECT LOWER(routine_type), routine_name, '', '', 0 FROM information_schema.routines
WHERE routine_schema = DATABASE() AND routine_type IN ('FUNCTION', 'PROCEDURE')
UNION ALL SELECT 'view', table_name, '', '', 0 FROM information_schema.tables
WHERE table_schema = DATABASE() AND table_type = 'VIEW'
UNION ALL SELECT 'trigger', trigger_name, event_object_table, event_manipulation, action_order
FROM information_schema.triggers WHERE trigger_schema = DATABASE()
ORDER BY 1, 3, 4, 5, 2
"""


def read_definitions(session: "MysqlSession") -> Iterator[Definition]:
    for kind, name, table, *_ in session.rows(_DEFINED):
        try:
            with session.explaining(f"Reading {kind} {name}"):
                [row] = session.rows(f"SHOW CREATE {kind} {session.quote(name)}")
                if kind == "view":  # a broken one could not be created again
                    session.rows(f"SHOW COLUMNS FROM {session.quote(name)}")
        except Refusal as refusal:
            if refusal.is_transient:
                raise
            row = (name, "", "")
        mode, sql = ("", row[1]) if kind == "view" else row[1:3]
        yield Definition(kind=kind, name=name, sql=_DEFINER.sub("", sql or "", count=1), table=table, mode=mode)


def _at_home(one: Definition, database: str, own: Collection[str], foreign: Collection[tuple[str, str]]) -> Definition:
    """On the source's server, a name with a database in it would lead the copy back to production."""
    is_tied = False

    def shorten(found: re.Match[str]) -> str:
        nonlocal is_tied
        qualifier, name = (unquoted(part or "").lower() for part in found.groups())
        is_tied |= (qualifier, name) in foreign
        return "" if qualifier == database.lower() and name in own else found[0]

    sql = _QUALIFIER.sub(shorten, one.sql)
    return one.model_copy(update={"sql": "" if is_tied else sql})


def read_schema(session: "MysqlSession", tables: Sequence[Table], left_out: Sequence[str]) -> Schema:
    schema, definitions = Schema(), session.definitions()
    statements = {table.name: session.create_statement(table.name) for table in tables}
    for name, sql in statements.items():
        head, bracket, options = sql.rpartition("\n) ENGINE=")
        schema.tables[name] = _SEQUENCE.sub("", head) + bracket + _TIES.sub("", options)
    database = session.value("SELECT DATABASE()")
    sequences = [name for name, kind in session.rows("SHOW FULL TABLES") if kind == "SEQUENCE"]
    own = {name.lower() for name in (*statements, *left_out, *sequences, *(one.name for one in definitions))}
    words = set().union(*(one.uses for one in definitions)) - {database.lower(), "information_schema"}
    foreign = {
        (home.lower(), name.lower())
        for (home,) in session.rows("SHOW DATABASES")
        if home.lower() in words
        for (name,) in session.rows(_NAMES_IN, home=home)
    }
    schema.add([_at_home(one, database, own, foreign) for one in definitions], [*left_out, *sequences])
    for table in tables:
        schema.choices[table.name] = {c.name: labels[0] for c in table.columns if (labels := labels_of(c))}
    engines = session.engines()
    if remote := [name for name in statements if engines[name].lower() not in _LOCAL_ENGINES]:
        schema.problems.append(
            f"The rows of {listing(remote)} are kept in other tables or on other servers. Leave these out of the job."
        )
    if loose := sorted(session.without_rollback() & statements.keys()):
        schema.warnings.append(
            f"The engine of {listing(loose)} has no snapshots: what changes there during the run may not match the "
            "other tables. Stop writes to them, or convert them to InnoDB."
        )
    if sequences:
        schema.warnings.append(f"Sequences are not copied, nor the defaults that use them: {listing(sequences)}.")
    if not session.holds("TRIGGER"):
        schema.warnings.append("The source's user lacks the TRIGGER privilege, so no trigger is seen or copied.")
    return schema
