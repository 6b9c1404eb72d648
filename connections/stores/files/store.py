"""The one store of files, over any place."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from connections.catalogue import Catalogue, Selection
from connections.stores.base import AddressableStore
from connections.stores.capabilities import (
    DownloadableTarget,
    Source,
    StorageProvider,
)
from connections.stores.errors import StorageBusy, TargetBusy
from connections.stores.files.options import FileOptions
from connections.stores.files.places.base import Busy, FilePlace, Staging, explaining
from connections.stores.files.reader import FileReader, FileSchema
from connections.stores.files.storage import FileStorage
from connections.stores.files.targets import TargetFiles
from connections.stores.files.writer import FileWriter
from connections.stores.findings import Findings
from connections.stores.loading import Loading
from connections.stores.reading import Reader
from connections.stores.storage import Storage
from connections.stores.writing import Receipt, Writer
from governance.errors import Refusal, refuse_if


class FileStore(AddressableStore, Source, DownloadableTarget, StorageProvider):
    @property
    @abstractmethod
    def place(self) -> FilePlace:
        """The folder or the bucket. One that the operator does not allow is refused."""

    @property
    @abstractmethod
    def options(self) -> FileOptions: ...

    def catalogue(self, selected: Selection) -> Catalogue:
        return FileReader(self.place, self.options, selected).catalogue

    @contextmanager
    def read(self, selected: Selection) -> Iterator[Reader]:
        reader = FileReader(self.place, self.options, selected)
        refuse_if(reader.catalogue.problems)
        yield reader

    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        return TargetFiles(self.place, self.options, catalogue, loading, {}).findings

    @contextmanager
    def staged(self) -> Iterator[Staging]:
        """Hold the place for one writer. What it has not published is cleared away at the end."""
        place = self.place
        try:
            with explaining(f"Writing to {place}"), place.staged() as staging:
                yield staging
        except Busy:
            raise TargetBusy from None

    @contextmanager
    def write(self, reader: Reader, loading: Loading) -> Iterator[Writer]:
        place = self.place
        native = reader.native_schema(FileSchema)
        with explaining(f"Writing to {place}"):
            if native and place.is_same(native.place):
                raise Refusal("The target is the source under another name. Point it at another folder.")
        with self.staged() as staging, ExitStack() as closing:
            targets = TargetFiles(place, self.options, reader.catalogue, loading, native.sources if native else {})
            refuse_if(targets.findings.problems)
            yield FileWriter(staging, targets, closing)

    def published_file(self, receipt: Receipt, name: str, start: int = 0) -> Iterator[bytes]:
        with explaining(f"Opening {name}"):
            file = self.place.open_published(receipt, name)
        if not file:
            raise Refusal(f"{name} is no longer the file that this run wrote. Download it from the latest run.")

        def chunks() -> Iterator[bytes]:
            with file:
                file.seek(start)
                yield from iter(lambda: file.read(2**20), b"")

        return chunks()

    @contextmanager
    def storage(self) -> Iterator[Storage]:
        place = self.place
        try:
            with explaining(f"Opening {place}"), place.held():
                yield FileStorage(place)
        except Busy:
            raise StorageBusy from None

    def has_leftovers(self) -> bool:
        place = self.place
        with explaining(f"Clearing up {place}"):
            return place.exists() and not place.staging().is_clear()

    def settle(self, receipt: Receipt | None) -> bool | None:
        place = self.place
        try:
            with explaining(f"Clearing up {place}"):
                if receipt is None and not place.exists():
                    return False
                with place.staged():
                    return receipt is not None and place.is_published(receipt)
        except Busy:
            return None
