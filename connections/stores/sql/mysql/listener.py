"""Asks for the binary log as a replica does."""

import secrets
import time
from struct import pack

import polars as pl
import pymysql
from pymysql.constants import COMMAND, CR

from connections.catalogue import Catalogue, Column, Table
from connections.stores.cdc.changes import Chunk, Listener
from connections.stores.reading import BATCH_BYTES
from connections.stores.sql.mysql.binlog import HEARTBEATS, Decoder, Position, lost
from connections.stores.sql.mysql.gathering import Followed
from connections.stores.sql.mysql.session import MysqlSession

_DOING = "Reading the source's changes"
_MOST_CHANGES, _MOMENT, _LONGEST_SILENCE, _MILESTONE_BYTES = 40_000, 0.4, 120, 2**20
_LARGEST_PACKET, _ERROR, _NO_SUCH_POSITION = 0xFFFFFF, 0xFF, 1236
_AS_REPLICA = """SET @mariadb_slave_capability = 4,
@master_binlog_checksum = @@global.binlog_checksum, @master_heartbeat_period = 50000000,
@source_binlog_checksum = @@global.binlog_checksum, @source_heartbeat_period = 50000000"""


class MysqlListener(Listener):
    """A heartbeat comes when the log has been read to its end. PyMySQL has no public way to send the request."""

    def __init__(
        self, session: MysqlSession, catalogue: Catalogue, followed: Followed, since: Position, until: Position | None
    ) -> None:
        self._session, self.catalogue, self._references = session, catalogue, followed.references
        self._decoder, self._milestone = Decoder(followed, since, until), since
        with session.explaining(_DOING):
            self._code_pages = session.code_pages()
            session.run(_AS_REPLICA)
            replica = 2**31 + secrets.randbelow(2**31)  # the server drops any other that has this id
            request = pack("<IHI", since.offset, 0, replica) + since.file.encode()
            session.driver._execute_command(COMMAND.COM_BINLOG_DUMP, request)
            session.driver._sock.settimeout(_LONGEST_SILENCE)
        self._read = session.driver._rfile.read

    def _event(self) -> bytes:
        packet, size = b"", _LARGEST_PACKET
        try:
            while size == _LARGEST_PACKET:
                size = int.from_bytes(head := self._read(4), "little") & _LARGEST_PACKET
                packet += (part := self._read(size))
                if len(head) < 4 or len(part) < size:
                    raise ConnectionError
        except OSError:
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, "") from None
        if packet[0] == 0:
            return packet[1:]
        code = int.from_bytes(packet[1:3], "little") if packet[0] == _ERROR else CR.CR_SERVER_LOST
        if code == _NO_SUCH_POSITION:
            raise lost(self._decoder.position)
        raise pymysql.OperationalError(code, "")

    def take(self) -> Chunk:
        decoder, gathering, began = self._decoder, self._decoder.gathering, time.monotonic()
        with self._session.explaining(_DOING):
            while not decoder.is_done:
                # Past the first limit it waits for a commit. Only a transaction that is itself large is cut.
                fullness = max(
                    gathering.count / _MOST_CHANGES, gathering.size / BATCH_BYTES, (time.monotonic() - began) / _MOMENT
                )
                if fullness >= (2 if decoder.is_inside else 1):
                    break
                if (event := self._event())[4] not in HEARTBEATS:
                    decoder.read(event)
                elif gathering.count:
                    break
        has_definitions, position, last = decoder.has_definitions, decoder.position, self._milestone
        (self.last, cascades), decoder.has_definitions = gathering.hand_over(), False
        is_far = position.file != last.file or position.offset > last.offset + _MILESTONE_BYTES
        if is_milestone := is_far and not decoder.is_inside:
            self._milestone = position
        spelt = None if decoder.is_inside else str(position)
        return Chunk(self.last, spelt, decoder.happened_at, has_definitions, is_milestone, cascades, self._references)

    def acknowledge(self, position: str) -> None:
        """The source keeps its log by its own expiry."""

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return self._session.decode(cells, column)

    def code_page(self, table: Table, column: Column) -> str:
        return self._code_pages.get((table.name, column.name), "")

    def interrupt(self) -> None:
        """`take` never waits for long."""
