"""Reads the files that a command names, and writes its lines."""

from pathlib import Path

from governance.documents import LARGEST_DOCUMENT
from governance.errors import Refusal


def say(line: str) -> None:
    print(line, flush=True)


def read_file(path: Path) -> bytes:
    """Read a file, up to one byte more than any reader accepts, so that each can refuse a larger one."""
    try:
        with path.open("rb") as opened:
            return opened.read(LARGEST_DOCUMENT + 1)
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from None
