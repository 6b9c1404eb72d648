"""PostgreSQL as a target of loads table by table. It uses psycopg directly, and sends rows by COPY."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import polars as pl
import psycopg
from psycopg import sql

from connections.catalogue import Column
from connections.stores.loading import Load
from connections.stores.mapping import Present
from connections.stores.portable import Family, Portable
from connections.stores.sql.connection import BOOKMARKS
from connections.stores.sql.definitions import Definition
from connections.stores.sql.dialect import Dialect
from connections.stores.sql.merging import Merge
from connections.stores.sql.postgres import copy_text, load_checks
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS, Dependencies, describe_nodes
from connections.stores.sql.postgres.catalogue.tables import Relation, read_relations, read_tables
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.quoting import LONGEST_NAME, identifier_of
from connections.stores.sql.postgres.server import DIALECT_NAME, LABEL, PostgresSession, value_of
from connections.stores.sql.postgres.transaction import cancel, copy_in
from connections.stores.sql.table_plan import InboundKey, TablePlan
from connections.stores.sql.types import TypeMap
from masking.columns import ColumnKind

_FILLED_BY_TARGET = """
SELECT attrelid AS relation, attname AS name, attidentity = 'a' AS is_always
FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = ANY (%s::oid[]) AND (atthasdef OR attidentity <> '' OR t.typdefault IS NOT NULL)
"""
# The bits of tgtype, for INSERT, DELETE, UPDATE and TRUNCATE.
_EVENTS = {Load.TRUNCATE: 4 | 32, Load.APPEND: 4, Load.UPSERT: 4 | 16, Load.UPDATE: 16}
_FIRED_TRIGGERS = """
SELECT format('%%I on %%s, which runs %%s', tgname, tgrelid::regclass, tgfoid::regproc) FROM pg_trigger
WHERE tgrelid = ANY (%(tables)s::oid[]) AND NOT tgisinternal AND tgparentid = 0 AND tgenabled IN ('O', 'A')
  AND tgtype & %(events)s <> 0
UNION SELECT format('the rule %%I on %%s', rulename, ev_class::regclass)
FROM pg_rewrite WHERE ev_class = ANY (%(tables)s::oid[])
ORDER BY 1
"""
# A sink has the replica's role, in which only these fire. It is asked before each commit, so it has no join to plan.
_STREAM_TRIGGERS = """
SELECT array_to_string((pg_identify_object_as_address(
        'pg_class'::regclass, coalesce(pg_partition_root(tgrelid), tgrelid), 0)).object_names, '.') AS owner,
    format('ALTER TABLE %s ENABLE TRIGGER %I;', (pg_identify_object('pg_class'::regclass, tgrelid, 0)).identity, tgname)
