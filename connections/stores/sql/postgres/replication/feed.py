"""A stream's replication slot, which is all that maskgov creates in a source."""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

from connections.catalogue import Catalogue, Selection
from connections.stores.cdc.changes import HARMLESS, Feed, Keys, Listener, Shapes, Snapshot
from connections.stores.findings import Findings
from connections.stores.sql.postgres.catalogue.enums import read_enums
from connections.stores.sql.postgres.catalogue.objects import USER_SCHEMA
from connections.stores.sql.postgres.catalogue.tables import read_relations, read_tables
from connections.stores.sql.postgres.errors import explaining
from connections.stores.sql.postgres.reader import open_reader, padded_columns
from connections.stores.sql.postgres.replication.listener import PostgresListener
from connections.stores.sql.postgres.replication.pgoutput import ExpectedRelation, format_lsn, parse_lsn
from connections.stores.sql.postgres.replication.publication import MEMBERS, assess_source, unpublished
from connections.stores.sql.postgres.server import PostgresServer, PostgresSession, value_of
from connections.stores.sql.postgres.transaction import cancel
from governance.errors import Refusal

# A column's row is written anew when its values are rewritten. A partition that was born as one came empty.
_SHAPES = f"""
SELECT n.nspname || '.' || r.relname AS root,
    CASE WHEN EXISTS (SELECT FROM pg_inherits i JOIN pg_type t ON t.oid = c.reltype AND t.xmin = i.xmin
        WHERE i.inhrelid = c.oid AND c.relispartition) THEN '{HARMLESS}' ELSE '' END
    || c.oid || ':' || left(md5(concat_ws(' ', c.relreplident, c.relpersistence,
        (SELECT array_agg(attnum || '/' || xmin ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0),
        (SELECT array_agg(DISTINCT concat(indkey, indisreplident, indisprimary)) FROM pg_index
            WHERE indrelid = c.oid AND indisunique AND indisvalid),
        (SELECT array_agg(concat(p.xmin, '/', m.oid)) FROM pg_publication p
            LEFT JOIN pg_publication_rel m ON m.prpubid = p.oid AND m.prrelid = c.oid WHERE p.pubname = %s)
    )), 16) AS mark
FROM pg_class c JOIN pg_class r ON r.oid = coalesce(pg_partition_root(c.oid), c.oid)
JOIN pg_namespace n ON n.oid = r.relnamespace
WHERE c.relkind IN ('r', 'p') AND {USER_SCHEMA} ORDER BY c.oid
"""
_TYPES = """
SELECT attrelid, attname, atttypid, atttypmod FROM pg_attribute
WHERE attrelid = ANY (%s::oid[]) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""
_SLOT = """
SELECT active_pid, wal_status = 'lost' AS is_lost, pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn) AS retained
FROM pg_replication_slots WHERE slot_name = %s AND database = current_database()
"""


class PostgresFeed(Feed):
    def __init__(self, server: PostgresServer, publication: str, slot: str) -> None:
        self._server = server
        self._publication = publication
        self._slot = slot
        self._waiting: PostgresSession | None = None

    @contextmanager
    def session(self, doing: str) -> Iterator[PostgresSession]:
        with explaining(doing), closing(self._server.connect(read_only=True)) as session:
            yield session

    def assess(self, catalogue: Catalogue, whole_rows: Mapping[str, str]) -> Findings:
        with self.session("Inspecting the publication") as session:
            return assess_source(session, self._publication, self._slot, catalogue, whole_rows)

    def unsent(self, catalogue: Catalogue) -> set[str]:
        with self.session("Inspecting the publication") as session:
            return unpublished(session, self._publication) & {table.name for table in catalogue.tables}

    @contextmanager
    def snapshot(self, selected: Selection, *, is_first: bool) -> Iterator[Snapshot]:
        if is_first:
            self.release()
        slot = self._slot if is_first else f"{self._slot}_{secrets.token_hex(4)} TEMPORARY"
        with ExitStack() as stack:
            with explaining("Making a replication slot"), closing(self._server.replicate()) as self._waiting:
                [made] = self._waiting.execute(f"CREATE_REPLICATION_SLOT {slot} LOGICAL pgoutput EXPORT_SNAPSHOT")
                reader = stack.enter_context(open_reader(self._server, selected, made.snapshot_name))
                shapes = self._shapes(reader.session, selected)
            yield Snapshot(reader, made.consistent_point, shapes)

    def head(self) -> str:
        with self.session("Finding the log's end") as session:
            return format_lsn(parse_lsn(value_of(session, "SELECT pg_current_wal_flush_lsn()::text")))

    def shapes(self, selected: Selection) -> Shapes:
        with self.session("Reading the catalogue") as session:
            return self._shapes(session, selected)

    def _shapes(self, session: PostgresSession, selected: Selection) -> Shapes:
        shapes = defaultdict(list)
        for root, mark in session.execute(_SHAPES, [self._publication]):
            if root in selected:
                shapes[root].append(mark)
        # Rows keep their enum's number when a label is renamed, so no change is sent for them.
        for enum in read_enums(session):
            for table in (name for name in enum.tables if name in selected):
                shapes[table] += [f"{HARMLESS}label {mark}" for mark in enum.marks]
        return dict(shapes)

    @contextmanager
    def listen(self, catalogue: Catalogue, keys: Keys, since: str, until: str | None = None) -> Iterator[Listener]:
        tables = {table.name: table for table in catalogue.tables}
        types = defaultdict[int, dict[str, tuple[int, int]]](dict)
        with self.session("Reading the catalogue") as session:
            slot = session.execute(_SLOT, [self._slot]).fetchone()
            if not slot or slot.is_lost:
                raise Refusal(
                    "The source no longer has the stream's changes: its slot was dropped, fell too far behind, or "
                    "stayed on another server. Cancel the run, and request it again with replace."
                )
            members = [member for member in session.execute(MEMBERS) if member.has_rows]
            for oid, name, *spelling in session.execute(_TYPES, [[m.oid for m in members if m.root in tables]]):
                types[oid][name] = tuple(spelling)
            relations = read_relations(session)
            read_tables(session, relations)
        expected = {
            m.oid: ExpectedRelation(tables[m.root], m.identity.encode(), types[m.oid], frozenset(keys.get(m.root, ())))
            if m.root in tables
            else None
            for m in members
        }
        with closing(self._server.replicate()) as session:
            listener = PostgresListener(session, catalogue, expected, padded_columns(catalogue, relations))
            with explaining("Starting to read the source's changes"):
                listener.start(self._slot, self._publication, since, until)
            yield listener

    def retained(self) -> int:
        with self.session("Measuring the retained log") as session:
            slot = session.execute(_SLOT, [self._slot]).fetchone()
        return int(slot.retained or 0) if slot else 0

    def release(self) -> None:
        with self.session("Dropping the replication slot") as session:
            if slot := session.execute(_SLOT, [self._slot]).fetchone():
                if slot.active_pid:
                    value_of(session, "SELECT pg_terminate_backend(%s), pg_sleep(0.3)", [slot.active_pid])
                session.execute("SELECT pg_drop_replication_slot(%s)", [self._slot])

    def interrupt(self) -> None:
        if self._waiting:
            cancel(self._waiting)
