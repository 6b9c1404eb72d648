"""What a sink does in PostgreSQL's own way. Keys travel as arrays, and rows by COPY."""

from collections.abc import Mapping, Sequence

import polars as pl
from psycopg import sql

from connections.catalogue import Catalogue, Column, Table
from connections.stores.cdc.changes import ChangeChunk, Changes, Feed, Keys, SchemaChanged
from connections.stores.cdc.compaction import Compacted
from connections.stores.errors import TargetBusy
from connections.stores.findings import Findings
from connections.stores.loading import Loading
from connections.stores.mapping import Mapped
from connections.stores.reading import Reader, positional
from connections.stores.sql.alter import Reshaping
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.alter import altering, repartitioning
from connections.stores.sql.postgres.catalogue.enums import align_labels
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.dialect import PostgresDialect
from connections.stores.sql.postgres.errors import UnknownValue, explaining
from connections.stores.sql.postgres.quoting import quote, quoted_table
from connections.stores.sql.postgres.replication.feed import PostgresFeed
from connections.stores.sql.postgres.sequences import FollowedSequences
from connections.stores.sql.postgres.server import PostgresSession, is_allowed, major_version, value_of
from connections.stores.sql.postgres.transaction import use_search_path
from connections.stores.sql.sink import NEW_ROWS, OLD_ROWS, Match, SqlSink
from governance.errors import refuse_if

