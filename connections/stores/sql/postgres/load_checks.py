"""What only PostgreSQL has against a load table by table."""

from collections.abc import Iterator, Sequence

from connections.stores.loading import Load
from connections.stores.mapping import Mapped
from connections.stores.sql.postgres.catalogue.tables import Relation
from connections.stores.sql.postgres.server import PostgresSession, major_version, value_of
from governance.errors import listing

_MAY_CREATE = """
SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = %s),
    has_database_privilege(current_database(), 'CREATE'))
"""
_LACKING = "SELECT oid::regclass::text FROM unnest(%s::oid[]) oid WHERE NOT has_table_privilege(oid, %s)"
_PRIVILEGES = {
    Load.TRUNCATE: ["SELECT", "INSERT", "TRUNCATE"],
    Load.APPEND: ["SELECT", "INSERT"],
    Load.UPSERT: ["SELECT", "INSERT", "UPDATE"],
    Load.UPDATE: ["SELECT", "UPDATE"],
}


def large_object_problems(mapped: Sequence[Mapped]) -> Iterator[str]:
    """In a PostgreSQL source, a column of the type oid refers to large objects."""
    if large := [one.source.name for one in mapped if any(column.type == "oid" for column in one.source.columns)]:
        yield f"The large objects of {listing(large)} travel only with create or replace, under the source's names."


def new_table_problems(session: PostgresSession, new: Sequence[Mapped]) -> Iterator[str]:
    for schema in sorted({one.name.partition(".")[0] for one in new}):
        if not value_of(session, _MAY_CREATE, [schema]):
            yield (
                f"{session.info.user} lacks the privilege to create tables in the target's schema {schema}. "
                "Grant CREATE."
            )
    strict = [one.name for one in new if not all(key.nulls_distinct for key in one.source.unique_keys)]
    if strict and major_version(session) < 15:
        yield (
            f"A key of {listing(strict)} is NULLS NOT DISTINCT, which needs PostgreSQL 15. Use a newer target, or "
            "create the table there yourself and load with truncate."
        )


def privilege_problems(session: PostgresSession, loaded: Sequence[Relation], load: Load) -> Iterator[str]:
    oids = [relation.members[0].oid for relation in loaded]
    for privilege in _PRIVILEGES[load]:
        if lacking := [row[0] for row in session.execute(_LACKING, [oids, privilege])]:
            yield f"{session.info.user} lacks the {privilege} privilege on {listing(lacking)} in the target. Grant it."
