"""Plans a load table by table: into tables that exist, under other names, or from another kind of store."""

from collections import defaultdict
from dataclasses import dataclass

from connections.catalogue import Catalogue, Column, Table
from connections.stores.findings import Findings
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped, Present, map_tables
from connections.stores.portable import Family, Portable
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS, Dependencies, describe_nodes
from connections.stores.sql.postgres.catalogue.tables import Relation, read_relations, read_tables
from connections.stores.sql.postgres.quoting import LONGEST_NAME, quote, quoted_table
from connections.stores.sql.postgres.server import LABEL, Session, major_version, value_of
from governance.errors import listing
from masking.columns import ColumnKind

_FILLED_BY_TARGET = """
SELECT attrelid AS relation, attname AS name, attidentity = 'a' AS is_always
FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = ANY (%s::oid[]) AND (atthasdef OR attidentity <> '' OR t.typdefault IS NOT NULL)
"""
# The bits of tgtype, for INSERT, DELETE, UPDATE and TRUNCATE.
_EVENTS = {Load.TRUNCATE: 4 | 32, Load.APPEND: 4, Load.UPSERT: 4 | 16, Load.UPDATE: 16}
_TRIGGERS = """
SELECT format('%%I on %%s, which runs %%s', tgname, tgrelid::regclass, tgfoid::regproc) FROM pg_trigger
WHERE tgrelid = ANY (%(tables)s::oid[]) AND NOT tgisinternal AND tgparentid = 0 AND tgenabled IN ('O', 'A')
  AND tgtype & %(events)s <> 0
UNION SELECT format('the rule %%I on %%s', rulename, ev_class::regclass)
FROM pg_rewrite WHERE ev_class = ANY (%(tables)s::oid[])
ORDER BY 1
"""
_REFERRING = """
SELECT conrelid::regclass::text AS name, confrelid AS parent, confupdtype IN ('c', 'n', 'd') AS follows,
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey)) AS columns
FROM pg_constraint
WHERE contype = 'f' AND conparentid = 0 AND confrelid = ANY (%(tables)s::oid[]) AND conrelid <> ALL (%(tables)s::oid[])
"""
_PRIVILEGES = {
    Load.TRUNCATE: ["INSERT", "TRUNCATE"],
    Load.APPEND: ["INSERT"],
    Load.UPSERT: ["INSERT", "UPDATE"],
    Load.UPDATE: ["UPDATE"],
}
_TYPES = {
    Family.BOOLEAN: "boolean",
    Family.UUID: "uuid",
    Family.DATE: "date",
    Family.TIME: "time without time zone",
    Family.TIMESTAMP: "timestamp without time zone",
    Family.INSTANT: "timestamp with time zone",
    Family.JSON: "json",
    Family.BINARY: "bytea",
}


def type_for(column: Column) -> str:
    shape = Portable.of(column)
    if shape.family == Family.INTEGER:
        sizes = {2**15: "smallint", 2**31: "integer", 2**63: "bigint"}
        return next((name for limit, name in sizes.items() if (shape.limit or 2**63) <= limit), "numeric(20,0)")
    if shape.family == Family.DECIMAL:
        return (
            "numeric"
            if shape.digits is None or shape.scale is None
            else f"numeric({shape.digits + shape.scale},{shape.scale})"
        )
    if shape.family == Family.FLOAT:
        return "real" if shape.digits == 6 else "double precision"
    if shape.family == Family.TEXT:
        return f"character varying({shape.length})" if shape.length and shape.length < 10**7 else "text"
    return _TYPES[shape.family]


@dataclass
class TablePlan:
    findings: Findings
    mapped: list[Mapped]
    relations: dict[str, Relation]
    """The target's, that the load touches."""
    parents: dict[str, set[str]]
    always_generated: dict[str, set[str]]


