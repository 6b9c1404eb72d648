"""The store of dumps: a folder or a bucket whose address says format=sql, sql.gz or pg_dump."""

import gzip
import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any, cast

from isal import igzip

from connections.catalogue import Catalogue
from connections.stores.base import Probe
from connections.stores.capabilities import DownloadableTarget
from connections.stores.dumps.format import DumpFormat, Output
from connections.stores.dumps.mysql import MysqlScript
from connections.stores.dumps.postgres.archive import PostgresArchive
from connections.stores.dumps.postgres.contents import restore_warnings
from connections.stores.dumps.postgres.script import PostgresScript
from connections.stores.dumps.sqlite import SqliteScript
from connections.stores.dumps.writer import DigestingOutput, Draft, DumpWriter
from connections.stores.files.options import DUMP_ENDINGS
from connections.stores.files.places.base import explaining, is_visible
from connections.stores.files.store import FileStore
from connections.stores.findings import Findings
from connections.stores.loading import Loading
from connections.stores.reading import Reader
from connections.stores.writing import Dump, Receipt, Writer
from governance.errors import collecting, refuse_if

_SCRIPTS: dict[str, Callable[[Reader, Output], DumpFormat]] = {
    "postgresql": PostgresScript,
    "mysql": MysqlScript,
    "sqlite": SqliteScript,
}
_TITLE_WITHIN = 1024


class Deletion(Enum):
    DELETED = auto()
    GONE = auto()
    """There is no file of that name any more."""
    CHANGED = auto()
    """The file of that name is not the run's, and is left alone."""


class DumpStore(DownloadableTarget):
    label = "A dump"
    all_or_nothing = "The dump is written under a hidden name, and appears whole."

    def __init__(self, files: FileStore) -> None:
        self._files = files
        self._format = files.options.format

    def probe(self, *, as_target: bool) -> Probe:
        return self._files.probe(as_target=as_target)

    def _file_of(self, loading: Loading) -> str:
        return loading.job + DUMP_ENDINGS[self._format]

    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        name = self._file_of(loading)
        findings = Findings(targets={table.name: name for table in catalogue.tables}, counters=catalogue.counters)
        findings.problems += self._unsupported(catalogue, loading)
        findings.warnings += restore_warnings(catalogue)
        with collecting(findings.problems), explaining(f"Inspecting {name}"):
            place = self._files.place
            if not is_visible(name) or place.is_blocked(name):
                findings.problems.append(
                    f"The dump cannot be called {name} there. Rename the job, or what is in the way."
                )
            elif place.find(name) and self._is_dump_of(loading.job, name):
                findings.warnings.append(f"The run replaces this job's earlier dump, {name}.")
            elif place.find(name):
                findings.note_existing([name], loading.load, place="folder")
        return findings

    def _unsupported(self, catalogue: Catalogue, loading: Loading) -> Iterator[str]:
        if catalogue.dialect not in _SCRIPTS:
            yield (
                "A dump is SQL in the source's own dialect, so its source must be PostgreSQL, MySQL, MariaDB or "
                "SQLite. Choose another format, or a SQLite file as the target."
            )
        elif self._format == "pg_dump" and catalogue.dialect != "postgresql":
            yield "Only PostgreSQL can be dumped with format=pg_dump. Use format=sql.gz."
        if not loading.load.rebuilds:
            yield f"A dump is a whole database, and cannot be loaded with {loading.load}. Remove load from the job."
        if loading.renames or loading.after_load:
            yield (
                "A dump keeps the source's names, and no database is there to run SQL. Remove target_schema, "
                "target_tables, column_map and after_load from the job."
            )

    def _is_dump_of(self, job: str, name: str) -> bool:
        with self._files.place.open(name) as file:
            try:
                start = (gzip.GzipFile(fileobj=file) if self._format == "sql.gz" else file).read(_TITLE_WITHIN)
            except (gzip.BadGzipFile, zlib.error, EOFError):
                return False
        return _title_start(job).encode() in start

    @contextmanager
    def write(self, reader: Reader, loading: Loading) -> Iterator[Writer]:
        name = self._file_of(loading)
        with self._files.staged() as staging, ExitStack() as closing:
            findings = self.assess(reader.catalogue, loading)
            refuse_if(findings.problems)
            output = DigestingOutput(closing.enter_context(staging.create(name)))
            dump_format = self._format_for(reader, output, closing)
            # With its time, no two runs write the same bytes, so deleting by digest never takes a later run's file.
            dump_format.begin(_title_start(loading.job) + datetime.now(UTC).isoformat())
            yield DumpWriter(reader, dump_format, Draft(name, self._format, staging, output, closing), findings)

    def _format_for(self, reader: Reader, output: Output, closing: ExitStack) -> DumpFormat:
        if self._format == "pg_dump":
            return PostgresArchive(reader, output, closing.enter_context(self._files.place.scratch()))
        if self._format == "sql.gz":
            output = closing.enter_context(igzip.IGzipFile("", "wb", fileobj=output))
        return _SCRIPTS[reader.catalogue.dialect](reader, output)

    def published_file(self, receipt: Receipt, name: str, start: int = 0) -> Iterator[bytes]:
        return self._files.published_file(receipt, name, start)

    def delete(self, dump: Dump) -> Deletion:
        """Delete a run's file if its digest is still the run's. A place that cannot be reached is refused."""
        place = self._files.place
        self.probe(as_target=False)
        with self._files.staged():
            if not place.find(dump.file):
                return Deletion.GONE
            with place.open(dump.file) as file:
                if hashlib.file_digest(cast(Any, file), "sha256").hexdigest() != dump.sha256:
                    return Deletion.CHANGED
            place.delete(dump.file)
        return Deletion.DELETED

    def has_leftovers(self) -> bool:
        return self._files.has_leftovers()

    def settle(self, receipt: Receipt | None) -> bool | None:
        return self._files.settle(receipt)


def _title_start(job: str) -> str:
    return f"maskgov dump of the job {job!r}, made "
