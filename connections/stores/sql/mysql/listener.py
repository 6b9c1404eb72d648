"""Asks for the binary log as a replica does."""

import secrets
import time
from struct import pack

import polars as pl
import pymysql
from pymysql.constants import COMMAND, CR

from connections.catalogue import Catalogue, Column, Table
from connections.stores.cdc.changes import ChangeChunk, Listener
from connections.stores.reading import BATCH_BYTES
from connections.stores.sql.mysql.binlog import HEARTBEATS, BinlogDecoder, Position, position_lost
from connections.stores.sql.mysql.change_buffer import FollowedTables
from connections.stores.sql.mysql.session import MysqlSession

_DOING = "Reading the source's changes"
_MOST_CHANGES = 40_000
_BATCH_SECONDS = 0.4
_LONGEST_SILENCE = 120
_MILESTONE_BYTES = 2**20
_LARGEST_PACKET = 0xFFFFFF
_ERROR = 0xFF
_NO_SUCH_POSITION = 1236
_AS_REPLICA = """SET @mariadb_slave_capability = 4,
@master_binlog_checksum = @@global.binlog_checksum, @master_heartbeat_period = 50000000,
@source_binlog_checksum = @@global.binlog_checksum, @source_heartbeat_period = 50000000"""


class MysqlListener(Listener):
    """A heartbeat comes when the log has been read to its end. PyMySQL has no public way to send the request."""

    def __init__(
        self,
        session: MysqlSession,
        catalogue: Catalogue,
        followed: FollowedTables,
        since: Position,
        until: Position | None,
    ) -> None:
        self._session = session
        self.catalogue = catalogue
        self._references = followed.references
        self._decoder = BinlogDecoder(followed, since, until)
        self._milestone = since
        with session.explaining(_DOING):
            self._code_pages = session.code_pages()
            session.run(_AS_REPLICA)
            replica = 2**31 + secrets.randbelow(2**31)  # the server drops any other that has this id
            request = pack("<IHI", since.offset, 0, replica) + since.file.encode()
            session.driver._execute_command(COMMAND.COM_BINLOG_DUMP, request)
            session.driver._sock.settimeout(_LONGEST_SILENCE)
        self._read = session.driver._rfile.read

    def _event(self) -> bytes:
        packet = b""
        size = _LARGEST_PACKET
        try:
            while size == _LARGEST_PACKET:
                head = self._read(4)
                size = int.from_bytes(head, "little") & _LARGEST_PACKET
                part = self._read(size)
                packet += part
                if len(head) < 4 or len(part) < size:
                    raise ConnectionError
        except OSError:
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, "") from None
        if packet[0] == 0:
            return packet[1:]
        code = int.from_bytes(packet[1:3], "little") if packet[0] == _ERROR else CR.CR_SERVER_LOST
        if code == _NO_SUCH_POSITION:
            raise position_lost(self._decoder.position)
        raise pymysql.OperationalError(code, "")

    def take(self) -> ChangeChunk:
        decoder = self._decoder
        buffer = self._decoder.buffer
        began = time.monotonic()
        with self._session.explaining(_DOING):
            while not decoder.is_done:
                # Past the first limit it waits for a commit. Only a transaction that is itself large is cut.
                fullness = max(
                    buffer.count / _MOST_CHANGES, buffer.size / BATCH_BYTES, (time.monotonic() - began) / _BATCH_SECONDS
                )
                if fullness >= (2 if decoder.is_inside else 1):
                    break
                event = self._event()
                if event[4] not in HEARTBEATS:
                    decoder.read(event)
                elif buffer.count:
                    break
        has_definitions = decoder.has_definitions
        position = decoder.position
        last = self._milestone
        self.last, cascades = buffer.drain()
        decoder.has_definitions = False
        is_far = position.file != last.file or position.offset > last.offset + _MILESTONE_BYTES
        is_milestone = is_far and not decoder.is_inside
        if is_milestone:
            self._milestone = position
        spelt = None if decoder.is_inside else str(position)
        return ChangeChunk(
            self.last, spelt, decoder.happened_at, has_definitions, is_milestone, cascades, self._references
        )

    def acknowledge(self, position: str) -> None:
        """The source keeps its log by its own expiry."""

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return self._session.decode(cells, column)

    def code_page(self, table: Table, column: Column) -> str:
        return self._code_pages.get((table.name, column.name), "")

    def interrupt(self) -> None:
        """`take` never waits for long."""
