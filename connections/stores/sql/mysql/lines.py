"""Reads a result from the wire, at a fifth of what PyMySQL's cursor costs for each row."""

from typing import Any

import pymysql
from pymysql.constants import CR
from pymysql.err import raise_mysql_exception

_LARGEST_PACKET = 0xFFFFFF
_NULL = 0xFB
_END = 0xFE
_ERROR = 0xFF
_LENGTH_BYTES = [1] * 0xFC + [3, 4, 9]


class _PacketCursor:
    """PyMySQL sends the query and reads the result's head. It has no public way to give the packets that follow."""

    def __init__(self, driver: Any) -> None:
        self._driver = driver
        self._is_open = False

    def execute(self, query: str) -> None:
        self._driver.query(query, unbuffered=True)
        self._driver._result.unbuffered_active = False
        self._is_open = True

    def _packets(self, wanted: int) -> list[bytes]:
        """Return the next rows, each as the server sent it."""
        packets: list[bytes] = []
        if not self._is_open:
            return packets
        read = self._driver._rfile.read
        self._is_open = False
        try:
            for _ in range(wanted):
                size = int.from_bytes(read(4), "little") & _LARGEST_PACKET
                packet = part = read(size)
                while size == len(part) == _LARGEST_PACKET:
                    size = int.from_bytes(read(4), "little") & _LARGEST_PACKET
                    part = read(size)
                    packet += part
                if len(part) < size or not packet:
                    raise ConnectionError
                first = packet[0]
                if first >= _END:
                    if first == _ERROR:
                        raise_mysql_exception(packet)
                    if len(packet) < 9:
                        return packets
                packets.append(packet)
        except OSError:
            raise pymysql.OperationalError(CR.CR_SERVER_LOST, "") from None
        self._is_open = True
        return packets

    def close(self) -> None:
        while self._packets(10_000):
            pass


class LineCursor(_PacketCursor):
    """This reads a result of one column."""

    def fetchmany(self, wanted: int) -> list[bytes | None]:
        return [None if packet[0] == _NULL else packet[_LENGTH_BYTES[packet[0]] :] for packet in self._packets(wanted)]


class CellCursor(_PacketCursor):
    """This reads a result of any number of columns, and leaves the cells as bytes."""

    def execute(self, query: str) -> None:
        super().execute(query)
        self.are_binary = [encoding is None for encoding, _ in self._driver._result.converters]

    def fetchmany(self, wanted: int) -> list[list[bytes | None]]:
        return [_cells_in(packet) for packet in self._packets(wanted)]


def _cells_in(packet: bytes) -> list[bytes | None]:
    cells: list[bytes | None] = []
    end = 0
    last = len(packet)
    while end < last:
        size = packet[end]
        start = end + 1
        if size == _NULL:
            cells.append(None)
            end = start
            continue
        if size > _NULL:
            start = end + _LENGTH_BYTES[size]
            size = int.from_bytes(packet[end + 1 : start], "little")
        end = start + size
        cells.append(packet[start:end])
    return cells
