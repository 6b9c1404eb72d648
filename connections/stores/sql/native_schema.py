"""The schema of a source in a database other than PostgreSQL, as a copy within its kind or a dump needs it."""

from dataclasses import dataclass

from connections.stores.reading import NativeSchema
from connections.stores.sql.definitions import SchemaDefinitions
from connections.stores.sql.session import SqlSession


@dataclass(frozen=True)
class SqlSchema(NativeSchema):
    statements: SchemaDefinitions
    session: SqlSession
    """It holds the snapshot. A target asks it for settings, and whether the source is the target itself."""

    def texts(self) -> dict[str, str]:
        """Return all of the schema's text, by the name of what it defines."""
        tables = {f"table {name}": sql for name, sql in self.statements.tables.items()}
        return tables | {str(one): one.sql for one in self.statements.definitions}
