"""Another tool's files, as one run of lines."""

import gzip
import json
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from connections.stores.files.debezium.envelope import Envelope, Envelopes, NoJson, Unreadable
from connections.stores.files.debezium.events import START
from connections.stores.files.places.base import FileEntry, FilePlace, explaining
from governance.errors import Refusal

MOST_FILES = 200_000
LONGEST_LINE = 2**26
_UNFINISHED = re.compile(rb"[\xef\xbb\xbf \t]*(?:[{n][^\r]*)?\r?")


class LinePosition(NamedTuple):
    """The position just after one line of a trail's files."""

    file: str = ""
    line: int = 0
    offset: int = 0
    files_before: int = 0

    @classmethod
    def of(cls, position: str) -> Self:
        return cls() if position == START else cls(*json.loads(position))

    @property
    def position(self) -> str:
        return json.dumps(self) if self.file else START


def order_of(name: str) -> tuple[list[str | int], str]:
    """Return the key by which files are sorted, in which 9 comes before 10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))], name


@contextmanager
def about(spot: LinePosition) -> Iterator[None]:
    try:
        yield
    except Unreadable as fault:
        raise refusal_at(spot, fault) from None


def refusal_at(spot: LinePosition, fault: Unreadable) -> Refusal:
    return Refusal(f"Line {spot.line:,} of {spot.file} {fault}.")


class FileSequence:
    def __init__(self, place: FilePlace) -> None:
        self.place = place
        with explaining(f"Listing {place}"):
            found = place.files(most=MOST_FILES)
        names = [name for name in found if re.search(r"(?i)\.(jsonl?|ndjson)(\.gz)?$", name)]
        self.files: dict[str, FileEntry] = {name: found[name] for name in sorted(names, key=order_of)}
        self.others = sorted(found.keys() - self.files.keys())
        self.is_cut = False
        """Whether the last file was found to end inside a line."""

    def count_before(self, name: str) -> int:
        limit = order_of(name)
        return sum(order_of(other) < limit for other in self.files)

    def after(self, spot: LinePosition) -> Generator[tuple[Envelope | str | None, LinePosition], None, None]:
        names = list(self.files)
        if spot.file and spot.file not in self.files:
            raise Refusal(f"{spot.file}, which the stream was reading, is no longer in the trail. Put it back.")
        if spot.file:
            yield from self.lines(spot)
        later = names[names.index(spot.file) + 1 :] if spot.file else names
        for count, name in enumerate(later, spot.files_before + bool(spot.file)):
            yield from self.lines(LinePosition(name, files_before=count))

    def lines(self, spot: LinePosition) -> Iterator[tuple[Envelope | str | None, LinePosition]]:
        """Read one file's lines from this position on. The trail's last file may still be being written."""
        name, number, offset, count = spot
        is_last = name == next(reversed(self.files))
        envelopes = Envelopes()
        with explaining(f"Reading {name}"), self.place.open(name) as stored:
            file = gzip.GzipFile(fileobj=stored) if name.lower().endswith(".gz") else stored
            try:
                file.seek(max(offset - 1, 0))
                if (ending := file.read(1) if offset else b"\n") not in (b"\n", b"}"):
                    raise Refusal(f"{name} has been cut or rewritten since the stream read it. Put it back as it was.")
                number -= ending == b"}"  # the rest of that line is still to come
                while line := file.readline(LONGEST_LINE):
                    number += 1
                    offset += len(line)
                    spot = LinePosition(name, number, offset, count)
                    is_open = is_last and not line.endswith(b"\n") and bool(_UNFINISHED.fullmatch(line))
                    try:
                        if len(line) == LONGEST_LINE:
                            raise Unreadable(f"is longer than {LONGEST_LINE // 2**20} MB. Leave its long values out")
                        if is_open and not line.endswith(b"}"):
                            raise NoJson
                        found = envelopes.read(line)
                    except Unreadable as fault:
                        if is_open and isinstance(fault, NoJson):
                            raise EOFError from None
                        raise refusal_at(spot, fault) from None
                    yield found, spot
                    if is_open:
                        return
            except EOFError:
                if not is_last:
                    raise
                self.is_cut = True
