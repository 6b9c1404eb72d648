"""Reads the files and parameters that a command names, and writes its lines."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from governance.documents import LARGEST_DOCUMENT, read_document
from governance.errors import Refusal
from runs.scheduling.informatica import typed_value


def say(line: str) -> None:
    print(line, flush=True)


def read_file(path: Path) -> bytes:
    """Read a file, up to one byte more than any reader accepts, so that each can refuse a larger one."""
    try:
        with path.open("rb") as opened:
            return opened.read(LARGEST_DOCUMENT + 1)
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from None


def parameter_values(options: list[str], kinds: Mapping[str, str]) -> dict[str, Any]:
    """Return the value that each --param gives."""
    values = {}
    for given in options:
        found = re.fullmatch(r"(?s)\$*([^=]+)=(.*)", given)
        if not found:
            raise Refusal("Write each --param as NAME=VALUE.")
        is_file = found[2].startswith("@")
        values[found[1]] = (
            read_document(read_file(Path(found[2][1:]))) if is_file else typed_value(found[2], kinds.get(found[1], ""))
        )
    return values
