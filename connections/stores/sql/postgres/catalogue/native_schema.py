"""A PostgreSQL source's schema, as a restore or a dump needs it. Each part is read when it is first asked for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from connections.stores.reading import NativeSchema
from connections.stores.sql.postgres.catalogue.extension_rows import ExtensionRows, read_configuration
from connections.stores.sql.postgres.catalogue.schema_dump import DumpEntry, SchemaDump
from connections.stores.sql.postgres.catalogue.survey import Survey
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.server import IDENTITY, PostgresSession, major_version, value_of

_EXTENTS = """
SELECT oid, own_size + coalesce(pg_relation_size(reltoastrelid), 0) AS size, own_size,
    own_size / current_setting('block_size')::int AS pages
FROM unnest(%s::oid[]) oid JOIN pg_class USING (oid), pg_relation_size(oid) own_size
"""
_POPULATED_VIEWS = "SELECT oid, oid::regclass::text AS name FROM pg_class WHERE relkind = 'm' AND relispopulated"


@dataclass(frozen=True)
class PostgresSchema(NativeSchema):
    survey: Survey
    dump: Callable[[], SchemaDump]
    session: PostgresSession
    """It holds the snapshot, under which large objects and the positions of sequences are read too."""

    @cached_property
    def dumped(self) -> SchemaDump:
        return self.dump()

    @property
    def entries(self) -> list[DumpEntry]:
        """The statements that create the schema, from pg_dump."""
        return self.dumped.entries

    @cached_property
    def configuration(self) -> dict[str, ExtensionRows]:
        """By an extension's table, the rows that are part of the schema."""
        with explaining("Reading the extensions' configuration"):
            return read_configuration(self.session, self.survey.catalogue)

    @cached_property
    def extents(self) -> dict[int, Any]:
        """By the OID of a table or a partition, its size and its number of pages."""
        oids = [member.oid for relation in self.survey.relations.values() for member in relation.members]
        with explaining("Measuring the source's tables"):
            return {row.oid: row for row in self.session.execute(_EXTENTS, [oids])}

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The bytes of each table's rows, with its partitions."""
        return {
            name: sum(self.extents[member.oid].size for member in relation.members)
            for name, relation in self.survey.relations.items()
        }

    @cached_property
    def quoted_schemas(self) -> dict[str, str]:
        """Each schema's name as the server quotes it."""
        return dict(self.session.execute("SELECT nspname, quote_ident(nspname) FROM pg_namespace").fetchall())

    @cached_property
    def populated_views(self) -> dict[int, str]:
        """By OID, the names of the materialized views that the source has filled."""
        return dict(self.session.execute(_POPULATED_VIEWS).fetchall())

    @property
    def version(self) -> int:
        return major_version(self.session)

    @property
    def identity(self) -> str:
        return str(value_of(self.session, IDENTITY))

    def texts(self, only: Iterable[DumpEntry] | None = None) -> dict[str, str]:
        """Return the schema's text by the name of what it defines: all of it, or only that of some entries."""
        texts: dict[str, str] = {}
        for entry in self.entries if only is None else only:
            texts[str(entry)] = texts.get(str(entry), "") + entry.sql
        return texts | {f"the rows of {name}": rows.json for name, rows in self.configuration.items()}
