"""The objects under one prefix of a bucket, through fsspec. Its errors become refusals, which quote nothing."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, cast

from fsspec.asyn import sync

from connections.stores.files.places.base import FileEntry, Stream, inside, too_many_files
from connections.stores.files.places.cloud_errors import translating
from governance.errors import Refusal, TransientRefusal

_READ_BYTES = 2**22
_WRITE_BYTES = 2**24
_LISTING_SECONDS = 120


class Objects:
    def __init__(self, files: Any, root: str, shown: str) -> None:
        self._files = files
        self._root = root
        self._shown = shown

    def __str__(self) -> str:
        return self._shown

    def _path(self, name: str) -> str:
        return f"{self._root}/{inside(name)}" if name else self._root

    def listed(self, under: str = "") -> dict[str, FileEntry]:
        found = {}
        path = self._path(under)
        with translating(f"Listing {self}"), suppress(FileNotFoundError):
            try:
                found = sync(self._files.loop, self._files._find, path, detail=True, timeout=_LISTING_SECONDS)
            except TimeoutError:
                raise too_many_files(self) from None
        return {
            key.removeprefix(f"{self._root}/"): _entry(facts)
            for key, facts in sorted(found.items())
            if key.startswith(f"{path}/") and facts["type"] == "file" and not key.endswith("/")
        }

    def find(self, name: str) -> FileEntry | None:
        with translating(f"Looking for {name}"), suppress(FileNotFoundError):
            facts = self._files.info(self._path(name))
            return _entry(facts) if facts["type"] == "file" else None
        return None

    def modified(self, name: str) -> datetime | None:
        with translating(f"Reading {self}"), suppress(FileNotFoundError):
            return cast(datetime, self._files.modified(self._path(name)))
        return None

    def read(self, name: str, start: int, end: int) -> bytes:
        with translating(f"Reading {name}"):
            content: bytes = self._files.cat_file(self._path(name), start=start, end=end)
        if len(content) != end - start:
            raise TransientRefusal(f"{name} changed while it was being read, or has a Content-Encoding. Run again.")
        return content

    def open(self, name: str) -> Stream:
        if not (entry := self.find(name)):
            raise Refusal(f"{name} is no longer in {self}. Run again when it is there.")
        return io.BufferedReader(_Download(self, name, entry.size), _READ_BYTES)

    def put(self, name: str, content: bytes) -> None:
        with translating(f"Writing to {self}"):
            self._files.pipe_file(self._path(name), content)

    @contextmanager
    def upload(self, name: str) -> Iterator[Stream]:
        """Open an object for writing. Its name must be hidden, since fsspec completes an upload after an error too."""
        with translating(f"Writing to {self}"):
            file = self._files.open(self._path(name), "wb", block_size=_WRITE_BYTES)
        try:
            yield cast(Stream, _Upload(file, f"Writing to {self}"))
        except BaseException:
            with suppress(Exception):
                file.close()
            raise
        with translating(f"Writing to {self}"):
            file.close()

    def copy(self, name: str, to: str) -> None:
        with translating(f"Writing to {self}"):
            self._files.cp_file(self._path(name), self._path(to))

    def delete(self, name: str) -> None:
        with translating(f"Deleting from {self}"), suppress(FileNotFoundError):
            self._files.rm_file(self._path(inside(name)))


def _entry(facts: dict[str, Any]) -> FileEntry:
    stamp = facts.get("generation") or facts.get("ETag") or facts.get("etag")
    return FileEntry(int(facts["size"]), str(stamp).strip('"'))


class _Download(io.RawIOBase):
    def __init__(self, objects: Objects, name: str, size: int) -> None:
        self._objects = objects
        self._name = name
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def _take(self, most: int) -> bytes:
        start = self._position
        end = min(self._position + most, self._size)
        self._position = max(start, end)
        return self._objects.read(self._name, start, end) if start < end else b""

    def readinto(self, buffer: Any) -> int:
        content = self._take(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._take(self._size)


class _Upload(io.RawIOBase):
    def __init__(self, file: Any, doing: str) -> None:
        self._file = file
        self._doing = doing

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return int(self._file.tell())

    def write(self, content: Any) -> int:
        with translating(self._doing):
            return int(self._file.write(content))
