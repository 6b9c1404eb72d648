"""The address of a database on a server: its parts, the certificates that it trusts, and why it cannot be reached."""

import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from connections.stores.address import AddressField
from connections.stores.sql.errors import ConnectFailure
from governance.errors import Refusal, TransientRefusal
from governance.hosts import is_loopback

CONNECT_SECONDS = 10
LOCK_WAIT_SECONDS = 60
_PARTS = ("host", "port", "path", "user")


def server_settings(port: int, database: str = "Database") -> tuple[AddressField, ...]:
    return (
        AddressField("host", "Host", is_required=True),
        AddressField("port", "Port", f"{port} unless you say otherwise."),
        AddressField("path", database, is_required=True),
        AddressField("user", "User", is_required=True),
    )


@dataclass(frozen=True)
class ServerAddress:
    scheme: str
    host: str
    port: int
    user: str
    """The user's name is empty while it is still in a vault."""
    database: str
    options: dict[str, str]
    password: str = field(repr=False)

    @classmethod
    def read(cls, url: str, password: str, *, example: str, port: int, settings: Sequence[AddressField]) -> Self:
        try:
            parts = urlsplit(url)
            port = parts.port or port
        except ValueError:
            parts = None
        if not parts or "@" in parts.path + parts.query or parts.fragment:
            raise Refusal(f"The address must look like {example}. Give a password with / ? or # separately.")
        options = dict(parse_qsl(parts.query))
        database = unquote(parts.path.removeprefix("/"))
        password = password or unquote(parts.password or "") or options.get("password", "")
        options.pop("password", None)
        if not (database and re.fullmatch(r"[\w.:-]+", parts.hostname or "")) or "%00" in url:
            raise Refusal(f"The address must name one host and a database, as in {example}.")
        allowed = {setting.name: setting.choices for setting in settings if setting.name not in _PARTS}
        if set(options) - set(allowed):
            raise Refusal(f"The address may carry only these options: {', '.join(allowed)}.")
        for name, value in options.items():
            if allowed[name] and value not in allowed[name]:
                raise Refusal(f"{name} must be one of {', '.join(allowed[name])}.")
        user = unquote(parts.username or "")
        return cls(example.partition(":")[0], parts.hostname or "", port, user, database, options, password)

    @property
    def location(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        user = f"{quote(self.user, safe='')}@" if self.user else ""
        query = f"?{urlencode(sorted(self.options.items()))}" if self.options else ""
        return f"{self.scheme}://{user}{self.location}/{quote(self.database, safe='')}{query}"

    @property
    def authority(self) -> str | None:
        """The file of the certificates that are trusted. None stands for the system's."""
        given = self.options.get("sslrootcert")
        return None if given == "system" else given

    @property
    def is_verified_by_default(self) -> bool:
        return "sslrootcert" in self.options or not is_loopback(self.host)

    def tls_context(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.authority)
        except OSError:
            raise Refusal("sslrootcert must be a file of certificates where maskgov runs, or system.") from None

    def refusal(self, error: Exception, failures: dict[str, ConnectFailure]) -> Refusal:
        """Word the failure of the first pattern that the driver's words match."""
        matching = (failure for pattern, failure in failures.items() if re.search(pattern, str(error)))
        found = next(matching, ConnectFailure.UNREACHABLE)
        said = found.value.format(location=self.location, user=self.user, database=self.database)
        return (
            TransientRefusal(said) if found in (ConnectFailure.CROWDED, ConnectFailure.UNREACHABLE) else Refusal(said)
        )
