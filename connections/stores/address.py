"""A connection's address, and the form fields that it is made of."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class AddressField:
    """A field of a store's connection form: `user`, `host`, `port` or `path` of the address, or one of its options."""

    name: str
    label: str
    help: str = ""
    is_required: bool = False
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Address:
    url: str
    """The address in its one spelling, without a password."""
    password: str = field(default="", repr=False)
    server: str = ""
    """The host and port to which the password is sent."""