_SETTINGS = "SET session_replication_role = replica; SET synchronous_commit = on; SET tcp_keepalives_idle = 30"
_MAY_CREATE = "SELECT bool_and(has_schema_privilege(oid, 'CREATE')) FROM pg_namespace WHERE nspname = %s"
_STORED = """
SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""


def assess_following(session: PostgresSession, loading: Loading) -> Findings:
    findings = Findings()
    user = quote(session.info.user)
    if not is_allowed(session, "SET LOCAL session_replication_role = replica"):
        grant = f"GRANT SET ON PARAMETER session_replication_role TO {user}"
        if major_version(session) < 15:
            grant = f"ALTER ROLE {user} SUPERUSER"
        findings.problems.append(
            f"The target's triggers and cascades would apply changes twice, and {user} may not hold them back. "
            f"Run: {grant};"
        )
    schema = loading.target_schema or "public"
    if value_of(session, _MAY_CREATE, [schema]) is False:
        findings.problems.append(
            f"The stream keeps its position in {schema}.maskgov_streams. "
            f"Run: GRANT ALL ON SCHEMA {quote(schema)} TO {user};"
        )
    return findings


class PostgresSink(SqlSink):
    """Its session has the replica's role, so the target's own triggers and cascades do not fire."""

    _dialect: PostgresDialect
    alters_in_transaction = True
    temporary_prefix = "pg_temp."

    def __init__(self, session: PostgresSession, loading: Loading, name: str) -> None:
        if not value_of(session, "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", [name]):
            raise TargetBusy
        refuse_if(assess_following(session, loading).problems)
        session.execute(_SETTINGS)
        super().__init__(PostgresDialect(session), loading, name)
        self._session = session
        self._has_source_labels = False
        """Whether this transaction began by giving the target's enums the source's labels."""

    # Tables

    def prepare(self, catalogue: Catalogue) -> None:
        with explaining("Inspecting the target"):
            self._dialect.run("SET search_path = ''")  # so that types are spelt in full
            super().prepare(catalogue)
            self._sequences = FollowedSequences(self._session, {one.name for one in self._mapped.values()})
            use_search_path(self._session, self._session, is_local=False)

    def reshape(self, reader: Reader, emptied: Sequence[Table], before: Mapping[str, Table]) -> None:
        with explaining("Altering the target"):
            self._dialect.run("SET search_path = ''")
            if source := reader.native_schema(PostgresSchema):
                has_own_types = self._loading.load.rebuilds and not self._loading.renames
                recopied = {table.name for table in emptied} if has_own_types else set()
                align_labels(source.session, self._session, source.survey.relations, recopied)
        self._has_source_labels = True
        super().reshape(reader, emptied, before)

    def _alter(self, reshaping: Reshaping, reader: Reader) -> None:
        dialect = self._dialect
        for change in reshaping.alterations:
            for statement in altering(self._session, change):
                dialect.run(statement)
        source = reader.native_schema(PostgresSchema)
        if not source or self._loading.renames:
            return
        emptied = {one.name for one in reshaping.emptied}
        for one in reshaping.followed:
            if one.name in dialect.relations and dialect.relations[one.name].is_partitioned:
                for statement in repartitioning(source.session, self._session, one.name, may_drop=one.name in emptied):
                    dialect.run(statement)

    def _stored_columns(self, one: Mapped) -> list[str]:
        self._dialect.run(f"LOCK {quoted_table(one.name)} IN ROW EXCLUSIVE MODE")
        return [row[0] for row in self._session.execute(_STORED, [quoted_table(one.name)])]

    # Changes

    def apply(self, chunk: ChangeChunk, keys: Keys) -> None:
        try:
            super().apply(chunk, keys)
        except UnknownValue:
            if self._has_source_labels or not self._is_native:
                raise
            raise SchemaChanged from None  # it may be an enum's new label, of which the source sends no notice

    def _apply(self, changes: Changes, one: Mapped, key: Sequence[str], compacted: Compacted) -> None:
        super()._apply(changes, one, key, compacted)
        if compacted.inserts.height:
            self._sequences.pass_rows(one.name, one.columns, compacted.inserts[:, one.positions])

    def follow_sequences(self, feed: Feed) -> None:
        if isinstance(feed, PostgresFeed) and self._sequences.has_free:
            with feed.session("Following the source's sequences") as source:
                self._sequences.follow_free(source)

    def _deleting(self, match: Match) -> str:
        table = self._dialect.own_rows(match.one.name)
        return f"DELETE FROM {table} t USING {_keys(match)} WHERE ({_ours(match)}) = ({_theirs(match)})"

    def _delete(self, match: Match) -> int:
        return self._dialect.run(self._deleting(match), _arrays(match.keys)).rowcount

    def _delete_alike(self, match: Match) -> int:
        table = self._dialect.own_rows(match.one.name)
        statement = f"""
            DELETE FROM {table} WHERE (tableoid, ctid) IN (SELECT part, place FROM (
                SELECT t.tableoid AS part, t.ctid AS place, k.n, row_number() OVER (PARTITION BY k.whole) AS nth
                FROM {table} t
                JOIN (SELECT ROW({_theirs(match)})::text AS whole, count(*) AS n FROM {_keys(match)} GROUP BY 1) k
                ON ROW({_ours(match)})::text = k.whole) alike WHERE nth <= n)"""
        return self._dialect.run(statement, _arrays(match.keys)).rowcount

    def _delete_keeping(self, match: Match, kept: Sequence[str]) -> int:
        cells = ", ".join(f"t.{quote(name)}" for name in kept)
        deleting = f"{self._deleting(match)} RETURNING k.n - 1 AS maskgov_n, {cells}"
        statement = f"CREATE TEMP TABLE {OLD_ROWS} AS WITH old AS ({deleting}) TABLE old"
        return self._dialect.run(statement, _arrays(match.keys)).rowcount

    def _stage(self, name: str, one: Mapped, counters: Sequence[Column], cells: pl.DataFrame) -> None:
        listed = [*map(quote, one.columns), *(f"0::bigint AS {counter.name}" for counter in counters)]
        query = f"SELECT {', '.join(listed)} FROM {quoted_table(one.name)}"
        self._dialect.run(f"CREATE TEMP TABLE {name} AS {query} WITH NO DATA")
        self._dialect.insert(f"pg_temp.{name}", [*one.pairs.values(), *counters], cells)

    def _insert_staged(self, statements: Sequence[str]) -> None:
        self._dialect.run("; ".join([*statements, f"DROP TABLE pg_temp.{OLD_ROWS}, pg_temp.{NEW_ROWS}"]))

    def _select(self, match: Match, wanted: Sequence[Column]) -> pl.DataFrame:
        table = self._dialect.own_rows(match.one.name)
        listed = ", ".join(f"t.{quote(column.name)}::text AS c{number}" for number, column in enumerate(wanted))
        query = f"SELECT DISTINCT {listed} FROM {table} t WHERE {_is_matched(match)}"
        rows = self._dialect.run(query, _arrays(match.keys)).fetchall()
        cells = (pl.Series([row[at] for row in rows], dtype=pl.String) for at in range(len(wanted)))
        return positional(map(copy_text.escape, cells), len(rows))

    def _update(self, match: Match, new: pl.DataFrame) -> None:
        table = self._dialect.own_rows(match.one.name)
        numbered = enumerate(match.columns, len(match.columns) + 1)
        assignments = ", ".join(f"{quote(column.name)} = ${number}::text::{column.type}" for number, column in numbered)
        values = [*_arrays(match.keys), *(copy_text.unescape(cells).item() for cells in new)]
        self._dialect.run(f"UPDATE {table} t SET {assignments} WHERE {_is_matched(match)}", values)

    def _commit_with(self, bookmark: str) -> None:
        """Both statements go in one round trip. If the first fails, the server skips the second."""
        self._dialect.run(
            f"INSERT INTO {quoted_table(self._bookmarks)} VALUES ({sql.quote(self._name)}, {sql.quote(bookmark)}) "
            "ON CONFLICT (stream) DO UPDATE SET bookmark = excluded.bookmark; COMMIT"
        )
        self._has_source_labels = False


def _arrays(keys: pl.DataFrame) -> list[object]:
    """Return the values of the parameters that `_keys` names."""
    return [copy_text.unescape(cells).to_list() for cells in keys]


def _keys(match: Match) -> str:
    """Return the keys as a table `k`, with the text columns k0, k1 and so on, and each key's number from 1 in `n`."""
    numbers = range(len(match.columns))
    arrays = ", ".join(f"${number + 1}::text[]" for number in numbers)
    names = ", ".join(f"k{number}" for number in numbers)
    return f"unnest({arrays}) WITH ORDINALITY k ({names}, n)"


def _ours(match: Match) -> str:
    return ", ".join(f"t.{quote(column.name)}" for column in match.columns)


def _theirs(match: Match) -> str:
    return ", ".join(f"k.k{number}::{column.type}" for number, column in enumerate(match.columns))


def _is_matched(match: Match) -> str:
    return f"({_ours(match)}) IN (SELECT {_theirs(match)} FROM {_keys(match)})"
