"""Fills a SQLite database. The copy is built aside, and SQLite's backup then writes it in one transaction.

Renaming a file into place would leave the old write-ahead log beside it, and open programs on the old file.
"""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from governance.errors import Refusal
from maskgov.client.pull.destinations.base import LOCK_WAIT_SECONDS, Contents, Destination, Mark
from maskgov.client.pull.destinations.scripts import logical_lines, open_dump, unreadable
from maskgov.client.pull.offers import DumpFile
from maskgov.client.pull.workspace import folder_for

_MARK = "_maskgov_pull"
"""This is a view, since migration tools look only at tables."""
_OPENERS = re.compile(rb"""['"`\[]|--|/\*""")


class SqliteDatabase(Destination):
    dialect = "sqlite"
    formats = ("sql", "sql.gz", "sqlite")

    def __init__(self, path: Path) -> None:
        if str(path) == ":memory:":
            raise Refusal("A database in memory would be gone when pull ends. Give the path of a file.")
        self._path = path.expanduser().resolve()
        self.label = f"the SQLite database {self._path}"

    @property
    def _staged(self) -> Path:
        return folder_for(self.label) / "sqlite.download"

    def inspect(self) -> Contents:
        self._staged.unlink(missing_ok=True)
        if not self._path.exists():
            folder = self._path.parent
            return Contents(
                obstacle="" if os.access(folder, os.W_OK) else f"The folder {folder} is missing, or read-only."
            )
        if not self._path.is_file():
            raise Refusal(f"{self._path} is a folder or a device. Give the path of a file.")
        with self._open(self._path) as database:
            return self._contents(database)

    def restore(self, path: Path, dump: DumpFile, mark: Mark) -> Mark | None:
        try:
            if dump.format == "sqlite":
                shutil.copyfile(path, self._staged)
            with self._open(self._staged) as staged:
                staged.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                if dump.format != "sqlite":
                    with open_dump(path, dump) as script:
                        _run_script(staged, script)
                return self._publish(staged, mark)
        finally:
            self._staged.unlink(missing_ok=True)

    def _publish(self, staged: sqlite3.Connection, mark: Mark) -> Mark | None:
        was_missing = not self._path.exists()
        if was_missing:
            self._path.touch(0o600)
        try:
            with self._locked() as database:
                contents = self._contents(database)
                self.refuse_unless_free(contents)
                mark = mark.after(contents.mark, place=self._identity(), was_missing=was_missing)
                (text,) = staged.execute("SELECT quote(?)", [mark.model_dump_json()]).fetchone()
                staged.executescript(f"DROP VIEW IF EXISTS {_MARK}; CREATE VIEW {_MARK} AS SELECT {text} AS mark")
                _overwrite(database, staged)
        finally:
            if was_missing and not self._path.stat().st_size:
                self._path.unlink()
        return contents.mark

    def destroy(self, mark: Mark) -> str:
        with self._locked() as database, closing(sqlite3.connect(":memory:")) as nothing:
            self._refuse_unless_still(mark, self._contents(database))
            _overwrite(database, nothing)
        if not mark.was_missing:
            return f"Emptied {self.label}."
        self._path.unlink()
        return f"Deleted {self.label}."

    def _identity(self) -> str:
        return f"{self._path.stat().st_ino}:{self._path}"

    def _contents(self, database: sqlite3.Connection) -> Contents:
        rows = database.execute("SELECT type, name FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'").fetchall()
        objects = [f"the {kind} {name}" for kind, name in rows if name != _MARK]
        text = database.execute(f"SELECT mark FROM {_MARK}").fetchone()[0] if ("view", _MARK) in rows else None
        return Contents(Mark.read(text, self._identity()), objects)

    @contextmanager
    def _locked(self) -> Iterator[sqlite3.Connection]:
        """A backup cannot run inside a transaction, so the lock must outlast the one that takes it."""
        with self._open(self._path) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
            yield database

    @contextmanager
    def _open(self, path: Path) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, isolation_level=None)) as database:
                yield database
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise self._in_use() from None
            raise Refusal(f"SQLite {sqlite3.sqlite_version} cannot fill {self._path}: {error}.") from None


def _run_script(database: sqlite3.Connection, script: BinaryIO) -> None:
    statement = ""
    for line in logical_lines(script, _OPENERS):
        statement += line.decode()
        if line.endswith(b";\n") and sqlite3.complete_statement(statement):
            database.execute(statement)
            statement = ""
    if statement.strip() or database.in_transaction:
        raise unreadable()


def _overwrite(database: sqlite3.Connection, source: sqlite3.Connection) -> None:
    page_size = database.execute("PRAGMA page_size").fetchone()
    has_log = database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    if has_log and source.execute("PRAGMA page_size").fetchone() != page_size:  # which a log cannot change
        source.executescript(f"PRAGMA page_size = {page_size[0]}; VACUUM")
    source.backup(database)
