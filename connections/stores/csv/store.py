import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode

from connections.catalogue import Catalogue, Selection
from connections.stores.base import Address, Findings, Probe, Reach, Reader, Receipt, Setting, Storage, Store, Writer
from connections.stores.csv.folder import allowed_folder, explaining
from connections.stores.csv.layout import Dialect
from connections.stores.csv.reader import CsvReader
from connections.stores.csv.staging import Busy, Staging, stamp_of
from connections.stores.csv.storage import open_storage
from connections.stores.csv.writer import CsvWriter
from connections.stores.loading import Load, Loading
from governance.errors import Refusal, listing, refuse_if


class CsvStore(Store):
    schemes = ("file",)
    label = "CSV files"
    example = "file:///path/to/folder"
    settings = (Setting("path", "Folder", is_required=True),)
    secret_label = ""
    all_or_nothing = (
        "Files are written in a hidden folder, then moved into place under a journal that can undo the moves."
    )

    @classmethod
    def parse(cls, url: str, reach: Reach) -> Address:
        path, options = cls._split(url)
        allowed_folder(path, reach)
        return Address(path.as_uri() + (f"?{urlencode(sorted(options.items()))}" if options else ""))

    @classmethod
    def describe(cls, url: str) -> str:
        return f"the CSV files in {cls._split(url)[0]}"

    @classmethod
    def _split(cls, url: str) -> tuple[Path, dict[str, str]]:
        place, _, query = url.partition("?")
        path = place if place.startswith("/") else unquote(place[len("file://") :])
        if not (place.startswith("/") or place.lower().startswith("file:///")) or "\0" in path:
            raise Refusal(f"A folder's address must look like {cls.example}, with three slashes.")
        options = dict(parse_qsl(query))
        if set(options) - {"encoding", "header", "separator"}:
            raise Refusal("A folder's address may carry only these options: encoding, header, separator.")
        if not re.fullmatch("[1-9][0-9]?", options.get("header", "1")):
            raise Refusal("header is the number of the line that names the columns, from 1 to 99.")
        if len(separator := options.get("separator", ",")) != 1 or not separator.isascii() or separator in '"\r\n ':
            raise Refusal("The separator must be one ASCII character, such as ; or %09 for a tab.")
        try:
            b"a".decode(options.get("encoding", "utf-8"), "replace")
        except (LookupError, ValueError):
            raise Refusal("The encoding is not known. Use a name such as cp1251 or shift_jis.") from None
        return Path(path), options

    @property
    def _folder(self) -> Path:
        return allowed_folder(self._split(self.url)[0], self._reach)

    def probe(self, *, as_target: bool) -> Probe:
        folder = self._folder
        with explaining(f"Opening {folder}"):
            nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir():
            raise Refusal(f"{nearest} is a file. Point the connection at a folder.")
        if nearest != folder and not (as_target and nearest == folder.parent):
            raise Refusal(
                f"The folder {folder.parent if as_target else folder} does not exist. "
                "Create it, or correct the address."
            )
        verb = "write" if as_target else "read"
        if not os.access(nearest, os.R_OK | os.X_OK | (os.W_OK if as_target else 0)):
            raise Refusal(f"The user that runs maskgov may not {verb} {nearest}. Change the folder's permissions.")
        summary = (
            f"maskgov can {verb} {folder}." if nearest == folder else f"{folder} will be created by the first run."
        )
        return Probe(f"file:{str(folder).rstrip('/')}/", summary)

    def _reader(self, selected: Selection) -> CsvReader:
        options = self._split(self.url)[1]
        dialect = Dialect(options.get("encoding"), options.get("separator"), int(options.get("header", 0)) or None)
        return CsvReader(self._folder, dialect, selected)

    def catalogue(self, selected: Selection) -> Catalogue:
        return self._reader(selected).catalogue

    @contextmanager
    def read(self, selected: Selection) -> Iterator[Reader]:
        reader = self._reader(selected)
        refuse_if(reader.catalogue.problems)
        yield reader

    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        folder, findings, existing = self._folder, Findings(), []
        with explaining(f"Inspecting {folder}"):
            for table in catalogue.tables:
                path = folder / table.name
                if path.resolve() != path or path.is_dir() or any(parent.is_file() for parent in path.parents):
                    findings.problems.append(
                        f"A link, folder or file in the target is in the way of {table.name}. Remove it."
                    )
                elif path.exists():
                    existing.append(table.name)
        if existing and loading.load == Load.CREATE:
            findings.problems.append(
                f"The target already has {listing(existing)}. Set the job's load to replace, or use an empty folder."
            )
        elif existing:
            findings.warnings.append(f"The run replaces what the target has now: {listing(existing)}.")
        return findings

    @contextmanager
    def write(self, reader: Reader, loading: Loading) -> Iterator[Writer]:
        if not isinstance(reader, CsvReader):
            raise TypeError("A CSV target takes its dialects from a CSV source.")
        folder, staging = self._folder, Staging(self._folder)
        is_new = not folder.exists()
        try:
            with explaining(f"Writing to {folder}"):
                folder.mkdir(exist_ok=True)
                if folder.samefile(reader.folder):  # a mount can hide this from the real path
                    raise Refusal("The target is the source under another name. Point it at another folder.")
                with staging.locked():
                    writer = CsvWriter(staging, reader.layouts)
                    writer.findings = self.assess(reader.catalogue, loading)
                    refuse_if(writer.findings.problems)
                    yield writer
        except Busy:
            raise Refusal("Another run is writing to this target. Run again when it has ended.") from None
        finally:
            if is_new:
                with suppress(OSError):  # it is not empty once the copy is published
                    folder.rmdir()

    def published_file(self, receipt: Receipt, name: str) -> Iterator[bytes]:
        with explaining(f"Opening {name}"):
            file = (self._folder / name).open("rb")
        if stamp_of(os.fstat(file.fileno())) != receipt.get("files", {}).get(name):
            file.close()
            raise Refusal(f"{name} is no longer the file that this run wrote. Download it from the latest run.")

        def chunks() -> Iterator[bytes]:
            with file:
                yield from iter(lambda: file.read(2**20), b"")

        return chunks()

    def storage(self) -> AbstractContextManager[Storage]:
        return open_storage(self._folder)

    def settle(self, receipt: Receipt | None) -> bool | None:
        staging = Staging(self._folder)
        if receipt is None and not self._folder.exists():
            return False
        try:
            with explaining(f"Clearing up {self._folder}"), staging.locked():
                return receipt is not None and staging.is_published(receipt)
        except Busy:
            return None
