"""Checks that a source sends every change that a stream needs, and words the SQL that is missing."""

from collections.abc import Iterator, Mapping
from typing import Any

from psycopg import sql

from connections.catalogue import Catalogue, Table
from connections.stores.base import Findings
from connections.stores.postgres.server import Session, major_version, value_of
from governance.errors import listing

MEMBERS = """
SELECT c.oid, c.oid::regclass::text AS quoted, c.relkind = 'r' AS has_rows, c.relreplident::text AS identity,
    EXISTS (SELECT FROM pg_index WHERE indrelid = r.oid AND indisprimary) AS root_has_key,
    c.relpersistence = 'p' AS is_logged, rn.nspname || '.' || r.relname AS root, r.oid::regclass::text AS quoted_root,
    ARRAY(
        SELECT a.attname::text FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
        WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
          AND CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
        ORDER BY 1) AS key
FROM pg_class c JOIN pg_class r ON r.oid = coalesce(pg_partition_root(c.oid), c.oid)
JOIN pg_namespace rn ON rn.oid = r.relnamespace
WHERE c.relkind IN ('r', 'p') AND c.oid >= 16384 AND c.relpersistence <> 't'
"""
_PUBLISHED = """
SELECT format('%%I.%%I', schemaname, tablename)::regclass::oid FROM pg_publication_tables WHERE pubname = %s
"""
_NARROWED = """
SELECT prrelid::regclass::text FROM pg_publication_rel
WHERE prpubid = %s AND (prqual IS NOT NULL OR prattrs IS NOT NULL)
"""
_FREE_SLOTS = "SELECT current_setting('max_replication_slots')::int - count(*) FROM pg_replication_slots"


def assess_source(
    session: Session, publication: str, slot: str, catalogue: Catalogue, whole_rows: Mapping[str, str]
) -> Findings:
    findings, members = Findings(), {table.name: list[Any]() for table in catalogue.tables}
    for member in session.execute(MEMBERS):
        if member.root in members and member.has_rows:
            members[member.root].append(member)
    findings.problems += _server_problems(session, slot)
    findings.problems += _publication_problems(session, publication, [m for some in members.values() for m in some])
    for table in catalogue.tables:
        key = findings.matched_on[table.name] = _key_of(table, members[table.name])
        reason = whole_rows.get(table.name) or ("" if key else "it has no key that tells its rows apart")
        if reason and (lacking := [member.quoted for member in members[table.name] if member.identity != "f"]):
            statements = " ".join(f"ALTER TABLE {name} REPLICA IDENTITY FULL;" for name in lacking)
            findings.problems.append(
                f"Changes to {table.name} must carry the whole row, since {reason}. Run: {statements}"
            )
    if large := [table.name for table in catalogue.tables if any(column.type == "oid" for column in table.columns)]:
        findings.problems.append(f"The large objects of {listing(large)} cannot be followed. Leave those tables out.")
    if value_of(session, "SELECT current_setting('max_slot_wal_keep_size')") == "-1":
        findings.warnings.append(
            "While no worker runs, nothing limits the log that the source keeps for the stream. "
            "Set max_slot_wal_keep_size there."
        )
    return findings


def _key_of(table: Table, members: list[Any]) -> tuple[str, ...]:
    """Partitions with keys of their own may share a value."""
    keys, stored = {tuple(member.key) for member in members}, {column.name for column in table.stored_columns}
    key = keys.pop() if len(keys) == 1 else ()
    is_partitioned = any(member.quoted != member.quoted_root for member in members)
    return key if set(key) <= stored and not (is_partitioned and not all(m.root_has_key for m in members)) else ()


def _server_problems(session: Session, slot: str) -> Iterator[str]:
    user = sql.Identifier(session.info.user).as_string()
    if value_of(session, "SELECT current_setting('wal_level')") != "logical":
        yield "The source does not log its changes. Run: ALTER SYSTEM SET wal_level = logical; then restart it."
    if value_of(session, "SELECT pg_is_in_recovery()"):
        yield "The source is a replica, whose changes cannot be followed. Point it at the primary."
    managed = "SELECT bool_or(pg_has_role(oid, 'MEMBER')) FROM pg_roles WHERE rolname = 'rds_replication'"
    if not value_of(session, f"SELECT rolreplication OR rolsuper OR ({managed}) FROM pg_roles WHERE rolname = user"):
        yield f"{user} may not read the source's changes. Run: ALTER ROLE {user} REPLICATION;"
    if value_of(session, f"{_FREE_SLOTS} WHERE slot_name <> %s", [slot]) < 2:
        yield "The source needs two free replication slots, one of them for moments. Raise max_replication_slots."


def _publication_problems(session: Session, name: str, members: list[Any]) -> Iterator[str]:
    quoted = sql.Identifier(name).as_string()

    def roots(some: list[Any]) -> str:
        return ", ".join(dict.fromkeys(f"ONLY {member.quoted_root}" for member in some))

    if unlogged := [member.quoted for member in members if not member.is_logged]:
        yield f"{listing(unlogged)} is unlogged, so it has no changes. Leave it out, or run ALTER TABLE … SET LOGGED."
    if not (found := session.execute("SELECT * FROM pg_publication WHERE pubname = %s", [name]).fetchone()):
        yield f"The source has no publication {name}. Run: CREATE PUBLICATION {quoted} FOR TABLE {roots(members)};"
        return
    if not (found.pubinsert and found.pubupdate and found.pubdelete and found.pubtruncate) or found.pubviaroot:
        yield (
            f"The publication {name} leaves some changes out. Run: ALTER PUBLICATION {quoted} "
            "SET (publish = 'insert, update, delete, truncate', publish_via_partition_root = false);"
        )
        return
    published = {row[0] for row in session.execute(_PUBLISHED, [name])}
    if missing := [member for member in members if member.oid not in published and member.is_logged]:
        yield f"The publication {name} lacks tables. Run: ALTER PUBLICATION {quoted} ADD TABLE {roots(missing)};"
    narrowed = {row[0] for row in session.execute(_NARROWED, [found.oid])} if major_version(session) >= 15 else set()
    if ours := sorted(narrowed & {spelling for member in members for spelling in (member.quoted, member.quoted_root)}):
        yield (
            f"The publication {name} filters rows or columns. Run: ALTER PUBLICATION {quoted} DROP TABLE "
            f"{', '.join(ours)}; ALTER PUBLICATION {quoted} ADD TABLE {', '.join(ours)};"
        )