def assess_tables(session: Session, catalogue: Catalogue, loading: Loading) -> TablePlan:
    findings, everything = Findings(), read_relations(session)
    tables, names = read_tables(session, everything), {r.members[0].oid: r.name for r in everything}
    filled, always = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for row in session.execute(_FILLED_BY_TARGET, [list(names)]):
        filled[names[row.relation]].add(row.name)
        always[names[row.relation]] |= {row.name} if row.is_always else set()

    def new_column(column: Column, table: Table) -> Column:
        is_known = catalogue.store == LABEL and value_of(session, "SELECT to_regtype(%s)", [column.type])
        return (
            column
            if is_known
            else column.model_copy(update={"type": type_for(column), "is_array": False} | _precision(column))
        )

    present = {table.name: Present(table, frozenset(filled[table.name])) for table in tables}
    mapped = map_tables(catalogue, loading, present, findings, default_schema="public", new_column=new_column)
    relations = {r.name: r for r in everything if r.name in findings.targets.values()}
    if catalogue.store == LABEL and (
        large := [t.name for t in catalogue.tables if any(c.type == "oid" for c in t.columns)]
    ):
        findings.problems.append(
            f"The large objects of {listing(large)} travel only with create or replace, under the source's names."
        )
    _check_new(session, [one for one in mapped if one.is_new], findings)
    if loading.load == Load.REPLACE:
        nodes = [(PG_CLASS, relation.members[0].oid) for relation in relations.values()]
        if users := Dependencies(session).outside_users(nodes):
            findings.note_dependants(describe_nodes(session, users))
    elif not loading.load.rebuilds:
        _check_existing(session, relations, {one.name: one for one in mapped}, loading.load, findings)
    parents = {table.name: {key.parent for key in table.foreign_keys} for table in tables}
    return TablePlan(findings, mapped, relations, parents, always)


def _precision(column: Column) -> dict[str, object]:
    shape = Portable.of(column)
    if column.is_array:
        return {"kind": ColumnKind.TEXT, "max_length": None}
    return {"scale": 6} if shape.family in (Family.TIME, Family.TIMESTAMP, Family.INSTANT) else {}


def create_table(session: Session, one: Mapped, name: str) -> None:
    schema = name.partition(".")[0]
    if not value_of(session, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = %s)", [schema]):
        session.execute(f"CREATE SCHEMA {quote(schema)}".encode())
    columns = (f"{quote(c.name)} {c.type}{'' if c.nullable else ' NOT NULL'}" for c in one.pairs.values())
    session.execute(f"CREATE TABLE {quoted_table(name)} ({', '.join(columns)})".encode())


def _check_new(session: Session, mapped: list[Mapped], findings: Findings) -> None:
    user = session.info.user
    for schema in sorted({one.name.partition(".")[0] for one in mapped}):
        query = """SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = %s),
            has_database_privilege(current_database(), 'CREATE'))"""
        if not value_of(session, query, [schema]):
            findings.problems.append(
                f"{user} lacks the privilege to create tables in the target's schema {schema}. Grant CREATE."
            )
    strict = [one.name for one in mapped if not all(key.nulls_distinct for key in one.source.unique_keys)]
    if strict and major_version(session) < 15:
        findings.problems.append(
            f"A key of {listing(strict)} is NULLS NOT DISTINCT, which needs PostgreSQL 15. Use a newer target, or "
            "create the table there yourself and load with truncate."
        )
    names = [name for one in mapped for name in (*one.name.split(".", 1), *one.columns)]
    if long := [name for name in names if len(name.encode()) > LONGEST_NAME]:
        findings.problems.append(
            f"PostgreSQL would cut these names at 63 bytes: {listing(long)}. Map them to shorter ones."
        )


def _check_existing(
    session: Session, relations: dict[str, Relation], mapped: dict[str, Mapped], load: Load, findings: Findings
) -> None:
    owner = {member.oid: name for name, relation in relations.items() for member in relation.members}
    given = {"tables": list(owner), "events": _EVENTS[load]}
    findings.triggers = [row[0] for row in session.execute(_TRIGGERS, given)]
    referring = session.execute(_REFERRING, given).fetchall()
    changed = (
        row.name
        for row in referring
        if load == Load.TRUNCATE
        or (load.matches_rows and row.follows and not set(row.columns) <= set(mapped[owner[row.parent]].match_on))
    )
    findings.note_referring(sorted({row.name for row in referring}), sorted(set(changed)), load)
    query = "SELECT oid::regclass::text FROM unnest(%s::oid[]) oid WHERE NOT has_table_privilege(oid, %s)"
    for privilege in ("SELECT", *_PRIVILEGES[load]):
        if lacking := session.execute(query, [[r.members[0].oid for r in relations.values()], privilege]).fetchall():
            findings.problems.append(
                f"{session.info.user} lacks the {privilege} privilege on {listing(row[0] for row in lacking)} in "
                "the target. Grant it."
            )
    if load == Load.TRUNCATE and relations:
        findings.warnings.append(f"The run removes every row that the target has now in {listing(relations)}.")
