"""Streams a replication slot's changes."""

import select
import time
from collections.abc import Mapping
from struct import pack

import polars as pl
from psycopg import errors, pq

from connections.catalogue import Catalogue, Column, Table
from connections.stores.cdc.changes import ChangeChunk, Listener
from connections.stores.reading import BATCH_BYTES
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.catalogue.encodings import code_page_of
from connections.stores.sql.postgres.errors import describe, explaining
from connections.stores.sql.postgres.replication.pgoutput import (
    ExpectedRelation,
    PgoutputDecoder,
    format_lsn,
    parse_lsn,
)
from connections.stores.sql.postgres.server import PostgresSession

_DOING = "Reading the source's changes"
_MOST_CHANGES = 40_000
_BATCH_SECONDS = 0.25
_IDLE_SECONDS = 0.02
_LONGEST_SILENCE = 120
_KEEPALIVE = ord("k")


class PostgresListener(Listener):
    """psycopg has no cursor for this protocol, so it uses libpq's own calls."""

    def __init__(
        self,
        session: PostgresSession,
        catalogue: Catalogue,
        relations: Mapping[int, ExpectedRelation | None],
        padded: set[Column],
    ) -> None:
        self._session = session
        self.catalogue = catalogue
        self._relations = relations
        self._padded = padded
        self._code_page = code_page_of(session)

    def start(self, slot: str, publication: str, since: str, until: str | None) -> None:
        self._decoder = PgoutputDecoder(self._relations, parse_lsn(since), parse_lsn(until) if until else None)
        self._acknowledged = parse_lsn(since)
        self._heard_at = time.monotonic()
        names = '"' + publication.replace('"', '""').replace("'", "''") + '"'
        options = f"proto_version '1', publication_names '{names}'"
        self._session.pgconn.send_query(f"START_REPLICATION SLOT {slot} LOGICAL {since} ({options})".encode())
        self._check_result(pq.ExecStatus.COPY_BOTH)

    def _check_result(self, wanted: int | None = None) -> None:
        connection = self._session.pgconn
        while connection.is_busy():
            self._wait(_BATCH_SECONDS)
        if not (result := connection.get_result()) or result.status == pq.ExecStatus.COMMAND_OK:
            raise describe(None, _DOING)
        if result.status != wanted:
            raise describe(errors.error_from_result(result).sqlstate, _DOING)

    def _wait(self, seconds: float) -> bool:
        waiting = select.poll()
        waiting.register(self._session.pgconn.socket, select.POLLIN)
        if has_news := bool(waiting.poll(1000 * seconds)):
            self._session.pgconn.consume_input()
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > _LONGEST_SILENCE:
            raise describe(None, _DOING)
        return has_news

    def take(self) -> ChangeChunk:
        decoder = self._decoder
        deadline = time.monotonic() + _BATCH_SECONDS
        size = 0
        with explaining(_DOING):
            self._report()
            receive = self._session.pgconn.get_copy_data
            self._heard_at = max(self._heard_at, deadline - 60)
            while not decoder.is_done:
                # Past the first limit it waits for a commit. Only a transaction that is itself large is cut.
                fullness = max(decoder.count / _MOST_CHANGES, size / BATCH_BYTES)
                if fullness >= (2 if decoder.is_inside else 1):
                    break
                length, data = receive(1)
                if length > 0 and data[0] == _KEEPALIVE:
                    decoder.advance(int.from_bytes(data[1:9]))
                elif length > 0:
                    decoder.read(bytes(data[25:]))
                    size += length
                elif length < 0:
                    self._check_result()
                elif (time.monotonic() > deadline and (not decoder.is_inside or not self._wait(_BATCH_SECONDS))) or (
                    not self._wait(_IDLE_SECONDS) and decoder.count and not decoder.is_inside
                ):
                    break
        has_definitions = decoder.has_definitions
        self.last = decoder.drain()
        position = None if decoder.is_inside else format_lsn(decoder.position)
        return ChangeChunk(self.last, position, decoder.happened_at, has_definitions)

    def acknowledge(self, position: str) -> None:
        self._acknowledged = parse_lsn(position)
        with explaining(_DOING):
            self._report(asks=False)

    def _report(self, *, asks: bool = True) -> None:
        """Send the acknowledged position. The answer says how far the log has come, which moves an idle slot on."""
        connection = self._session.pgconn
        connection.put_copy_data(pack("!cQQQq?", b"r", *[self._acknowledged] * 3, 0, asks))
        connection.flush()

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return copy_text.decode(cells, column, is_padded=column in self._padded)

    def code_page(self, table: Table, column: Column) -> str:
        return self._code_page

    def interrupt(self) -> None:
        """`take` never waits for long."""
