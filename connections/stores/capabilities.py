"""One small interface for each thing that a store may be able to do. A store inherits those that it can."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from connections.catalogue import Catalogue, Selection
from connections.stores.base import Store
from connections.stores.cdc.changes import Feed, Sink
from connections.stores.findings import Findings
from connections.stores.loading import Follow, Loading
from connections.stores.reading import JoinToken, Reader
from connections.stores.storage import Storage
from connections.stores.writing import Loader, Receipt, Writer
from governance.errors import Refusal

Capability = TypeVar("Capability", bound=Store)


class Source(Store):
    """Its tables can be read."""

    @abstractmethod
    def catalogue(self, selected: Selection) -> Catalogue: ...

    @abstractmethod
    def read(self, selected: Selection) -> AbstractContextManager[Reader]: ...


class Target(Store):
    """A copy can be written to it, all or nothing."""

    @abstractmethod
    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        """Find what stands in the way of writing this copy here, and what it would replace. Nothing is written."""

    @abstractmethod
    def write(self, reader: Reader, loading: Loading) -> AbstractContextManager[Writer]: ...

    def has_leftovers(self) -> bool:
        """Tell, without taking a lock, whether rows that were never published are here for `settle` to remove."""
        return False

    @abstractmethod
    def settle(self, receipt: Receipt | None) -> bool | None:
        """Clear up after a writer that died. Return whether it published, or None if that is still open."""


class ChangeSource(Source):
    """A stream can follow its changes."""

    @abstractmethod
    def feed(self, follow: Follow, name: str) -> Feed: ...


class ChangeTarget(Target):
    """A stream can keep it current."""

    @abstractmethod
    def assess_following(self, loading: Loading) -> Findings:
        """Find what stands in the way of applying changes here."""

    @abstractmethod
    def sink(self, loading: Loading, name: str) -> AbstractContextManager[Sink]: ...


class StorageProvider(Store):
    """It can remember unique substitutions between runs."""

    @abstractmethod
    def storage(self) -> AbstractContextManager[Storage]: ...


class QueryableSource(Source):
    """It answers a user's query about its structure."""

    @abstractmethod
    def ask(self, query: str) -> list[dict[str, Any]]:
        """Return the query's rows, up to one more than `queries.MOST_ROWS`."""


class DownloadableTarget(Target):
    """The files of its copies can be downloaded."""

    @abstractmethod
    def published_file(self, receipt: Receipt, name: str, start: int = 0) -> Iterator[bytes]:
        """Return the file from byte `start` on, as the run with this receipt left it. Refuse if it has changed."""


class JoinableSource(Source):
    """Other workers can read under the snapshot of a run's own reader."""

    @abstractmethod
    def join_reading(self, selected: Selection, join_token: JoinToken) -> AbstractContextManager[Reader]: ...


class JoinableTarget(Target):
    """Other workers can add rows to the copy that a run's own writer is building."""

    @abstractmethod
    def join_writing(self, reader: Reader, join_token: JoinToken) -> AbstractContextManager[Loader]: ...


_REFUSALS: dict[type[Store], str] = {
    Source: "{label} cannot be read. Choose another source.",
    Target: "{label} cannot be written. Choose another target.",
    ChangeSource: "The changes of {label} cannot be followed. Remove follow, and give the job a schedule.",
    ChangeTarget: "A target in {label} cannot be kept current. Remove follow, or choose another target.",
    StorageProvider: "{label} cannot serve as storage. Choose another connection.",
    QueryableSource: "A source in {label} cannot be queried. Name the tables in the job instead.",
    DownloadableTarget: "A copy in {label} cannot be downloaded. Connect to the target instead.",
    JoinableSource: "Only one worker can read {label}.",
    JoinableTarget: "Only one worker can write to {label}.",
}


def use_as(store: Store, capability: type[Capability]) -> Capability:
    """Return the store as one that has the capability, or refuse."""
    if not isinstance(store, capability):
        raise Refusal(_REFUSALS[capability].format(label=store.label))
    return store
