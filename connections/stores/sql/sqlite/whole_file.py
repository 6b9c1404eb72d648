"""Hands out a SQLite file that holds one run's copy and nothing else, exactly as that run left it."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from connections.stores.files.places.base import explaining
from connections.stores.sql.sqlite.session import SqliteSession
from connections.stores.writing import Dump
from governance.errors import Refusal

_BLOCK = 2**20


def is_empty(session: SqliteSession) -> bool:
    return not session.value("SELECT count(*) FROM sqlite_master WHERE substr(name, 1, 7) <> 'sqlite_'")


def data_version(session: SqliteSession) -> int:
    """Return a number that changes whenever another session commits."""
    return int(session.value("PRAGMA data_version"))


def close_as_dump(session: SqliteSession, path: Path, name: str, *, version: int, is_new: bool) -> Dump | None:
    """Describe the file that the session has just committed, and close it. Return None if it may hold anything else."""
    with session.explaining(f"Sealing {name}"), explaining(f"Sealing {name}"), ExitStack() as stack:
        if not is_new and not _clear_free_space(session):
            return None
        session.run(session.begin)
        if data_version(session) != version:
            return None
        file = stack.enter_context(path.open("rb"))
        stack.callback(session.close)  # first, because closing the file drops SQLite's locks on it
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        return Dump(file=name, sha256=digest, size=file.tell(), format="sqlite", dialect="sqlite")


def _clear_free_space(session: SqliteSession) -> bool:
    """Rewrite the file, whose free space may hold what was in it before. Return False if that cannot be done."""
    tables = session.table_names()
    indexed = (one.table for one in session.definitions() if one.kind == "virtual table")
    if any(_would_be_renumbered(session, name) for name in indexed if name.lower() in map(str.lower, tables)):
        return False  # a search index would then point at the wrong rows
    session.run("VACUUM")
    is_blocked = session.value("PRAGMA wal_checkpoint(TRUNCATE)")
    return not is_blocked


def _would_be_renumbered(session: SqliteSession, table: str) -> bool:
    has_key = session.rows("SELECT 1 FROM pragma_table_info(:table) WHERE pk", table=table)
    return not has_key and bool(session.value(f"SELECT max(rowid) <> count(*) FROM {session.quote(table)}"))


def published_bytes(path: Path, dump: Dump, start: int) -> Iterator[bytes]:
    """Read the file twice. Anyone may write to it meanwhile, so each block is compared again before it leaves."""
    changed = Refusal(f"{dump.file} has changed since this run wrote it. Request a new run.")
    whole = hashlib.sha256()
    digests = []
    with explaining(f"Opening {path}"), path.open("rb") as file:
        for block in _blocks(file):
            whole.update(block)
            digests.append(hashlib.sha256(block).digest())
    if whole.hexdigest() != dump.sha256:
        raise changed

    def chunks() -> Iterator[bytes]:
        first, skipped = divmod(start, _BLOCK)
        with path.open("rb") as file:
            file.seek(first * _BLOCK)
            for digest in digests[first:]:
                block = file.read(_BLOCK)
                if hashlib.sha256(block).digest() != digest:
                    raise changed
                yield block[skipped:]
                skipped = 0

    return chunks()


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(_BLOCK), b"")
