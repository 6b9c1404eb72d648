"""Checks that a source sends every change that a stream needs, and words the SQL that is missing."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from psycopg import sql

from connections.catalogue import Catalogue, Table
from connections.stores.findings import Findings
from connections.stores.sql.postgres.server import PostgresSession, major_version, value_of
from governance.errors import Problems, listing

MEMBERS = """
SELECT c.oid, c.oid::regclass::text AS quoted, c.relkind = 'r' AS has_rows, c.relreplident::text AS identity,
    EXISTS (SELECT FROM pg_index WHERE indrelid = r.oid AND indisprimary) AS root_has_key,
    c.relpersistence = 'p' AS is_logged, rn.nspname || '.' || r.relname AS root, r.oid::regclass::text AS quoted_root,
    ARRAY(
        SELECT a.attname::text FROM pg_index i
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])
        WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
          AND CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
        ORDER BY 1) AS key,
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 's') AS stored,
    ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v') AS virtual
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
# Every publication of a table has a say in whether the table can be updated.
_OTHERS = """
SELECT coalesce(pg_partition_root(oid), oid)::oid::regclass::text AS quoted_root, pubname AS name, lists_columns,
    sends_generated
FROM (
    SELECT t.relid AS oid, p.pubname, to_jsonb(p) ->> 'pubgencols' = 's' AS sends_generated,
        EXISTS (SELECT FROM pg_publication_rel r WHERE (r.prpubid, r.prrelid) = (p.oid, t.relid)
            AND to_jsonb(r) ->> 'prattrs' IS NOT NULL) AS lists_columns
    FROM pg_publication p, pg_get_publication_tables(p.pubname::text) t
    WHERE p.pubname <> %s AND (p.pubupdate OR p.pubdelete)) published
"""
_SEND_GENERATED = "publish_generated_columns = stored"
_FREE_SLOTS = "SELECT current_setting('max_replication_slots')::int - count(*) FROM pg_replication_slots"


def assess_source(
    session: PostgresSession, publication: str, slot: str, catalogue: Catalogue, whole_rows: Mapping[str, str]
) -> Findings:
    everything = session.execute(MEMBERS).fetchall()
    members = {table.name: list[Any]() for table in catalogue.tables}
    for member in everything:
        if member.root in members and member.has_rows:
            members[member.root].append(member)
    findings = Findings(problems=Problems(_server_problems(session, slot)))
    advice = _Advice(session, publication)
    for table in catalogue.tables:
        key = findings.matched_on[table.name] = _key_of(table, members[table.name])
        reason = whole_rows.get(table.name) or ("" if key else "it has no key that tells its rows apart")
        findings.problems += advice.on_identity(table.name, members[table.name], reason)
    findings.problems += advice.on_publication(everything)
    if large := [table.name for table in catalogue.tables if any(column.type == "oid" for column in table.columns)]:
        findings.problems.append(f"The large objects of {listing(large)} cannot be followed. Leave those tables out.")
    if value_of(session, "SELECT current_setting('max_slot_wal_keep_size')") == "-1":
        findings.warnings.append(
            "While no worker runs, nothing limits the log that the source keeps for the stream. "
            "Set max_slot_wal_keep_size there."
        )
    return findings


def unpublished(session: PostgresSession, publication: str) -> set[str]:
    """Return the tables of which the publication leaves out some rows, columns or partitions."""
    advice = _Advice(session, publication)
    published = {row[0] for row in session.execute(_PUBLISHED, [publication])}
    members = (member for member in session.execute(MEMBERS).fetchall() if member.has_rows)
    return {one.root for one in members if one.oid not in published or not one.is_logged or advice.narrowed([one])}


def _key_of(table: Table, members: list[Any]) -> tuple[str, ...]:
    """Partitions with keys of their own may share a value."""
    keys = {tuple(member.key) for member in members}
    stored = {column.name for column in table.stored_columns}
    key = keys.pop() if len(keys) == 1 else ()
    is_partitioned = any(member.quoted != member.quoted_root for member in members)
    return key if set(key) <= stored and not (is_partitioned and not all(m.root_has_key for m in members)) else ()


def _server_problems(session: PostgresSession, slot: str) -> Iterator[str]:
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


def _roots(members: Iterable[Any]) -> str:
    return ", ".join(dict.fromkeys(f"ONLY {member.quoted_root}" for member in members))


