"""What can be done with files, in a folder and in a bucket alike."""

import errno
import gzip
import os
import tempfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import IO

from connections.stores.writing import Receipt
from governance.errors import Refusal

MOST_FILES = 20_000
STAGING = ".maskgov-staging"
Stream = IO[bytes]


class Busy(Exception):
    """A live process holds the place."""


@dataclass(frozen=True)
class FileEntry:
    size: int
    stamp: str
    """A text that changes whenever the file does."""


class Staging(ABC):
    """Publishes several files as one, under a journal that can undo it. Use it only while the place is held."""

    @abstractmethod
    def create(self, name: str) -> AbstractContextManager[Stream]:
        """Create the file that is to be published under this name."""

    @abstractmethod
    def open(self, name: str) -> Stream: ...

    @abstractmethod
    def receipt(self) -> Receipt: ...

    @abstractmethod
    def is_clear(self) -> bool:
        """Tell whether nothing is staged. This alone may be asked without holding the place."""

    @abstractmethod
    def publish(self) -> None: ...

    @abstractmethod
    def clear(self) -> None:
        """Undo whatever was begun and not finished, by anyone."""


class FilePlace(ABC):
    """A folder or a bucket. Names are relative, with slashes. Use its methods and streams inside `explaining`."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def files(self, under: str = "", most: int | None = None) -> dict[str, FileEntry]:
        """List the files of the place or of a subfolder, in the order of their names, without hidden ones."""

    @abstractmethod
    def find(self, name: str) -> FileEntry | None: ...

    @abstractmethod
    def open(self, name: str) -> Stream:
        """Open a file for reading. The stream can seek."""

    @abstractmethod
    def create(self, name: str, *, staged: bool = False) -> AbstractContextManager[Stream]:
        """The file appears or is replaced, whole, when the context ends without an error.

        With `staged`, which needs the place to be held, what a kill leaves of it is cleared with the staging.
        """

    @abstractmethod
    def delete(self, name: str) -> None:
        """Delete a file. It is no error if it is missing."""

    def scratch(self) -> Stream:
        """Open a local file without a name, which is gone when it is closed or its process is killed."""
        return tempfile.TemporaryFile()

    def is_blocked(self, name: str) -> bool:
        """Whether something that is no plain file keeps one from being written under this name."""
        return False

    def is_same(self, other: "FilePlace") -> bool:
        """Tell whether the other is this very place, even if their identities differ."""
        return False

    @abstractmethod
    def held(self) -> AbstractContextManager[None]:
        """Lock the place for one holder, or raise `Busy`. A missing place is made."""

    @abstractmethod
    def staging(self) -> Staging: ...

    @abstractmethod
    def is_published(self, receipt: Receipt) -> bool: ...

    @abstractmethod
    def open_published(self, receipt: Receipt, name: str) -> Stream | None:
        """Open a file that the receipt names. Return None if it has changed since."""

    @contextmanager
    def staged(self) -> Iterator[Staging]:
        with self.held():
            staging = self.staging()
            staging.clear()
            try:
                yield staging
            finally:
                staging.clear()


def is_visible(name: str) -> bool:
    """Tell whether a file is not hidden. A name that could lead out of its place counts as hidden."""
    *folders, file = parts = name.split("/")
    is_hidden = file.startswith("~$") or any(folder.startswith("__MACOSX") for folder in folders)
    return not is_hidden and "\0" not in name and all(part and not part.startswith(".") for part in parts)


def inside(name: str) -> str:
    if "\0" in name or {"", ".", ".."} & set(name.split("/")):
        raise Refusal(f"{name} is not the name of a file inside the connection's folder. Use another.")
    return name


def too_many_files(place: object, most: int | None = None) -> Refusal:
    return Refusal(f"{place} holds more than {most or MOST_FILES:,} files. Point the connection at a smaller folder.")


@contextmanager
def explaining(doing: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise Refusal(f"{doing} failed: it is damaged, cut short or not compressed. Export it again.") from None
    except OSError as error:
        advice = " Let the user that runs maskgov use it." if error.errno in (errno.EACCES, errno.EPERM) else ""
        raise Refusal(f"{doing} failed: {os.strerror(error.errno or errno.EIO).lower()}.{advice}") from None
