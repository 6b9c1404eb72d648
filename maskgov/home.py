"""Creates the folder that holds a one-machine installation's state, and the keys in it."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

_SHORTEST_KEY = 32


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def installation_key(home: Path, name: str) -> str:
    """Return the key from MASKGOV_<NAME>_KEY or from its file, which is made on first use."""
    variable = f"MASKGOV_{name.upper()}_KEY"
    path = private_folder(home / "keys") / f"{name}.key"
    if variable not in os.environ and not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            # A link appears whole or not at all, so processes that start together agree on one key.
            with suppress(FileExistsError):
                path.hardlink_to(draft.name)
        # Secrets are sealed with it at once, so its name too must outlive a power cut.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    key = os.environ[variable] if variable in os.environ else path.read_text().strip()
    if key.startswith("keyvault:"):
        if not name.endswith("master"):  # or the address itself, which is no secret, would be the key
            raise ImproperlyConfigured(f"Only the master key can be in a vault. Set {variable} to the key itself.")
    elif len(key) < _SHORTEST_KEY:
        raise ImproperlyConfigured(f"The {name} key ({variable} or {path}) has fewer than {_SHORTEST_KEY} characters.")
    return key
