"""Takes any store's address apart into the values of its `settings`, and puts it together again."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from connections.stores.address import AddressField
from connections.stores.base import AddressableStore

PARTS = ("user", "host", "port", "path")
_START = re.compile(r"^([^:/?#]+://)(?:([^/?#]*)@)?")


def setting_of(store: type[AddressableStore], name: str) -> AddressField | None:
    return next((setting for setting in store.settings if setting.name == name), None)


def takes_user_reference(store: type[AddressableStore]) -> bool:
    """Tell whether the user may be a reference. In Azure Blob Storage it names the host, which a plan must show."""
    return bool(setting_of(store, "user")) and "az" not in store.schemes


def user_of(url: str) -> str:
    start = _START.match(url)
    return unquote((start[2] or "").partition(":")[0]) if start else ""


def with_user(url: str, user: str) -> str:
    """Return the address with another user. A password in it stays there."""

    def start(found: re.Match[str]) -> str:
        log_in = quote(user, safe="") + "".join((found[2] or "").partition(":")[1:])
        return found[1] + (f"{log_in}@" if log_in else "")

    return _START.sub(start, url)


def decompose(store: type[AddressableStore], url: str) -> dict[str, str]:
    parts = urlsplit(url)
    path = unquote(parts.path).lstrip("/")
    return dict(parse_qsl(parts.query)) | {
        "user": user_of(url),
        "host": parts.hostname or "",
        "port": str(parts.port or ""),
        "path": path if setting_of(store, "host") else f"/{path}",
    }


def compose(store: type[AddressableStore], values: Mapping[str, str], *, over: str = "") -> str:
    """Build an address from a form's values. Whatever they do not name is taken from the address `over`."""
    values = {**(decompose(store, over) if over else {}), **values}
    user, host, port, path = (values.get(part, "") for part in PARTS)
    place = (f"[{host.strip('[]')}]" if ":" in host else host) + (f":{port}" if port else "")
    query = urlencode({name: value for name, value in values.items() if value and name not in PARTS})
    scheme = urlsplit(over).scheme or store.schemes[0]
    url = f"{scheme}://{place}/{quote(path.removeprefix('/'))}"
    return with_user(f"{url}?{query}" if query else url, user)
