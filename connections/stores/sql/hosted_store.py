"""What the stores of databases on a server share: an address with a host, a port and a database."""

from typing import ClassVar

from connections.stores.access import AccessPolicy
from connections.stores.address import Address
from connections.stores.base import AddressableStore
from connections.stores.sql.address import ServerAddress


class HostedStore(AddressableStore):
    port: ClassVar[int]
    """The port of an address that names none."""

    @classmethod
    def _server_of(cls, url: str, password: str = "") -> ServerAddress:
        return ServerAddress.read(url, password, example=cls.example, port=cls.port, settings=cls.settings)

    @classmethod
    def parse(cls, url: str, access: AccessPolicy) -> Address:
        server = cls._server_of(url)
        return Address(server.url, server.password, server.location)

    @classmethod
    def describe(cls, url: str) -> str:
        server = cls._server_of(url)
        return f"the {cls.label} database {server.database} on {server.location.removesuffix(f':{cls.port}')}"
