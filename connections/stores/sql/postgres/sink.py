"""Applies a stream's changes, each batch in one transaction with its bookmark."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl
from psycopg import RawCursor, sql

from connections.catalogue import Catalogue, Table
from connections.stores.cdc.changes import Bookmark, Changes, Chunk, Feed, Keys, SchemaChanged, Sink
from connections.stores.cdc.compaction import Net, check_removed, key_places, net_effect
from connections.stores.errors import TargetBusy
from connections.stores.findings import Findings
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped
from connections.stores.reading import Reader, positional
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.alter import reshape
from connections.stores.sql.postgres.errors import UnknownValue, explaining
from connections.stores.sql.postgres.mapped_loader import CopyTextLoader
from connections.stores.sql.postgres.quoting import identifier_of, quote, quoted_table
from connections.stores.sql.postgres.reader import PostgresReader
from connections.stores.sql.postgres.replication.enums import align_labels
from connections.stores.sql.postgres.replication.feed import PostgresFeed
from connections.stores.sql.postgres.sequences import FollowedSequences
from connections.stores.sql.postgres.server import LABEL, Session, is_allowed, major_version, value_of
from connections.stores.sql.postgres.table_assessment import assess_tables
from connections.stores.sql.postgres.transaction import cancel, copy_rows, use_search_path
from governance.errors import Refusal, listing, refuse_if

_STILL_FIRING = """
SELECT format('ALTER TABLE %%s ENABLE TRIGGER %%I;', tgrelid::regclass, tgname) FROM pg_trigger
WHERE tgrelid = ANY (%s::oid[]) AND tgenabled IN ('A', 'R') AND NOT tgisinternal
"""
_STORED = """
SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""


def _bookmarks(loading: Loading) -> str:
    return f"{quote(loading.target_schema or 'public')}.maskgov_streams"


def assess_following(session: Session, loading: Loading) -> Findings:
    findings, user, is_recent = Findings(), quote(session.info.user), major_version(session) >= 15
    if not is_allowed(session, "SET LOCAL session_replication_role = replica"):
        grant = (
            f"GRANT SET ON PARAMETER session_replication_role TO {user}"
            if is_recent
            else f"ALTER ROLE {user} SUPERUSER"
        )
        findings.problems.append(
            f"The target's triggers and cascades would apply changes twice, and {user} may not hold them back. "
            f"Run: {grant};"
        )
    schema = loading.target_schema or "public"
    query = "SELECT bool_and(has_schema_privilege(oid, 'CREATE')) FROM pg_namespace WHERE nspname = %s"
    if value_of(session, query, [schema]) is False:
        findings.problems.append(
            f"The stream keeps its position in {schema}.maskgov_streams. "
            f"Run: GRANT ALL ON SCHEMA {quote(schema)} TO {user};"
        )
    return findings


