import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

from connections.stores.access import AccessPolicy
from connections.stores.address import Address, AddressField
from connections.stores.base import Probe
from connections.stores.capabilities import (
    ChangeTarget,
    DownloadableTarget,
)
from connections.stores.cdc.changes import Sink
from connections.stores.errors import StorageBusy, TargetBusy
from connections.stores.files.places.base import explaining
from connections.stores.files.places.folder import allowed_folder
from connections.stores.findings import Findings
from connections.stores.loading import Loading, statements_of
from connections.stores.reading import Reader
from connections.stores.sql.native_schema import SqlSchema
from connections.stores.sql.sqlite.session import SqliteSession
from connections.stores.sql.sqlite.sink import SqliteSink
from connections.stores.sql.sqlite.whole_file import published_bytes
from connections.stores.sql.sqlite.writer import PRAGMAS, SqliteWriter, has_published
from connections.stores.sql.storage import TableStorage
from connections.stores.sql.store import SAME_PLACE, SqlStore
from connections.stores.storage import Storage
from connections.stores.writing import Dump, Receipt, Writer
from governance.errors import Refusal


class SqliteStore(SqlStore[SqliteSession], ChangeTarget, DownloadableTarget):
    schemes = ("sqlite",)
    label = SqliteSession.label
    example = "sqlite:////path/to/file.db"
    all_or_nothing = "The whole copy is one transaction. A new file gets its name only when it is complete."
    settings = (AddressField("path", "File", "Its full path where maskgov runs.", is_required=True),)
    secret_label = ""

    @classmethod
    def _path_of(cls, url: str) -> Path:
        rest = url.partition(":")[2]
        if not rest.startswith("///") or "?" in rest or "%00" in rest or rest.endswith("/"):
            raise Refusal(f"The address must look like {cls.example}: a file's full path, and no options.")
        return Path("/", unquote(rest).lstrip("/"))

    @classmethod
    def _allowed(cls, url: str, access: AccessPolicy) -> Path:
        try:
            return allowed_folder(cls._path_of(url), access)
        except Refusal as refusal:
            raise Refusal(*(problem.replace("The folder", "The file") for problem in refusal.problems)) from None

    @classmethod
    def parse(cls, url: str, access: AccessPolicy) -> Address:
        cls._allowed(url, access)
        return Address(f"sqlite:///{quote(str(cls._path_of(url)))}")

    @classmethod
    def describe(cls, url: str) -> str:
        return f"the SQLite file {cls._path_of(url)}"

    @property
    def _path(self) -> Path:
        return self._allowed(self.url, self._access)

    def _hidden(self, ending: str) -> Path:
        return self._path.with_name(f".{self._path.name}.maskgov-{ending}")

    def connect(self, *, as_target: bool) -> SqliteSession:
        path = self._path
        with explaining(f"Opening {path}"):
            if as_target and not path.exists():
                return SqliteSession(None, "")
            if not path.is_file():
                raise Refusal(f"There is no file {path}. Correct the address.")
        return SqliteSession(path, "rw" if as_target else "ro")

    def check_after_load(self, script: str, session: SqliteSession) -> None:
        list(statements_of(script, session.grammar))

    def probe(self, *, as_target: bool) -> Probe:
        path = self._path
        with self._looking(f"Opening {path}", as_target=as_target) as session:
            session.table_names()
        if as_target and not all(os.access(one, os.W_OK) for one in (path.parent, session.path or path.parent)):
            raise Refusal(
                f"{path} cannot be written. Create its folder, and let the user that runs maskgov write there."
            )
        said = f"Opened {path} with SQLite {sqlite3.sqlite_version}." if session.path else f"A run will create {path}."
        return Probe(f"file:{path}/", said)

    @contextmanager
    def _locked(self, ending: str) -> Iterator[bool]:
        """Lock another file, since closing any descriptor of the database's file would drop SQLite's own locks."""
        import fcntl  # Windows has none, and only reads these files

        path = self._hidden(ending)
        with explaining(f"Locking {self._path}"):
            descriptor = os.open(path, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        with open(descriptor) as file:  # noqa: PTH123
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_ours = os.path.samestat(os.fstat(descriptor), path.stat())
            except (BlockingIOError, FileNotFoundError):
                is_ours = False
            try:
                yield is_ours
            finally:
                if is_ours:
                    path.unlink(missing_ok=True)

    @contextmanager
    def _alone(self) -> Iterator[bool]:
        with self._locked("lock") as is_ours, ExitStack() as stack:
            if is_ours:
                self._discard_draft()
                stack.callback(self._discard_draft)
            yield is_ours

    def _discard_draft(self) -> None:
        with explaining(f"Clearing up beside {self._path}"):
            for ending in ("draft", "draft-journal"):
                self._hidden(ending).unlink(missing_ok=True)

    @contextmanager
    def write(self, reader: Reader, loading: Loading) -> Iterator[Writer]:
        path = self._path
        draft = self._hidden("draft")
        with ExitStack() as stack:
            if not stack.enter_context(self._alone()):
                raise TargetBusy
            is_new = not path.exists()
            native = reader.native_schema(SqlSchema)
            source = native.session if native else None
            if not is_new and isinstance(source, SqliteSession) and source.path and path.samefile(source.path):
                raise Refusal(SAME_PLACE)
            session = stack.enter_context(closing(SqliteSession(draft, "rwc") if is_new else SqliteSession(path, "rw")))

            def reveal() -> None:
                if is_new:
                    session.close()
                    _rename(draft, path)

            with session.explaining("Preparing the target"):
                writer = SqliteWriter(session, reader, loading, path, reveal)
                writer.prepare()
            yield writer

    def published_file(self, receipt: Receipt, name: str, start: int = 0) -> Iterator[bytes]:
        dump = Dump.of(receipt)
        if not dump or dump.file != name:
            raise Refusal(f"{self._path} held more than this run's copy, so it cannot be downloaded.")
        return published_bytes(self._path, dump, start)

    def assess_following(self, loading: Loading) -> Findings:
        return Findings()

    @contextmanager
    def sink(self, loading: Loading, name: str) -> Iterator[Sink]:
        with self._locked(name) as is_ours, closing(SqliteSession(self._path, "rw")) as session:
            if not is_ours:
                raise TargetBusy
            with session.explaining("Preparing the target"):
                for pragma in PRAGMAS:
                    session.run(f"PRAGMA {pragma}")
                sink = SqliteSink(session, loading, name)
            yield sink

    def settle(self, receipt: Receipt | None) -> bool | None:
        with self._alone() as is_alone:
            if not is_alone:
                return None if receipt else False
            with self._looking("Asking whether the copy was published", as_target=True) as session:
                session.table_names()  # which rolls back what a killed writer left
                if Path(f"{self._path}-journal").exists():  # one that was never needed goes with the next change
                    session.run(session.begin)
                    session.run(f"PRAGMA user_version = {session.value('PRAGMA user_version')}")
                    session.run("ROLLBACK")
                return has_published(session, receipt) if receipt else False

    @contextmanager
    def storage(self) -> Iterator[Storage]:
        with self._alone() as is_alone:
            if not is_alone:
                raise StorageBusy
            with closing(SqliteSession(self._path, "rwc")) as session:
                yield TableStorage(session)


def _rename(draft: Path, path: Path) -> None:
    with explaining("Publishing"):
        if path.exists():
            raise Refusal(f"{path} has appeared during the run. Request a new run.")
        for ending in ("-journal", "-wal", "-shm"):  # of a deleted file, which SQLite would play back into this one
            path.with_name(path.name + ending).unlink(missing_ok=True)
        draft.rename(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
