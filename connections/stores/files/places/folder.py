"""A local or mounted folder."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from connections.stores.access import AccessPolicy
from connections.stores.files.places.base import (
    MOST_FILES,
    STAGING,
    Busy,
    FileEntry,
    FilePlace,
    Stream,
    inside,
    is_visible,
    too_many_files,
)
from connections.stores.files.places.folder_staging import FolderStaging, stamp_of, sync
from connections.stores.writing import Receipt
from governance.errors import Refusal


def allowed_folder(path: Path, access: AccessPolicy) -> Path:
    """Return the real path, or refuse it. So links and `..` cannot lead out of what the operator allows."""
    folder = Path(os.path.realpath(path))
    if not access.file_roots:
        raise Refusal("No folder is open to connections. Set MASKGOV_FILE_ROOTS where maskgov runs, and restart it.")
    if not any(folder.is_relative_to(root.resolve()) for root in access.file_roots):
        raise Refusal(f"The folder must be inside {' or '.join(map(str, access.file_roots))} (MASKGOV_FILE_ROOTS).")
    if any(folder.is_relative_to(own.resolve()) or own.resolve().is_relative_to(folder) for own in access.own_paths):
        raise Refusal("The folder holds maskgov's own files, or is among them. Choose another.")
    return folder


class Folder(FilePlace):
    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    def _path(self, name: str) -> Path:
        path = self.path / inside(name)
        if not Path(os.path.realpath(path)).is_relative_to(self.path):
            raise Refusal(f"{name} is a link to somewhere outside the folder. Put the file itself there.")
        return path

    def exists(self) -> bool:
        return self.path.exists()

    def files(self, under: str = "", most: int | None = None) -> dict[str, FileEntry]:
        """List the files, without following links to other folders."""

        def fail(error: OSError) -> None:
            raise error

        if under and not self._path(under).exists():
            return {}
        found: dict[str, FileEntry] = {}
        for place, folders, files in os.walk(self.path / under, onerror=fail):
            folders[:] = [name for name in folders if is_visible(f"{name}/file")]
            names = (Path(place, name).relative_to(self.path).as_posix() for name in files if is_visible(name))
            found |= {name: entry for name in names if (entry := self.find(name))}
            if len(found) > (most or MOST_FILES):
                raise too_many_files(self, most)
        if not all(name.encode(errors="replace").decode() == name for name in found):
            raise Refusal(f"A file in {self} has a name that is not UTF-8. Rename it.")
        return dict(sorted(found.items()))

    def find(self, name: str) -> FileEntry | None:
        path = self.path / inside(name)
        if not path.is_file():
            return None
        status = path.stat()
        return FileEntry(status.st_size, "-".join(map(str, stamp_of(status))))

    def open(self, name: str) -> Stream:
        return self._path(name).open("rb")

    @contextmanager
    def create(self, name: str, *, staged: bool = False) -> Iterator[Stream]:
        path = self._path(name)
        draft = (self._path(STAGING) if staged else path.parent) / f".maskgov-{secrets.token_hex(8)}"
        draft.parent.mkdir(0o700 if staged else 0o777, parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                yield file
            sync(draft)
            if not path.parent.exists():
                path.parent.mkdir(parents=True)
                sync(path.parent.parent)
            draft.replace(path)
            sync(path.parent)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def scratch(self) -> Stream:
        """The folder is sure to be meant for large files, which the system's temporary folder is not."""
        return tempfile.TemporaryFile(dir=self.path, prefix=".maskgov-")

    def is_blocked(self, name: str) -> bool:
        path = self.path / name
        return Path(os.path.realpath(path)) != path or path.is_dir() or any(above.is_file() for above in path.parents)

    def is_same(self, other: FilePlace) -> bool:
        """Compare the folders themselves, since a mount can give one folder two real paths."""
        return isinstance(other, Folder) and self.exists() and self.path.samefile(other.path)

    @contextmanager
    def held(self) -> Iterator[None]:
        import fcntl  # Windows has none, and only reads folders

        is_new = not self.exists()
        self.path.mkdir(exist_ok=True)
        handle = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                is_new = False
                raise Busy from None
            yield
        finally:
            if is_new:
                with suppress(OSError):  # it is not empty once a copy is published
                    self.path.rmdir()
            os.close(handle)

    def staging(self) -> FolderStaging:
        return FolderStaging(self.path)

    def is_published(self, receipt: Receipt) -> bool:
        path = self.path / receipt["file"]
        return bool(path.exists() and stamp_of(path.stat()) == receipt["stamp"])

    def open_published(self, receipt: Receipt, name: str) -> Stream | None:
        file = self.open(name)
        if stamp_of(os.fstat(file.fileno())) == receipt.get("files", {}).get(name):
            return file
        file.close()
        return None
