"""Builds the shadow tables' indexes while others still load, and then their foreign keys."""

import math
import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import compress

from psycopg import sql

from connections.stores.postgres.errors import describe, explaining
from connections.stores.postgres.reader import PIECE_BYTES
from connections.stores.postgres.schema import Entry
from connections.stores.postgres.server import value_of
from connections.stores.postgres.shadow_loader import ShadowLoader
from connections.stores.postgres.shadow_schema import Blueprint
from connections.stores.postgres.writer import analyze

_MERGE_BUFFER = 2**18  # what PostgreSQL sets aside for each sorted run
_LOWER = "SELECT set_config(name, least(setting::bigint, {})::text, true) FROM pg_settings WHERE name = '{}';"


def sort_kilobytes(table_bytes: int) -> int:
    """The least memory that sorts a table with one merge. Short runs fit the processor's cache, which is faster."""
    return max(math.isqrt(2 * table_bytes * _MERGE_BUFFER) // 1024, 1024)


class KeyBuilder:
    def __init__(
        self,
        shadow: ShadowLoader,
        blueprint: Blueprint,
        sizes: dict[str, int],
        is_interrupted: threading.Event,
        stack: ExitStack,
    ) -> None:
        self._shadow, self._blueprint, self._sizes, self._is_interrupted = shadow, blueprint, sizes, is_interrupted
        self._threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 4), thread_name_prefix="index")
        self._indexing, self._vacuuming = dict[str, Future[None]](), list[Future[bool]]()
        self._all_loaded = threading.Event()
        stack.callback(self._stop)

    def start(self, table: str) -> None:
        if table not in self._indexing:
            if len(self._indexing) + 1 == len(self._sizes):
                self._all_loaded.set()
            self._indexing[table] = self._threads.submit(self._index, table)

    def finish(self) -> None:
        for table in self._sizes:
            self.start(table)
        for future in self._indexing.values():
            future.result()
        large = [table for table, size in self._sizes.items() if size > PIECE_BYTES]
        self._vacuuming += [self._threads.submit(self._vacuum, table) for table in large]
        visible = set(compress(large, [future.result() for future in self._vacuuming]))
        for entry, tables in self._blueprint.references:
            # Between two large tables, the planner's hash join takes six times as long as merging their indexes.
            self._build(entry, "SET LOCAL enable_hashjoin = off;" if tables <= visible else "")

    def _index(self, table: str) -> None:
        size = self._sizes[table]
        for entry in self._blueprint.indexes.get(table, []):
            settings = ""
            if size > PIECE_BYTES and any(
                kind in entry.sql for kind in (" USING btree ", " PRIMARY KEY ", " UNIQUE (")
            ):
                settings = _LOWER.format(sort_kilobytes(size), "maintenance_work_mem")
                if not self._all_loaded.is_set():  # helpers would only take their time from the load
                    settings += _LOWER.format(0, "max_parallel_maintenance_workers")
            self._build(entry, settings)
        if size <= PIECE_BYTES:
            with explaining("Gathering statistics"), self._shadow.sessions.one() as session:
                analyze(session, [self._shadow.table(table)])

    def _build(self, entry: Entry, settings: str) -> None:
        with explaining(f"Creating {entry}"), self._shadow.sessions.one() as session:
            if self._is_interrupted.is_set():
                raise describe(None, f"Creating {entry}")
            session.execute((settings + self._blueprint.respell(entry.sql)).encode())

    def _vacuum(self, table: str) -> bool:
        """Once no load is open. Return whether its indexes can now be read without it."""
        name = self._shadow.table(table)
        with explaining("Gathering statistics"), self._shadow.sessions.one() as session:
            session.execute(sql.SQL("VACUUM (ANALYZE, INDEX_CLEANUP off, TRUNCATE off) {}").format(name))
            query = "SELECT relallvisible > 0.8 * relpages AND relkind = 'r' FROM pg_class WHERE oid = %s::regclass"
            return bool(value_of(session, query, [name.as_string()]))

    def _stop(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._is_interrupted.set()
        while not all(f.done() for f in self._indexing.values()) or not all(f.done() for f in self._vacuuming):
            self._shadow.sessions.interrupt()
            time.sleep(0.05)
