"""Publishes several files as one, by renames that a journal can undo."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from connections.stores.files.places.base import STAGING, Staging, Stream
from connections.stores.writing import Receipt


class FolderStaging(Staging):
    """A hidden folder inside the target, so that a rename never crosses file systems."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._root = folder / STAGING
        self._journal = self._root / "journal.json"
        self._names: list[str] = []

    def create(self, name: str) -> Stream:
        self._root.mkdir(mode=0o700, exist_ok=True)
        self._names.append(name)
        return self._new(len(self._names) - 1).open("xb")

    def open(self, name: str) -> Stream:
        return self._new(self._names.index(name)).open("rb")

    def receipt(self) -> Receipt:
        stamps = {name: stamp_of(self._new(number).stat()) for number, name in enumerate(self._names)}
        return {"file": self._names[-1], "stamp": stamps[self._names[-1]], "files": stamps}

    def publish(self) -> None:
        parents = sorted({parent for name in self._names for parent in Path(name).parents})
        made = [str(parent) for parent in parents if not (self._folder / parent).exists()]
        draft = self._root / "journal.draft"
        draft.write_text(json.dumps({"files": self._names, "folders": made}))
        sync(draft, *map(self._new, range(len(self._names))))
        draft.rename(self._journal)
        sync(self._root)
        for name in made:
            (self._folder / name).mkdir()
        for number, name in enumerate(self._names):
            path = self._folder / name
            if path.exists():
                shutil.copymode(path, self._new(number))
                path.rename(self._old(number))
            self._new(number).rename(path)
        sync(*(self._folder / parent for parent in parents))
        self._journal.unlink()  # from here on, the copy is published
        sync(self._root)

    def is_clear(self) -> bool:
        return not self._root.exists()

    def clear(self) -> None:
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


def sync(*paths: Path) -> None:
    for path in paths:
        handle = os.open(path, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
