"""Saves a copy's file as it is. Its mark is kept in the cache folder, since the file has no room for one."""

import os
import shutil
from pathlib import Path

from pydantic import TypeAdapter

from governance.errors import Refusal
from maskgov.client.pull.destinations.base import Contents, Destination, Mark
from maskgov.client.pull.download import sha256_of
from maskgov.client.pull.offers import DumpFile
from maskgov.client.pull.workspace import folder_for, store

_MARKS = TypeAdapter(list[Mark])


class SavedFile(Destination):
    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().resolve()
        self._unfinished = self._path.with_name(f".{self._path.name}.maskgov-pull") if self._path.name else self._path
        self.label = f"the file {self._path}"

    @property
    def _marks(self) -> Path:
        return folder_for(self.label) / "marks.json"

    def inspect(self) -> Contents:
        path = self._path
        if path.exists() and not path.is_file():
            raise Refusal(f"{path} is a folder or a device. Give --out the name of a file.")
        self._unfinished.unlink(missing_ok=True)
        obstacle = "" if os.access(path.parent, os.W_OK) else f"The folder {path.parent} is missing, or read-only."
        if not (path.exists() and path.stat().st_size):
            return Contents(obstacle=obstacle)
        marks = _MARKS.validate_json(self._marks.read_bytes()) if self._marks.exists() else []
        place = _identity(path, sha256_of(path)) if marks else None
        return Contents(next((mark for mark in marks if mark.place == place), None), [path.name], obstacle)

    def refuse_unless_free(self, contents: Contents) -> None:
        if contents.objects and not contents.mark:
            raise Refusal(f"pull did not save {self.label}, or it has changed since. Remove it, or give another name.")
        super().refuse_unless_free(contents)

    def refuse_unless_suited(self, dump: DumpFile) -> None:
        """Any kind of dump can be saved."""

    def restore(self, path: Path, dump: DumpFile, mark: Mark) -> Mark | None:
        contents = self.inspect()
        self.refuse_unless_free(contents)
        before = self._state()
        with path.open("rb") as source, open(self._unfinished, "xb", opener=_open_privately) as saved:
            shutil.copyfileobj(source, saved)
            saved.flush()
            os.fsync(saved.fileno())
        if self._state() != before:
            raise Refusal(f"Another program has just written {self.label}. Give another name.")
        # Both marks are kept, so that whichever file a kill leaves is known.
        marks = [mark.after(contents.mark, place=_identity(self._unfinished, dump.sha256)), contents.mark]
        store(self._marks, _MARKS.dump_json([mark for mark in marks if mark]))
        self._unfinished.replace(self._path)
        return contents.mark

    def _state(self) -> tuple[int, int] | None:
        found = self._path.stat() if self._path.exists() else None
        return (found.st_size, found.st_mtime_ns) if found else None

    def destroy(self, mark: Mark) -> str:
        self._refuse_unless_still(mark, self.inspect())
        self._path.unlink()
        self._marks.unlink()
        return f"Deleted {self.label}."


def _identity(path: Path, sha256: str) -> str:
    return f"{path.stat().st_ino}/{sha256}"


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
