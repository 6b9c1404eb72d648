"""What every kind of store declares about itself. What it can do is in `capabilities.py`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from connections.stores.access import AccessPolicy
from connections.stores.address import Address, AddressField


@dataclass(frozen=True)
class Probe:
    identity: str
    """It is the same under every name for the place, ends in a slash, and starts with that of any enclosing place."""
    summary: str
    notes: tuple[str, ...] = ()
    """What an approver should know too, such as how the connection is protected."""
    if_cloned: str = ""
    """Says how a clone, which has its origin's identity, can get one of its own."""
    may_be_replica: bool = False
    """Whether a source shows signs of having a primary that `identity` does not reveal."""


def overlap(identity: str, other: str) -> bool:
    return bool(identity and other) and (identity.startswith(other) or other.startswith(identity))


class Store(ABC):
    """A place that holds tables. Its methods raise `Refusal`, worded by the store, and never a driver's error."""

    label: str
    """Its kind, as people see it."""
    all_or_nothing: ClassVar[str]
    """How a failed run leaves the target as it was."""

    @abstractmethod
    def probe(self, *, as_target: bool) -> Probe:
        """Log in, and find out which place this is."""


class AddressableStore(Store):
    """A kind of store that an address names by its scheme. The connection form is built from what it declares."""

    schemes: ClassVar[tuple[str, ...]]
    example: ClassVar[str]
    settings: ClassVar[tuple[AddressField, ...]]
    secret_label: ClassVar[str] = "Password"  # noqa: S105
    """It is empty if the store takes no secret."""
    experimental: ClassVar[str] = ""
    """Says which of its servers maskgov has been run against little or never."""

    def __init__(self, url: str, password: str, access: AccessPolicy) -> None:
        self.url = url
        self._password = password
        self._access = access

    @classmethod
    @abstractmethod
    def parse(cls, url: str, access: AccessPolicy) -> Address: ...

    @classmethod
    @abstractmethod
    def describe(cls, url: str) -> str:
        """Name the place for someone who does not read addresses."""
