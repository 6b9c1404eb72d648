"""Reads a dump as a stream, and finds where its lines of SQL end."""

import gzip
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from governance.errors import Refusal
from maskgov.client.pull.download import progress_bar
from maskgov.client.pull.offers import DumpFile

CHUNK_BYTES = 2**18
_CLOSERS = {b"--": b"\n", b"/*": b"*/", b"[": b"]"}


def unreadable() -> Refusal:
    return Refusal("This maskgov cannot read the dump. Install the server's version, or save the dump with --out FILE.")


@contextmanager
def open_dump(path: Path, dump: DumpFile) -> Iterator[BinaryIO]:
    """Yield the uncompressed dump, and show how much of it has been read."""
    with progress_bar("Restoring", dump.size) as bar:

        class Counted(io.FileIO):
            def readinto(self, buffer: Any) -> int | None:
                bar.update(self.tell() - bar.n)
                return super().readinto(buffer)

        with io.BufferedReader(Counted(path), CHUNK_BYTES) as file:
            yield io.BufferedReader(gzip.GzipFile(fileobj=file), CHUNK_BYTES) if dump.format == "sql.gz" else file


def logical_lines(script: Iterator[bytes], openers: re.Pattern[bytes]) -> Iterator[bytes]:
    """Yield the script's lines, but join those that a quotation or a comment spans. Nothing is read ahead."""
    for line in script:
        spanned = []
        position = 0
        while opener := openers.search(line, position):
            closer = _CLOSERS.get(opener[0], opener[0])
            position = opener.end()
            while (end := line.find(closer, position)) < 0:
                spanned.append(line)
                line = next(script, b"")
                position = 0
                if not line:
                    raise unreadable()
            position = end + len(closer)
        yield b"".join([*spanned, line])
