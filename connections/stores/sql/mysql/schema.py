"""The source's own definitions, without whatever would tie a copy to the source."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from connections.catalogue import Table
from connections.stores.sql.definitions import NAME, Definition, SchemaDefinitions, unquoted
from connections.stores.sql.mysql.reflection import MysqlReflection
from connections.stores.sql.mysql.rows import labels_of
from governance.errors import listing

FOREIGN_KEY = re.compile(
    rf"CONSTRAINT (?:{NAME}) (?P<start>FOREIGN KEY .*? REFERENCES )(?P<parent>{NAME})(?P<dot>\.?)(?P<rest>.*)"
)
_LOCAL_ENGINES = ("innodb", "rocksdb", "myisam", "aria", "memory", "archive", "csv")
_QUALIFIER = re.compile(
    rf"'(?:[^'\\]|\\.)*'|-- [^\n]*|#[^\n]*|/\*.*?\*/|({NAME})\s*\.\s*(?=({NAME}))|{NAME}", re.DOTALL
)
_SERVER_OPTIONS = re.compile(
    r" AUTO_INCREMENT=\d+| (?:DATA|INDEX) DIRECTORY ?= ?'[^']*'| /\*!\d+ TABLESPACE `[^`]*` \*/"
)
_SEQUENCE = re.compile(rf" DEFAULT \(?nextval\((?:{NAME})\.(?:{NAME})\)\)?")
_NAMES_IN = """SELECT table_name FROM information_schema.tables WHERE table_schema = :home
UNION SELECT routine_name FROM information_schema.routines WHERE routine_schema = :home"""


class TableStatement(NamedTuple):
    """This is a table's CREATE statement, in the parts that SHOW CREATE TABLE puts on lines of their own."""

    clauses: list[str]
    options: str

    @classmethod
    def of(cls, statement: str) -> Self:
        head, _, options = statement.rpartition("\n) ENGINE=")
        return cls([line.strip() for line in head.partition(" (\n")[2].split(",\n")], f"ENGINE={options}")

    def creating(self, table: str, clauses: Sequence[str]) -> str:
        listed = ",\n  ".join(clauses)
        return f"CREATE TABLE {table} (\n  {listed}\n) {self.options}"


def parent_in(clause: str) -> str | None:
    """Return the table to which a foreign key's clause refers. For one in another database, return no name."""
    if not (key := FOREIGN_KEY.fullmatch(clause)):
        return None
    return "" if key["dot"] else unquoted(key["parent"])


def _unqualified(
    one: Definition, database: str, own: Collection[str], foreign: Collection[tuple[str, str]]
) -> Definition:
    """Remove the source database's name from a definition, where it would lead the copy back to production."""
    uses_other_database = False

    def shorten(found: re.Match[str]) -> str:
        nonlocal uses_other_database
        qualifier, name = (unquoted(part or "").lower() for part in found.groups())
        uses_other_database |= (qualifier, name) in foreign
        return "" if qualifier == database.lower() and name in own else found[0]

    sql = _QUALIFIER.sub(shorten, one.sql)
    return one.model_copy(update={"sql": "" if uses_other_database else sql})


def read_schema(session: MysqlReflection, tables: Sequence[Table], left_out: Sequence[str]) -> SchemaDefinitions:
    schema = SchemaDefinitions()
    definitions = session.definitions()
    statements = {table.name: session.create_statement(table.name) for table in tables}
    for name, sql in statements.items():
        head, bracket, options = sql.rpartition("\n) ENGINE=")
        schema.tables[name] = _SEQUENCE.sub("", head) + bracket + _SERVER_OPTIONS.sub("", options)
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
    schema.add([_unqualified(one, database, own, foreign) for one in definitions], [*left_out, *sequences])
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
