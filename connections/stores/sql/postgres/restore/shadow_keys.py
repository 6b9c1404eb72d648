"""Builds the shadow tables' indexes while others still load, and then their foreign keys."""

import math
import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from ipaddress import ip_address

from psycopg import sql

from connections.stores.sql.definitions import words_of
from connections.stores.sql.postgres.catalogue.schema_dump import DumpEntry
from connections.stores.sql.postgres.errors import describe, explaining
from connections.stores.sql.postgres.reader import PIECE_BYTES
from connections.stores.sql.postgres.restore.shadow_loader import ShadowLoader
from connections.stores.sql.postgres.restore.shadow_schema import ShadowSchema
from connections.stores.sql.postgres.restore.steps import analyze
from connections.stores.sql.postgres.server import value_of

_CORES = min(os.cpu_count() or 1, 4)
_SORTED = (" USING btree ", " PRIMARY KEY ", " UNIQUE (")
_MERGE_BUFFER = 2**18  # what PostgreSQL sets aside for each sorted run
_LOWER = "SELECT set_config(name, least(setting::bigint, {})::text, true) FROM pg_settings WHERE name = '{}';"
_COLUMNS = """
SELECT attname AS name, EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND attnum = ANY (indkey)) AS is_indexed
FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


def sort_kilobytes(table_bytes: int) -> int:
    """Return the least memory that sorts a table with one merge. Short runs fit the processor's cache."""
    return max(math.isqrt(2 * table_bytes * _MERGE_BUFFER) // 1024, 1024)


class KeyBuilder:
    def __init__(
        self,
        shadow: ShadowLoader,
        shadow_schema: ShadowSchema,
        sizes: dict[str, int],
        is_interrupted: threading.Event,
        stack: ExitStack,
    ) -> None:
        self._shadow = shadow
        self._shadow_schema = shadow_schema
        self._sizes = sizes
        self._is_interrupted = is_interrupted
        self._threads = ThreadPoolExecutor(_CORES, thread_name_prefix="index")
        self._loading = set(sizes)
        self._waiting = list[str]()
        self._indexed = set[str]()
        self._jobs = list[Future[None]]()
        self._is_visible = dict[str, bool]()
        self._table_locks = {table: threading.Lock() for table in sizes}
        with explaining("Preparing the target"), shadow.sessions.one() as session:
            is_here = ip_address(session.info.hostaddr or "::1").is_loopback
        self._shares_few_cores = is_here and os.cpu_count() == _CORES
        stack.callback(self._stop)

    def start(self, table: str) -> None:
        self._loading.remove(table)
        self._waiting.append(table)
        # Where the load fills every core, the last two tables are best indexed side by side, or one would idle.
        if len(self._loading) != 1 or not self._shares_few_cores:
            self._jobs += [self._threads.submit(self._index, waiting) for waiting in self._waiting]
            self._waiting.clear()

    def finish(self) -> None:
        for table in list(self._loading):
            self.start(table)
        self._wait()
        large = [table for table, size in self._sizes.items() if size > PIECE_BYTES]
        self._jobs += [self._threads.submit(self._vacuum, table) for table in large if not self._is_visible.get(table)]
        self._wait()
        references = self._shadow_schema.references
        self._refer([(entry, tables) for entry, tables in references if entry.kind != "FK CONSTRAINT"])
        # Neighbours in the dump often share a table, so each thread takes a stretch of them.
        keys = [(entry, tables) for entry, tables in references if entry.kind == "FK CONSTRAINT"]
        stretch = len(keys) // _CORES + 1
        self._jobs += [
            self._threads.submit(self._refer, keys[at : at + stretch]) for at in range(0, len(keys), stretch)
        ]
        self._wait()

    def _wait(self) -> None:
        for job in self._jobs:
            job.result()

    def _index(self, table: str) -> None:
        size = self._sizes[table]
        for entry in self._shadow_schema.indexes.get(table, []):
            settings = ""
            if size > PIECE_BYTES and any(kind in entry.sql for kind in _SORTED):
                settings = _LOWER.format(sort_kilobytes(size), "maintenance_work_mem")
                is_crowded = self._shares_few_cores and len(self._sizes) - len(self._indexed) >= _CORES
                if self._loading or is_crowded:  # helpers would only take their time from other work
                    settings += _LOWER.format(0, "max_parallel_maintenance_workers")
            self._build(entry, settings)
        self._indexed.add(table)
        if size <= PIECE_BYTES:
            with explaining("Gathering statistics"), self._shadow.sessions.one() as session:
                analyze(session, [self._shadow.table(table)])
        elif self._shares_few_cores and not self._loading:
            self._vacuum(table)

    def _refer(self, references: list[tuple[DumpEntry, set[str]]]) -> None:
        for entry, tables in references:
            with ExitStack() as held:
                for table in sorted(tables):  # the server would lock the child first, and two threads could deadlock
                    held.enter_context(self._table_locks[table])
                # Between two large tables, the planner's hash join takes six times as long as merging their indexes.
                is_large = all(map(self._is_visible.get, tables))
                self._build(entry, "SET LOCAL enable_hashjoin = off;" if is_large else "")

    def _build(self, entry: DumpEntry, settings: str) -> None:
        with explaining(f"Creating {entry}"), self._shadow.sessions.one() as session:
            if self._is_interrupted.is_set():
                raise describe(None, f"Creating {entry}")
            session.execute((settings + self._shadow_schema.respell(entry.sql)).encode())

    def _vacuum(self, table: str) -> None:
        """Vacuum a table once no load is open, and note whether its indexes can now be read without it."""
        name = self._shadow.table(table)
        references = (entry.sql for entry, tables in self._shadow_schema.references if table in tables)
        in_references = words_of(" ".join(references))
        with explaining("Gathering statistics"), self._shadow.sessions.one() as session:
            columns = session.execute(_COLUMNS, [name.as_string()]).fetchall()
            # The keys' check needs only these. Autovacuum soon analyses the others, and the copy does not wait for it.
            first = [
                sql.Identifier(column.name)
                for column in columns
                if column.is_indexed or column.name.lower() in in_references or column is columns[0]
            ]
            listed = sql.SQL("({})").format(sql.SQL(", ").join(first)) if first else sql.SQL("")
            session.execute(sql.SQL("VACUUM (ANALYZE, INDEX_CLEANUP off, TRUNCATE off) {} {}").format(name, listed))
            query = "SELECT relallvisible > 0.8 * relpages AND relkind = 'r' FROM pg_class WHERE oid = %s::regclass"
            self._is_visible[table] = value_of(session, query, [name.as_string()])

    def _stop(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._is_interrupted.set()
        while not all(job.done() for job in self._jobs):
            self._shadow.sessions.interrupt()
            time.sleep(0.05)
