"""What every kind of store declares and does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar

from connections.catalogue import Catalogue, Selection
from connections.stores.access import AccessPolicy
from connections.stores.address import Address, Setting
from connections.stores.cdc.changes import Feed, Sink
from connections.stores.findings import Findings
from connections.stores.loading import Follow, Loading
from connections.stores.reading import JoinToken, Reader
from connections.stores.storage import Storage
from connections.stores.writing import Loader, Receipt, Writer
from governance.errors import Refusal


@dataclass(frozen=True)
class Probe:
    identity: str
    """The same under every name for the place. Ends in a slash, and starts with that of any place around it."""
    summary: str
    notes: tuple[str, ...] = ()
    """What an approver should know too, such as how the connection is protected."""
    if_cloned: str = ""
    """Says how a clone, which has its origin's identity, can get one of its own."""


def overlap(identity: str, other: str) -> bool:
    return bool(identity and other) and (identity.startswith(other) or other.startswith(identity))


class Store(ABC):
    """Every method raises `Refusal`, worded by the store itself, and never a driver's error."""

    schemes: ClassVar[tuple[str, ...]]
    label: ClassVar[str]
    example: ClassVar[str]
    all_or_nothing: ClassVar[str]
    """How a failed run leaves the target as it was."""
    settings: ClassVar[tuple[Setting, ...]]
    secret_label: ClassVar[str] = "Password"  # noqa: S105
    """Empty if it takes none."""
    experimental: ClassVar[str] = ""
    """Says which of its servers maskgov has been run against little or never."""

    def __init__(self, url: str, password: str, access: AccessPolicy) -> None:
        self.url, self._password, self._access = url, password, access

    @classmethod
    @abstractmethod
    def parse(cls, url: str, access: AccessPolicy) -> Address: ...

    @classmethod
    @abstractmethod
    def describe(cls, url: str) -> str:
        """The place, for someone who does not read addresses."""

    @abstractmethod
    def probe(self, *, as_target: bool) -> Probe: ...

    @abstractmethod
    def catalogue(self, selected: Selection) -> Catalogue: ...

    @abstractmethod
    def read(self, selected: Selection) -> AbstractContextManager[Reader]: ...

    @abstractmethod
    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        """What stands in the way of writing this copy here, and what it would replace. Writes nothing."""

    @abstractmethod
    def write(self, reader: Reader, loading: Loading) -> AbstractContextManager[Writer]: ...

    def ask(self, query: str) -> list[dict[str, Any]]:
        """The rows of a user's query about the structure, up to one more than `queries.MOST_ROWS`."""
        raise Refusal(f"A source in {self.label} cannot be queried. Name the tables in the job instead.")

    def published_file(self, receipt: Receipt, name: str) -> Iterator[bytes]:
        """The file as the run with this receipt left it. Refuses at once if it has changed since."""
        raise Refusal(f"A copy in {self.label} cannot be downloaded. Connect to the target instead.")

    def join_reading(self, selected: Selection, join_token: JoinToken) -> AbstractContextManager[Reader]:
        raise Refusal(f"Only one worker can read {self.label}.")

    def join_writing(self, reader: Reader, join_token: JoinToken) -> AbstractContextManager[Loader]:
        raise Refusal(f"Only one worker can write to {self.label}.")

    def feed(self, follow: Follow, name: str) -> Feed:
        raise Refusal(f"The changes of {self.label} cannot be followed. Remove follow, and give the job a schedule.")

    def assess_following(self, loading: Loading) -> Findings:
        """What stands in the way of applying changes here."""
        raise Refusal(f"A target in {self.label} cannot be kept current. Remove follow, or choose another target.")

    def sink(self, loading: Loading, name: str) -> AbstractContextManager[Sink]:
        raise Refusal(f"A target in {self.label} cannot be kept current.")

    @abstractmethod
    def storage(self) -> AbstractContextManager[Storage]: ...

    def has_leftovers(self) -> bool:
        """Tell, without taking a lock, whether rows that were never published are here for `settle` to remove."""
        return False

    @abstractmethod
    def settle(self, receipt: Receipt | None) -> bool | None:
        """Clear up after a writer that died. Return whether it published, or None if that is still open."""