FROM pg_trigger WHERE tgenabled IN ('A', 'R') AND NOT tgisinternal
"""
_INBOUND_KEYS = """
SELECT conrelid::regclass::text AS name, confrelid AS parent, confupdtype IN ('c', 'n', 'd') AS follows,
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)) AS columns
FROM pg_constraint
WHERE contype = 'f' AND conparentid = 0 AND confrelid = ANY (%(tables)s::oid[]) AND conrelid <> ALL (%(tables)s::oid[])
"""
_HAS_SCHEMA = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = %s)"


class PostgresDialect(Dialect):
    label = LABEL
    dialect_name = DIALECT_NAME
    default_schema = "public"
    longest_name = LONGEST_NAME
    name_unit = "bytes"
    equal_nulls_key = "UNIQUE NULLS NOT DISTINCT"
    columns_ignore_case = False
    checks_nulls = True
    merges_at_once = True
    types = TypeMap(
        integers={2**15: "smallint", 2**31: "integer", 2**63: "bigint", 2**64: "numeric(20,0)"},
        decimal="numeric({},{})",
        most_digits=1000,
        most_scale=1000,
        single="real",
        text="character varying({})",
        longest_text=10**7 - 1,
        keyed_text="text",
        others={
            Family.TEXT: "text",
            Family.DECIMAL: "numeric",
            Family.FLOAT: "double precision",
            Family.BOOLEAN: "boolean",
            Family.UUID: "uuid",
            Family.DATE: "date",
            Family.TIME: "time without time zone",
            Family.TIMESTAMP: "timestamp without time zone",
            Family.INSTANT: "timestamp with time zone",
            Family.JSON: "json",
            Family.BINARY: "bytea",
        },
    )

    def __init__(self, session: PostgresSession) -> None:
        self.session = session
        self.relations: dict[str, Relation] = {}
        """The target's tables, as `present_tables` last read them."""
        self._always_generated: set[tuple[str, str]] = set()

    def run(self, statement: str, values: Sequence[object] = ()) -> psycopg.RawCursor[Any]:
        """Values are $1, $2 and so on, so that a % in a name is only itself."""
        return psycopg.RawCursor(self.session).execute(statement.encode(), values or None)

    def rows(self, query: str) -> Sequence[Any]:
        return self.run(query).fetchall()

    def explaining(self, doing: str, columns: Sequence[str] = ()) -> AbstractContextManager[None]:
        return explaining(doing, columns)

    def interrupt(self) -> None:
        cancel(self.session)

    def is_maskgovs(self, name: str) -> bool:
        """A stream keeps its bookmark in its job's target schema, which may be any."""
        return self.split(name)[1] == BOOKMARKS

    # Inspecting the target

    def present_tables(self) -> dict[str, Present]:
        relations = [relation for relation in read_relations(self.session) if not self.is_maskgovs(relation.name)]
        tables = read_tables(self.session, relations)
        names = {relation.members[0].oid: relation.name for relation in relations}
        self.relations = {relation.name: relation for relation in relations}
        self._always_generated = set()
        filled = defaultdict[str, set[str]](set)
        for row in self.session.execute(_FILLED_BY_TARGET, [list(names)]):
            filled[names[row.relation]].add(row.name)
            if row.is_always:
                self._always_generated.add((names[row.relation], row.name))
        return {table.name: Present(table, frozenset(filled[table.name])) for table in tables}

    def definitions(self) -> list[Definition]:
        """No definition needs to be read, since the server itself knows what depends on what."""
        return []

    def new_column(self, like: Column, *, is_native: bool, is_keyed: bool) -> Column:
        if is_native and value_of(self.session, "SELECT to_regtype(%s)", [like.type]):
            return like
        changes: dict[str, object] = {"type": self.types.type_for(like, is_keyed=is_keyed), "is_array": False}
        if like.is_array:
            changes |= {"kind": ColumnKind.TEXT, "max_length": None}
        elif Portable.of(like).family in (Family.TIME, Family.TIMESTAMP, Family.INSTANT):
            changes["scale"] = 6
        return like.model_copy(update=changes)

    def dependants(self, plan: TablePlan) -> list[str]:
        nodes = [(PG_CLASS, self.relations[name].members[0].oid) for name in plan.replaced.values()]
        users = Dependencies(self.session).outside_users(nodes)
        return list(describe_nodes(self.session, users)) if users else []

    def inbound_keys(self, plan: TablePlan) -> list[InboundKey]:
        loaded = self._loaded_members(plan)
        rows = self.session.execute(_INBOUND_KEYS, {"tables": list(loaded)})
        return [InboundKey(row.name, loaded[row.parent], tuple(row.columns), row.follows) for row in rows]

    def fired_triggers(self, plan: TablePlan) -> list[str]:
        given = {"tables": list(self._loaded_members(plan)), "events": _EVENTS[plan.load]}
        return [row[0] for row in self.session.execute(_FIRED_TRIGGERS, given)]

    def _loaded_members(self, plan: TablePlan) -> dict[int, str]:
        """By the oid of each loaded table and each of its partitions, return the table's name."""
        return {member.oid: one.name for one in plan.existing for member in self.relations[one.name].members}

    def stream_triggers(self) -> Sequence[tuple[str, str]]:
        return self.rows(_STREAM_TRIGGERS)

    def check_target(self, plan: TablePlan) -> None:
        problems = plan.findings.problems
        if plan.is_native:
            problems += load_checks.large_object_problems(plan.mapped)
        problems += load_checks.new_table_problems(self.session, plan.new)
        if loaded := [self.relations[one.name] for one in plan.existing]:
            problems += load_checks.privilege_problems(self.session, loaded, plan.load)

    # Creating tables

    def has_table(self, name: str) -> bool:
        return bool(value_of(self.session, "SELECT to_regclass(%s)", [self.table(name)]))

    def create_table(self, name: str, columns: Sequence[Column], keys: Sequence[str]) -> None:
        schema = name.partition(".")[0]
        if not value_of(self.session, _HAS_SCHEMA, [schema]):
            self.run(f"CREATE SCHEMA {self.quote(schema)}")
        super().create_table(name, columns, keys)

    def own_text_type(self, length: int | None) -> str:
        return "text"

    # Rows

    def own_rows(self, name: str) -> str:
        return self.relations[name].own_rows.as_string()

    def encode(self, values: pl.Series, column: Column, originals: pl.Series | None = None) -> pl.Series:
        return copy_text.escape(values)

    def insert(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        self.fill(name, columns, [batch], is_new=False)

    def fill(self, name: str, columns: Sequence[Column], batches: Iterable[pl.DataFrame], *, is_new: bool) -> int:
        return copy_in(self.session, identifier_of(name), [column.name for column in columns], batches, freeze=is_new)

    def insert_atomically(self, name: str, columns: Sequence[Column], batch: pl.DataFrame) -> None:
        """COPY is one statement, and so needs no transaction around it."""
        self.insert(name, columns, batch)

    def insert_statement(self, name: str, columns: Sequence[str], query: str) -> str:
        return f"INSERT INTO {self.table(name)} ({self.quote_all(columns)}) OVERRIDING SYSTEM VALUE {query}"

    def look_up(self, name: str, wanted: Sequence[str], column: str, value: str) -> pl.DataFrame:
        condition = f"{self.quote(column)} = {sql.quote(value)}"
        query = f"SELECT {self.quote_all(wanted)} FROM {self.table(name)} WHERE {condition}"
        with self.session.cursor() as cursor, cursor.copy(f"COPY ({query}) TO STDOUT".encode()) as copy:
            cells = copy_text.parse([*map(bytes, copy)], len(wanted))
        return pl.DataFrame(dict(zip(wanted, map(copy_text.unescape, cells.iter_columns()), strict=True)))

    # Staged rows

    def stage_name(self, name: str, number: int) -> str:
        return f"pg_temp.maskgov_{number}"

    def create_stage(self, merge: Merge) -> None:
        query = f"SELECT {merge.columns} FROM {merge.target}"
        self.run(f"CREATE TEMP TABLE {merge.stage} ON COMMIT DROP AS {query} WITH NO DATA")

    def analyze(self, quoted_tables: Sequence[str]) -> None:
        if quoted_tables:  # or the whole database would be read
            self.run(f"ANALYZE {', '.join(quoted_tables)}")

    def can_update(self, table: str, column: Column) -> bool:
        return (table, column.name) not in self._always_generated

    def merge(self, merges: Sequence[Merge]) -> list[int]:
        """Foreign keys are checked at the end of the statement."""
        steps = []
        for number, merge in enumerate(merges):
            if merge.changed:
                assignments = ", ".join(f"{name} = s.{name}" for name in merge.changed)
                update = f"UPDATE {merge.target} t SET {assignments} FROM {merge.stage} s WHERE {merge.matching}"
                steps.append(f"u{number} AS ({update})")
            insert = f"{self.insert_statement(merge.mapped.name, merge.mapped.columns, merge.new_rows)} RETURNING 1"
            steps.append(f"i{number} AS ({insert if merge.inserts else 'SELECT LIMIT 0'})")
        counts = ", ".join(f"(SELECT count(*) FROM i{number}) AS n{number}" for number in range(len(merges)))
        [inserted] = self.rows(f"WITH {', '.join(steps)} SELECT {counts}")
        return list(inserted)
