"""Publishes several files as one, by renames that a journal can undo."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from connections.stores.base import Receipt


class Busy(Exception):
    """A live process holds the folder."""


class Staging:
    """A hidden folder inside the target, so that a rename never crosses file systems."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._root = folder, folder / ".maskgov-staging"
        self._journal = self._root / "journal.json"
        self._names: list[str] = []

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the folder. On the way in and out, undoes whatever was begun and not finished."""
        handle = os.open(self._folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy from None
            self._clear()
            try:
                yield
            finally:
                self._clear()
        finally:
            os.close(handle)

    def add(self, name: str) -> Path:
        """Where to write the file that is to be published under this name."""
        self._root.mkdir(mode=0o700, exist_ok=True)
        self._names.append(name)
        return self._new(len(self._names) - 1)

    def receipt(self) -> Receipt:
        stamps = {name: stamp_of(self._new(number).stat()) for number, name in enumerate(self._names)}
        return {"file": self._names[-1], "stamp": stamps[self._names[-1]], "files": stamps}

    def is_published(self, receipt: Receipt) -> bool:
        path = self._folder / receipt["file"]
        return bool(path.exists() and stamp_of(path.stat()) == receipt["stamp"])

    def publish(self) -> None:
        parents = sorted({parent for name in self._names for parent in Path(name).parents})
        made = [str(parent) for parent in parents if not (self._folder / parent).exists()]
        draft = self._root / "journal.draft"
        draft.write_text(json.dumps({"files": self._names, "folders": made}))
        _sync(draft, *map(self._new, range(len(self._names))))
        draft.rename(self._journal)
        _sync(self._root)
        for name in made:
            (self._folder / name).mkdir()
        for number, name in enumerate(self._names):
            if (path := self._folder / name).exists():
                shutil.copymode(path, self._new(number))
                path.rename(self._old(number))
            self._new(number).rename(path)
        _sync(*(self._folder / parent for parent in parents))
        self._journal.unlink()  # from here on, the copy is published
        _sync(self._root)

    def _clear(self) -> None:
        if self._journal.exists():
            journal = json.loads(self._journal.read_text())
            for number, name in enumerate(journal["files"]):
                # Each step can be repeated, in case the undoing is itself cut short.
                if not self._new(number).exists() and (self._folder / name).exists():
                    (self._folder / name).rename(self._new(number))
                if self._old(number).exists():
                    self._old(number).rename(self._folder / name)
            for name in reversed(journal["folders"]):
                with suppress(OSError):
                    (self._folder / name).rmdir()
            self._journal.unlink()
        if self._root.exists():
            shutil.rmtree(self._root)

    def _new(self, number: int) -> Path:
        return self._root / f"{number}.new"

    def _old(self, number: int) -> Path:
        return self._root / f"{number}.old"


def stamp_of(status: os.stat_result) -> list[int]:
    return [status.st_ino, status.st_mtime_ns, status.st_size]


def _sync(*paths: Path) -> None:
    for path in paths:
        handle = os.open(path, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