class _Advice:
    """Run in the order in which they are given, its statements never make the source refuse an UPDATE or a DELETE."""

    def __init__(self, session: PostgresSession, publication: str) -> None:
        self._session = session
        self._name = publication
        self._quoted = sql.Identifier(publication).as_string()
        self._found = session.execute("SELECT * FROM pg_publication WHERE pubname = %s", [publication]).fetchone()
        self._publishable: list[Any] = []
        self._needs_generated = False

    @cached_property
    def _others(self) -> list[Any]:
        return self._session.execute(_OTHERS, [self._name]).fetchall()

    def on_identity(self, table: str, members: list[Any], reason: str) -> Iterator[str]:
        """`reason` says why its changes must carry whole rows, if they must."""
        whole = [member for member in members if reason or member.identity == "f"]
        lacking = [member for member in whole if member.identity != "f"]
        since = f"Changes to {table} must carry the whole row, since {reason or 'its replica identity is FULL'}."
        if virtual := sorted({name for member in whole for name in member.virtual}):
            yield (
                f"{since} PostgreSQL cannot send its virtual column {listing(virtual)}, and would refuse to update "
                "the table. Leave the table out, make that column STORED, or follow it by a key and simpler rules."
            )
            return
        has_generated = major_version(self._session) >= 18 and any(member.stored for member in whole)
        if lacking and (harmed := self._in_the_way(members, has_generated=has_generated)):
            yield (
                f"{since} PostgreSQL would then refuse to update it, because the publication {listing(harmed)} leaves "
                "out some of its columns. Have that publish all of them, generated ones too, or leave the table out."
            )
            return
        self._publishable += members
        self._needs_generated |= has_generated
        statements = [f"ALTER TABLE {member.quoted} REPLICA IDENTITY FULL;" for member in lacking]
        if has_generated and self._found and self._found.pubgencols != "s":
            statements.insert(0, f"ALTER PUBLICATION {self._quoted} SET ({_SEND_GENERATED});")
        if lacking and self.narrowed(members):  # a list of columns and FULL together stop updates
            yield f"{since} First remove its filter from the publication {self._name}."
        elif statements:
            yield f"{since} Run: {' '.join(statements)}"

    def _in_the_way(self, members: list[Any], *, has_generated: bool) -> list[str]:
        ours = (other for other in self._others if other.quoted_root == members[0].quoted_root)
        return sorted({one.name for one in ours if one.lists_columns or (has_generated and not one.sends_generated)})

    @cached_property
    def _filtered(self) -> set[str]:
        if not self._found or major_version(self._session) < 15:
            return set()
        return {row[0] for row in self._session.execute(_NARROWED, [self._found.oid])}

    def narrowed(self, members: list[Any]) -> str:
        spellings = {spelling for member in members for spelling in (member.quoted, member.quoted_root)}
        return ", ".join(sorted(self._filtered & spellings))

    def on_publication(self, everything: list[Any]) -> Iterator[str]:
        name = self._name
        quoted = self._quoted
        found = self._found
        members = self._publishable
        if unlogged := [member.quoted for member in members if not member.is_logged]:
            yield (
                f"{listing(unlogged)} is unlogged, so it has no changes. Leave it out, or run ALTER TABLE … SET LOGGED."
            )
        if not found:
            tables = f" FOR TABLE {_roots(members)}" if members else ""
            options = f" WITH ({_SEND_GENERATED})" if self._needs_generated else ""
            yield f"The source has no publication {name}. Run last: CREATE PUBLICATION {quoted}{tables}{options};"
            return
        published = {row[0] for row in self._session.execute(_PUBLISHED, [name])}
        if not (found.pubinsert and found.pubupdate and found.pubdelete and found.pubtruncate) or found.pubviaroot:
            is_shared = bool({one.root for one in everything if one.oid in published} - {one.root for one in members})
            way_out = (
                "It has other tables too, so name a new one in the job's follow."  # those may have no replica identity
                if is_shared
                else f"Run last: ALTER PUBLICATION {quoted} "
                "SET (publish = 'insert, update, delete, truncate', publish_via_partition_root = false);"
            )
            yield f"The publication {name} leaves some changes out. {way_out}"
            return
        if missing := [member for member in members if member.oid not in published and member.is_logged]:
            adding = f"ALTER PUBLICATION {quoted} ADD TABLE {_roots(missing)};"
            yield f"The publication {name} lacks tables. Run last: {adding}"
        if narrowed := self.narrowed(members):
            yield (
                f"The publication {name} filters rows or columns. Run: ALTER PUBLICATION {quoted} DROP TABLE "
                f"{narrowed}; ALTER PUBLICATION {quoted} ADD TABLE {narrowed};"
            )
