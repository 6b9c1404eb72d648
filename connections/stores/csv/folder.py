"""Which folders may be used, and what is in them."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from connections.stores.base import Reach
from governance.errors import Refusal

MOST_FILES = 20_000


def allowed_folder(path: Path, reach: Reach) -> Path:
    """The real path, which links and `..` cannot lead out of what the operator allows."""
    folder = Path(os.path.realpath(path))
    if not reach.file_roots:
        raise Refusal("No folder is open to connections. Set MASKGOV_FILE_ROOTS where maskgov runs, and restart it.")
    if not any(folder.is_relative_to(root.resolve()) for root in reach.file_roots):
        raise Refusal(f"The folder must be inside {' or '.join(map(str, reach.file_roots))} (MASKGOV_FILE_ROOTS).")
    if any(folder.is_relative_to(own.resolve()) or own.resolve().is_relative_to(folder) for own in reach.own_paths):
        raise Refusal("The folder holds maskgov's own files, or is among them. Choose another.")
    return folder


def list_files(folder: Path) -> list[str]:
    """Relative paths, without hidden files and without following links to other folders."""

    def fail(error: OSError) -> None:
        raise error

    names: list[str] = []
    with explaining(f"Listing {folder}"):
        for place, folders, files in os.walk(folder, onerror=fail):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            paths = (Path(place, name) for name in files if not name.startswith((".", "~$")))
            names += [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
            if len(names) > MOST_FILES:
                raise Refusal(
                    f"{folder} holds more than {MOST_FILES:,} files. Point the connection at a smaller folder."
                )
    if not all(name.encode(errors="replace").decode() == name for name in names):
        raise Refusal(f"A file in {folder} has a name that is not UTF-8. Rename it.")
    return sorted(names)


@contextmanager
def explaining(doing: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = " Let the user that runs maskgov use it." if error.errno in (errno.EACCES, errno.EPERM) else ""
        raise Refusal(f"{doing} failed: {os.strerror(error.errno or errno.EIO).lower()}.{advice}") from None
