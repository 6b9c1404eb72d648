"""Replaces a policy file in one step."""

import os
import shutil
import tempfile
from pathlib import Path

from maskgov.policy_check.policy_file import CannotCheck


def replace_file(path: Path, old: bytes, new: bytes) -> None:
    """Give the file its new content, unless someone has changed it. A link to it stays a link."""
    real = path.resolve()
    if not (real.is_file() and os.access(real, os.W_OK)):
        raise CannotCheck(f"Cannot write {path}, which is read-only or no file. Add the lines by hand.")
    try:
        with tempfile.TemporaryDirectory(prefix=".maskgov-", dir=real.parent) as folder:
            draft = Path(folder, real.name)
            with draft.open("wb") as opened:
                opened.write(new)
                opened.flush()
                os.fsync(opened.fileno())
            shutil.copymode(real, draft)
            if real.read_bytes() != old:
                raise CannotCheck(f"{path} was changed while it was being checked. Run the command again.")
            draft.replace(real)
    except OSError as error:
        raise CannotCheck(f"Cannot write {path}: {error.strerror}. The file is as it was.") from None
