"""Keeps, in the user's cache folder, an unfinished download and what the server has yet to be told."""

import hashlib
import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import BaseModel

from governance.errors import Refusal

_STALE_SECONDS = 7 * 24 * 3600
_DOWNLOAD = "download"


def _pulls_folder() -> Path:
    chosen = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    cache = Path(chosen) if chosen else Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return cache / "maskgov" / "pulls"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def folder_for(destination: str) -> Path:
    """Return a private folder for whatever concerns one destination."""
    folder = _pulls_folder() / _digest(destination)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def store(path: Path, content: bytes) -> None:
    """Write a small file whole or not at all."""
    unfinished = path.with_suffix(".new")
    with unfinished.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


class Attempt(BaseModel, frozen=True):
    """An attempt is a pull whose outcome the server does not know yet."""

    key: str
    run: int
    pull: str = ""


class Journal(BaseModel, frozen=True):
    attempt: Attempt | None = None
    destroying: Attempt | None = None


class Workspace:
    def __init__(self, folder: Path, server: str) -> None:
        self._path = folder / f"{_digest(server)}.json"
        self.download = self._path.with_suffix(f".{_DOWNLOAD}")
        self.journal = Journal.model_validate_json(self._path.read_bytes()) if self._path.exists() else Journal()

    def note(self, **entries: Attempt | None) -> None:
        self.journal = self.journal.model_copy(update=entries)
        if self.journal == Journal():
            self._path.unlink(missing_ok=True)
        else:
            store(self._path, self.journal.model_dump_json().encode())


@contextmanager
def open_workspace(server: str, destination: str) -> Iterator[Workspace]:
    _remove_stale_downloads()
    folder = folder_for(destination)
    with _lock(folder) as is_free:
        if not is_free:
            raise Refusal(f"Another pull is at work on {destination}. Wait for it to end.")
        yield Workspace(folder, server)


@contextmanager
def _lock(folder: Path) -> Iterator[bool]:
    """Yield whether the folder was free. SQLite's lock works on every system, and ends with its process."""
    path = folder / "lock"
    path.touch()
    with closing(sqlite3.connect(path, timeout=0.5)) as holder:
        try:
            holder.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            is_free = False
        else:
            is_free = True
        yield is_free


def _remove_stale_downloads() -> None:
    for path in _pulls_folder().glob(f"*/*.{_DOWNLOAD}"):
        with _lock(path.parent) as is_free:
            if is_free and path.exists() and path.stat().st_mtime < time.time() - _STALE_SECONDS:
                path.unlink()
