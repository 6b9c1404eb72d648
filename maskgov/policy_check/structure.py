"""Reads the structure of the database that a policy is checked against."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from getpass import getuser
from pathlib import Path
from urllib.parse import quote, unquote

from connections.addresses import user_of, with_user
from connections.catalogue import Catalogue, selection
from connections.stores import store_for
from connections.stores.access import AccessPolicy
from connections.stores.capabilities import Source, use_as
from governance.errors import Refusal
from maskgov.policy_check.policy_file import CannotCheck

_PASSWORDS = {"postgresql": "PGPASSWORD", "mysql": "MYSQL_PWD"}
"""The databases' own clients read a password from these variables."""


class Structure:
    """This reads a database's catalogue, once for each choice of tables. It reads no rows."""

    def __init__(self, address: str) -> None:
        self._file = _sqlite_file(address)
        self._url = f"sqlite:///{quote(self._file.as_posix())}" if self._file else _as_url(address)
        self._catalogues: dict[tuple[str, ...], Catalogue] = {}

    def catalogue(self, patterns: list[str]) -> Catalogue:
        key = tuple(patterns)
        if key not in self._catalogues:
            self._catalogues[key] = self._read(patterns)
        return self._catalogues[key]

    def _read(self, patterns: list[str]) -> Catalogue:
        if self._url.lower().startswith(("s3:", "gs:", "az:")):
            raise CannotCheck("--source takes a database or a folder, and no bucket. Copy its files to a folder.")
        # Whoever runs the command may read their own files, wherever those are.
        access = AccessPolicy(file_roots=[Path((self._file or Path.cwd()).anchor)])
        try:
            kind = store_for(self._url)
            password = kind.parse(self._url, access).password or os.environ.get(_PASSWORDS.get(kind.schemes[0], ""), "")
            store = kind(self._url, password, access)
            with _leaving_no_log(self._file):
                catalogue = use_as(store, Source).catalogue(selection(patterns))
        except Refusal as refusal:
            raise CannotCheck(f"The source cannot be read. {refusal}") from None
        if catalogue.problems:
            raise CannotCheck("\n".join(["The source cannot be read whole.", *catalogue.problems]))
        if not catalogue.tables and not (patterns and self.catalogue([]).tables):
            raise CannotCheck("The source has no tables. Check its address, and run the migrations first.")
        # Which rows are hidden depends on who logs in, and the server logs in as someone else.
        return catalogue.model_copy(update={"unreadable": {}})


def _as_url(address: str) -> str:
    """Complete a folder's path, and give a PostgreSQL address the user that psql would."""
    if "://" not in address and Path(address).is_dir():
        return Path(address).resolve().as_uri()
    if address.lower().startswith("postgres") and not user_of(address):
        return with_user(address, os.environ.get("PGUSER") or getuser())
    return address


def _sqlite_file(address: str) -> Path | None:
    """Return the SQLite file that an address or a plain path names."""
    if address.lower().startswith("sqlite:///"):
        path = Path(unquote(address[len("sqlite:///") :]))
        # With three slashes, the server reads a full path, and Django and SQLAlchemy a relative one.
        return path.resolve() if path.is_absolute() or path.is_file() else Path("/", path)
    if "://" in address or Path(address).is_dir():
        return None
    # An address that lacks its scheme may hold a password, and a missing file's name is shown.
    return Path(address).resolve() if Path(address).is_file() or ":" not in address else None


@contextmanager
def _leaving_no_log(file: Path | None) -> Iterator[None]:
    """Have SQLite remove the empty write-ahead log that a read-only connection makes and cannot remove itself."""
    log = Path(f"{file}-wal")
    is_absent = not log.exists()
    try:
        yield
    finally:
        if file and is_absent and log.exists():
            with suppress(sqlite3.Error), closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as database:
                database.execute("PRAGMA schema_version")