class PostgresSink(CopyTextLoader, Sink):
    def __init__(self, session: Session, loading: Loading, name: str) -> None:
        self._session, self._name, self._bookmarks = session, name, _bookmarks(loading)
        self._has_own_types = loading.load.rebuilds and not loading.renames
        self._loading = loading.model_copy(update={"load": Load.APPEND})
        if not value_of(session, "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", [name]):
            raise TargetBusy
        refuse_if(assess_following(session, loading).problems)
        self._run("SET session_replication_role = replica; SET synchronous_commit = on; SET tcp_keepalives_idle = 30")
        if not value_of(session, "SELECT to_regnamespace(%s)", [schema := self._bookmarks.rpartition(".")[0]]):
            self._run(f"CREATE SCHEMA {schema}")
        self._run(f"CREATE TABLE IF NOT EXISTS {self._bookmarks} (stream text PRIMARY KEY, bookmark text NOT NULL)")
        self._is_open = False
        self._is_aligned = False

    def _run(self, statement: str, values: Sequence[object] = ()) -> int:
        """Values are $1, $2 and so on, so that a % in a name is only itself."""
        with RawCursor(self._session) as cursor:
            return cursor.execute(statement.encode(), values or None).rowcount

    def _begin(self) -> None:
        if not self._is_open:
            self._run("BEGIN")
            self._is_open = True

    def bookmark(self) -> Bookmark | None:
        with explaining("Reading the stream's position"):
            query = sql.SQL(f"SELECT bookmark FROM {self._bookmarks} WHERE stream = ") + sql.Literal(self._name)
            found = self._session.execute(query).fetchone()
        return Bookmark.model_validate_json(found[0]) if found else None

    def prepare(self, catalogue: Catalogue) -> None:
        with explaining("Inspecting the target"):
            self._run("SET search_path = ''")
            self._plan = plan = assess_tables(self._session, catalogue, self._loading)
            members = [member.oid for relation in plan.relations.values() for member in relation.members]
            firing = [row[0] for row in self._session.execute(_STILL_FIRING, [members])]
            self._sequences = FollowedSequences(self._session, set(plan.relations))
            use_search_path(self._session, self._session, is_local=False)
        if missing := [one.name for one in plan.mapped if one.is_new]:
            raise Refusal(f"The target no longer has {listing(missing)}. Cancel the run, and request it again.")
        if firing:
            raise Refusal(f"Triggers in the target would apply changes twice. Run there: {' '.join(firing)}")
        refuse_if(plan.findings.problems)
        self._mapped, self._is_native = {one.source.name: one for one in plan.mapped}, catalogue.store == LABEL

    def reshape(self, reader: Reader, emptied: Sequence[Table], before: Mapping[str, Table]) -> None:
        with explaining("Altering the target"):
            self._run("SET search_path = ''")
            if isinstance(reader, PostgresReader):
                recopied = {table.name for table in emptied} if self._has_own_types else set()
                align_labels(reader.session, self._session, reader.survey.relations, recopied)
            self._is_aligned = True
            self._begin()
            reshape(self._session, reader, self._loading, emptied, before)
        self.prepare(reader.catalogue)

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        one = self._mapped[table.name]
        rows = (batch[:, one.positions] for batch in batches)
        return copy_rows(self._session, one.name, identifier_of(one.name), one.columns, rows, freeze=False)

    def apply(self, chunk: Chunk, keys: Keys) -> None:
        for changes in chunk.changes:
            one, key = self._mapped[changes.table.name], keys[changes.table.name]
            net = net_effect(changes, key)
            try:
                with explaining(f"Applying changes to {one.name}"):
                    self._begin()
                    self._apply(changes, one, key, net)
                    if net.come.height:
                        self._sequences.pass_rows(one.name, one.columns, net.come[:, one.positions])
            except UnknownValue:
                if self._is_aligned or not self._is_native:
                    raise
                raise SchemaChanged from None  # it may be an enum's new label, of which the source sends no notice

    def _apply(self, changes: Changes, one: Mapped, key: Sequence[str], net: Net) -> None:
        table = self._plan.relations[one.name].own_rows.as_string()
        if net.is_emptied:
            self._run(f"DELETE FROM {table}")  # TRUNCATE would lock readers out
        stored = changes.table.stored_columns
        matched = [
            (one.pairs.get(stored[p].name), cells) for p, cells in zip(key_places(changes, key), net.gone, strict=True)
        ]
        columns = [column for column, _ in matched if column]
        values = [copy_text.unescape(cells).to_list() for column, cells in matched if column]
        arrays = ", ".join(f"${number + 1}::text[]" for number in range(len(columns)))
        given = f"unnest({arrays}) WITH ORDINALITY k ({', '.join(f'k{n}' for n in range(len(columns)))}, n)"
        ours = ", ".join(f"t.{quote(column.name)}" for column in columns)
        theirs = ", ".join(f"k{number}::{column.type}" for number, column in enumerate(columns))
        delete = f"DELETE FROM {table} t USING {given} WHERE ({ours}) = ({theirs})"
        own = [name for name in self._stored_columns(one) if name not in one.columns] if net.gone.height else []
        if key and net.gone.height and (net.inherited or own):
            return self._carry_over(changes, one, net, own, delete, values)
        if not key:  # of rows that are alike, only so many go
            delete = f"""DELETE FROM {table} WHERE (tableoid, ctid) IN (SELECT part, place FROM (
                SELECT t.tableoid AS part, t.ctid AS place, k.n, row_number() OVER (PARTITION BY k.whole) AS nth
                FROM {table} t
                JOIN (SELECT ROW({theirs})::text AS whole, count(*) AS n FROM {given} GROUP BY 1) k
                ON ROW({ours})::text = k.whole) alike WHERE nth <= n)"""
        if net.gone.height:
            check_removed(changes, net, self._run(delete, values), one.name)
        if net.come.height:
            self.load(changes.table, [net.come])
        return None

    def _stored_columns(self, one: Mapped) -> list[str]:
        """Asked each time, under a lock: the target's owners may add their own at any moment."""
        self._run(f"LOCK {quoted_table(one.name)} IN ROW EXCLUSIVE MODE")
        return [row[0] for row in self._session.execute(_STORED, [quoted_table(one.name)])]

    def _carry_over(
        self, changes: Changes, one: Mapped, net: Net, own: list[str], delete: str, values: Sequence[object]
    ) -> None:
        """Cells that were not sent, and the target's own columns, go from each old row to its heir."""
        target, stored = identifier_of(one.name).as_string(), changes.table.stored_columns
        unsent = {
            one.pairs[stored[p].name].name: flags for p, flags in net.inherited.items() if stored[p].name in one.pairs
        }
        carried, listed = [quote(name) for name in (*unsent, *own)], ", ".join(map(quote, one.columns))
        self._run(f"""
            CREATE TEMP TABLE maskgov_old AS SELECT {", ".join(["0::bigint AS maskgov_n", *carried])}
            FROM {target} LIMIT 0;
            CREATE TEMP TABLE maskgov_new AS SELECT {listed}, 0::bigint AS maskgov_n, ''::text AS maskgov_unsent
            FROM {target} LIMIT 0""")
        returned = ", ".join(["k.n", *(f"t.{name}" for name in carried)])
        removed = self._run(
            f"WITH old AS ({delete} RETURNING {returned}) INSERT INTO pg_temp.maskgov_old TABLE old", values
        )
        check_removed(changes, net, removed, one.name)
        marks = ["".join("01"[flags[row]] for flags in unsent.values()) for row in range(net.come.height)]
        rows = net.come[:, one.positions].with_columns(
            n=pl.Series(net.heirs_of, dtype=pl.Int64) + 1, unsent=pl.Series(marks, dtype=pl.String)
        )
        names = [*one.columns, "maskgov_n", "maskgov_unsent"]
        copy_rows(self._session, one.name, sql.SQL("pg_temp.maskgov_new"), names, [rows], freeze=False)
        cells = {name: f"n.{quote(name)}" for name in one.columns}
        for at, name in enumerate(unsent, 1):
            cells[name] = f"CASE substr(maskgov_unsent, {at}, 1) WHEN '1' THEN o.{quote(name)} ELSE {cells[name]} END"
        cells |= {name: f"o.{quote(name)}" for name in own}
        self._run(f"""
            INSERT INTO {target} ({", ".join(map(quote, cells))}) OVERRIDING SYSTEM VALUE
            SELECT {", ".join(cells.values())} FROM pg_temp.maskgov_new n JOIN pg_temp.maskgov_old o USING (maskgov_n);
            INSERT INTO {target} ({listed}) OVERRIDING SYSTEM VALUE SELECT {listed} FROM pg_temp.maskgov_new n
            WHERE NOT EXISTS (SELECT FROM pg_temp.maskgov_old o WHERE o.maskgov_n = n.maskgov_n);
            DROP TABLE pg_temp.maskgov_old, pg_temp.maskgov_new""")

    def _among(self, table: Table, columns: Sequence[str], keys: pl.DataFrame) -> tuple[Mapped, str, list[object]]:
        if not (one := self._mapped[table.name]).renamed(columns):
            raise SchemaChanged(table.name)
        self._begin()
        found = [one.pairs[name] for name in columns]
        given = ", ".join(f"unnest(${number}::text[])::{column.type}" for number, column in enumerate(found, 1))
        condition = f"({', '.join(quote(column.name) for column in found)}) IN (SELECT {given})"
        return one, condition, [copy_text.unescape(cells).to_list() for cells in keys]

    def find(self, table: Table, columns: Sequence[str], keys: pl.DataFrame, wanted: Sequence[str]) -> pl.DataFrame:
        with explaining(f"Following a cascade into {table.name}"), RawCursor(self._session) as cursor:
            one, condition, values = self._among(table, columns, keys)
            if not (names := one.renamed(wanted)):
                raise SchemaChanged(table.name)
            listed = ", ".join(f"{quote(name)}::text AS c{number}" for number, name in enumerate(names))
            query = f"SELECT DISTINCT {listed} FROM {quoted_table(one.name)} WHERE {condition}"
            rows = cursor.execute(query.encode(), values).fetchall()
        cells = (pl.Series([row[at] for row in rows], dtype=pl.String) for at in range(len(names)))
        return positional(map(copy_text.escape, cells), len(rows))

    def overwrite(self, table: Table, columns: Sequence[str], keys: pl.DataFrame, new: pl.DataFrame | None) -> None:
        with explaining(f"Following a cascade into {table.name}"):
            one, condition, values = self._among(table, columns, keys)
            statement = f"DELETE FROM {quoted_table(one.name)}"
            if new is not None:
                numbered = enumerate((one.pairs[name] for name in columns), len(values) + 1)
                assignments = ", ".join(f"{quote(c.name)} = ${number}::text::{c.type}" for number, c in numbered)
                statement = f"UPDATE {quoted_table(one.name)} SET {assignments}"
                values += [copy_text.unescape(cells).item() for cells in new]
            self._run(f"{statement} WHERE {condition}", values)

    def follow_sequences(self, feed: Feed) -> None:
        if isinstance(feed, PostgresFeed) and self._sequences.has_free:
            with feed.session("Following the source's sequences") as source:
                self._sequences.follow_free(source)

    def commit(self, bookmark: Bookmark) -> None:
        with explaining("Committing changes"):
            self._begin()
            self._run(
                f"INSERT INTO {self._bookmarks} VALUES ($1, $2) ON CONFLICT (stream) DO UPDATE SET bookmark = $2",
                [self._name, bookmark.model_dump_json()],
            )
            self._run("COMMIT")
        self._is_aligned = False
        self._is_open = False

    def discard(self) -> None:
        with explaining("Rolling changes back"):
            self._run("ROLLBACK")
        self._is_open = False

    def interrupt(self) -> None:
        cancel(self._session)
