"""A bucket's address, and whether it is under one that the operator has listed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, quote, unquote, urlencode

from governance.errors import Refusal

_ADDRESS = re.compile(
    r"(?s)(?P<scheme>[A-Za-z0-9]+)://(?:(?P<user>[^:/@?]*)(?::(?P<secret>[^@]*))?@)?"
    r"(?P<bucket>[a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(?:/(?P<path>[^?]*))?(?:\?(?P<query>.*))?"
)
_ENDPOINT = r"https?://(?:[a-z0-9.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,4}|:[1-6][0-9]{4})?(?:/[a-z0-9_-]+)*"
_SIGNATURE = r"s[vsperti]|sig|srt|spr|sip|sdd|ses|sk\w+|s[aucs]oid|scid|rsc\w"
_SCHEMES = {"gcs": "gs"}


@dataclass(frozen=True)
class BucketAddress:
    scheme: str
    user: str
    bucket: str
    folders: tuple[str, ...]
    options: dict[str, str]
    secret: str = field(repr=False)

    @classmethod
    def of(cls, url: str, example: str = "") -> Self:
        if not (found := _ADDRESS.fullmatch(url)):
            raise Refusal(f"The address must look like {example}, with the bucket's name in lower case.")
        folders = tuple(filter(None, unquote(found["path"] or "").split("/")))
        if {".", ".."} & set(folders) or re.search(r"[\x00-\x1f\\?]", "".join(folders)):
            raise Refusal("The path in the bucket may not have . or .. in it, a backslash or a question mark.")
        options = dict(parse_qsl(found["query"] or ""))
        secret = unquote(found["secret"] or "")
        if "sig" in options:  # Azure's shared access signature
            secret = urlencode({name: options.pop(name) for name in list(options) if re.fullmatch(_SIGNATURE, name)})
        if "endpoint" in options:
            options["endpoint"] = options["endpoint"].lower().rstrip("/")
            if not re.fullmatch(_ENDPOINT, options["endpoint"]):
                raise Refusal("The endpoint must look like https://host or https://host:port.")
        scheme = found["scheme"].lower()
        return cls(
            _SCHEMES.get(scheme, scheme), unquote(found["user"] or ""), found["bucket"], folders, options, secret
        )

    @property
    def root(self) -> str:
        return "/".join((self.bucket, *self.folders))

    @property
    def url(self) -> str:
        user = f"{quote(self.user, safe='')}@" if self.user else ""
        query = f"?{urlencode(sorted(self.options.items()))}" if self.options else ""
        return f"{self.scheme}://{user}{quote(self.root)}{query}"

    @property
    def _service(self) -> tuple[str, str, str]:
        """What tells one service from another. In Azure that includes the user, which is the account."""
        return self.scheme, self.options.get("endpoint", ""), self.user if self.scheme == "az" else ""

    def is_under(self, roots: Iterable[str]) -> bool:
        for written in roots:
            with suppress(Refusal):  # one that cannot be read allows nothing
                root = BucketAddress.of(written.strip())
                if root._service == self._service and f"{self.root}/".startswith(f"{root.root}/"):
                    return True
        return False
