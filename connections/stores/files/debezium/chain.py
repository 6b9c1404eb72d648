"""maskgov's own trail: numbered files, each ending in a signed line that names the file before it."""

import hashlib
import json
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from connections.catalogue import Table
from connections.stores.access import AccessPolicy
from connections.stores.cdc.changes import Bookmark
from connections.stores.files.places.base import FilePlace, Stream, explaining
from governance.errors import Refusal

FILES_IN_FOLDER = 1000
HEAD = "maskgov-head.txt"
"""This file holds the number of a recent file, from which the search for the last one starts."""
_LONGEST_SEAL = 2**26


class Description(BaseModel, frozen=True):
    plan: str
    """The digest of the plan that masked the rows."""
    has_schemas: bool
    tables: tuple[Table, ...]
    keys: dict[str, tuple[str, ...]] = {}
    """By table, the columns by which changes find their row, if those are not the primary key."""
    filled: dict[str, int]
    """The file in which each table was last written whole."""


class Seal(BaseModel, frozen=True):
    kind: Literal["masked trail, format 1"]
    """This field tells a seal from the other documents that the same key signs."""
    trail: str
    number: int
    previous: str
    size: int
    digest: str
    """The SHA-256 of the `size` bytes before the seal."""
    described_in: int
    description: Description | None = None
    stream: str = ""
    bookmark: Bookmark | None = None
    may_repeat: bool = False
    public_key: str = ""
    signature: str = ""


def name_of(number: int) -> str:
    return f"maskgov-{number // FILES_IN_FOLDER:09}/{number:012}.jsonl"


def broken(number: int, what: str) -> Refusal:
    return Refusal(f"{name_of(number)} in the trail {what}. Put back the file that maskgov wrote, and go on.")


class TrailChain:
    def __init__(self, place: FilePlace, access: AccessPolicy) -> None:
        self.place = place
        self.access = access

    def has(self, number: int) -> bool:
        with explaining(f"Looking in {self.place}"):
            return bool(self.place.find(name_of(number)))

    def noted(self) -> int:
        with explaining(f"Reading {HEAD}"):
            if not self.place.find(HEAD):
                return 0
            with self.place.open(HEAD) as file:
                text = file.read(20).strip()
                return int(text) if text.isdigit() else 0

    def head(self) -> Seal | None:
        """Return the last file's seal. The search lists no folder, and asks for only a few names."""
        last = self.noted()
        step = 1
        while step:
            if self.has(last + step):
                last += step
                step *= 2
            else:
                step //= 2
        return self.seal(last) if last else None

    def seal(self, number: int) -> Seal:
        if not self.has(number):
            raise broken(number, "is missing")
        with explaining(f"Reading {name_of(number)}"), self.place.open(name_of(number)) as file:
            start, line = _last_line(file)
        try:
            document = json.loads(line)["maskgov"]
            seal = Seal.model_validate(document)
            is_genuine = self.access.is_genuine(document)
        except (ValueError, LookupError, TypeError, RecursionError):
            raise broken(number, "is not signed") from None
        if not is_genuine or seal.size != start:
            raise broken(number, "has been altered")
        if seal.public_key not in self.access.trusted_keys:
            raise Refusal(
                f"{name_of(number)} is signed with the key {seal.public_key}, which is not trusted. If that is the "
                "key of the installation that writes this trail, have the operator add it to MASKGOV_TRAIL_KEYS."
            )
        if seal.number != number:
            raise broken(number, f"is out of order: it was written as number {seal.number}")
        return seal

    def description(self, seal: Seal) -> Description:
        holder = seal if seal.description else self.seal(seal.described_in)
        if not holder.description or (holder.trail, holder.public_key) != (seal.trail, seal.public_key):
            raise broken(holder.number, "belongs to another trail")
        return holder.description

    def lines(self, seal: Seal) -> Iterator[bytes]:
        """Return a file's lines. Its digest is checked before the first and after the last, in case it changes."""
        name = name_of(seal.number)
        with explaining(f"Reading {name}"), self.place.open(name) as file:
            for is_checked in (False, True):
                digest = hashlib.sha256()
                left = seal.size
                file.seek(0)
                while part := file.readline(left) if is_checked else file.read(min(left, 2**20)):
                    digest.update(part)
                    left -= len(part)
                    if is_checked:
                        yield part
                if digest.hexdigest() != seal.digest:
                    raise broken(seal.number, "has been altered")


def _last_line(file: Stream) -> tuple[int, bytes]:
    size = file.seek(0, 2)
    length = 2**12
    while True:
        start = file.seek(max(size - length, 0))
        tail = file.read(length)
        if (cut := tail.rfind(b"\n", 0, -1) + 1) or not start or length >= _LONGEST_SEAL:
            return start + cut, tail[cut:]
        length *= 4
