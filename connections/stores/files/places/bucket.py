"""A prefix of a bucket. Objects are written under hidden names, and the service copies each into place whole."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, cast

from connections.stores.files.places.base import (
    MOST_FILES,
    STAGING,
    FileEntry,
    FilePlace,
    Staging,
    Stream,
    is_visible,
    too_many_files,
)
from connections.stores.files.places.lease import Lease
from connections.stores.files.places.objects import Objects
from connections.stores.writing import Receipt

_JOURNAL = f"{STAGING}/journal.json"


class Bucket(FilePlace):
    def __init__(self, objects: Objects, exists: Callable[[], bool], make: Callable[[], None]) -> None:
        self._objects = objects
        self._exists = exists
        self._make = make
        self._lease: Lease | None = None

    def __str__(self) -> str:
        return str(self._objects)

    def exists(self) -> bool:
        return self._exists()

    def files(self, under: str = "", most: int | None = None) -> dict[str, FileEntry]:
        found = {name: entry for name, entry in self._objects.listed(under).items() if is_visible(name)}
        if len(found) > (most or MOST_FILES):
            raise too_many_files(self, most)
        return found

    def find(self, name: str) -> FileEntry | None:
        return self._objects.find(name)

    def open(self, name: str) -> Stream:
        return self._objects.open(name)

    @contextmanager
    def create(self, name: str, *, staged: bool = False) -> Iterator[Stream]:
        draft = (f"{STAGING}/" if staged else ".maskgov-") + secrets.token_hex(8)
        try:
            with self._objects.upload(draft) as stream:
                yield stream
            self._check_lease()
            self._objects.copy(draft, name)
        finally:
            self._objects.delete(draft)

    def delete(self, name: str) -> None:
        self._objects.delete(name)

    def _check_lease(self) -> None:
        if self._lease:
            self._lease.check()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold a lease. A bucket that is made here is never removed: someone else may have begun to use it."""
        if not self.exists():
            self._make()
        with Lease(self._objects) as self._lease:
            try:
                yield
            finally:
                self._lease = None

    def staging(self) -> Staging:
        return BucketStaging(self._objects, self._check_lease)

    def is_published(self, receipt: Receipt) -> bool:
        return all(self._holds(name, *mark) for name, mark in receipt["files"].items())

    def open_published(self, receipt: Receipt, name: str) -> Stream | None:
        mark = receipt.get("files", {}).get(name)
        return self.open(name) if mark and self._holds(name, *mark) else None

    def _holds(self, name: str, size: int, digest: str) -> bool:
        """Compare an object by its content, because its stamp is not known before it is published."""
        if not (entry := self.find(name)) or entry.size != size:
            return False
        with self.open(name) as file:
            return hashlib.file_digest(cast(Any, file), "sha256").hexdigest() == digest


class BucketStaging(Staging):
    def __init__(self, objects: Objects, check_lease: Callable[[], None]) -> None:
        self._objects = objects
        self._check_lease = check_lease
        self._drafts: dict[str, str] = {}

    def create(self, name: str) -> AbstractContextManager[Stream]:
        # No number is used twice, so a writer that has lost its lease cannot spoil the next one's files.
        self._drafts[name] = f"{STAGING}/{secrets.token_hex(8)}"
        return self._objects.upload(self._drafts[name])

    def open(self, name: str) -> Stream:
        return self._objects.open(self._drafts[name])

    def receipt(self) -> Receipt:
        marks = {}
        for name in self._drafts:
            with self.open(name) as file:
                digest = hashlib.file_digest(cast(Any, file), "sha256").hexdigest()
                marks[name] = [file.tell(), digest]
        return {"files": marks}

    def publish(self) -> None:
        journal = {}
        for name, draft in self._drafts.items():
            if old := self._objects.find(name):
                self._objects.copy(name, f"{draft}.old")
            journal[name] = old and [old.stamp, f"{draft}.old"]
        self._check_lease()
        self._objects.put(_JOURNAL, json.dumps(journal).encode())
        for name, draft in self._drafts.items():
            self._check_lease()
            self._objects.copy(draft, name)
        self._check_lease()
        self._objects.delete(_JOURNAL)  # from here on, the copy is published

    def is_clear(self) -> bool:
        return not self._objects.listed(STAGING)

    def clear(self) -> None:
        left = self._objects.listed(STAGING)
        if left.pop(_JOURNAL, None):
            with self._objects.open(_JOURNAL) as file:
                journal = json.load(file)
            for name, old in journal.items():  # each step can be repeated, in case the undoing is itself cut short
                self._check_lease()
                if not old:
                    self._objects.delete(name)
                elif not (now := self._objects.find(name)) or now.stamp != old[0]:
                    self._objects.copy(old[1], name)
            self._objects.delete(_JOURNAL)
        for name in left:
            self._check_lease()
            self._objects.delete(name)
