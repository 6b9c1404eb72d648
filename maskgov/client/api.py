"""Calls the REST API of a maskgov server. The token goes to that server alone, so no redirect is followed."""

import os
import time
from argparse import ArgumentParser
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import urlsplit

import requests

from governance.errors import Conflict, Forbidden, NotFound, Refusal, TransientRefusal

_RETRY_SECONDS = 300
_FIRST_RETRY_SECONDS = 5
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_REFUSALS = {kind.status: kind for kind in (Forbidden, NotFound, Conflict)}


def add_server_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--url", help="of a maskgov server; or MASKGOV_SERVER")
    parser.add_argument("--token", help="for that server; better in MASKGOV_TOKEN")


class ApiClient:
    def __init__(self, url: str, token: str) -> None:
        if not url:
            raise Refusal("Give the address of the maskgov server with --url, or in MASKGOV_SERVER.")
        try:
            parts = urlsplit(url)
        except ValueError:
            raise Refusal("The server's address is not a URL. Write it as https://HOST.") from None
        if parts.scheme != "https" and not (parts.scheme == "http" and parts.hostname in _LOOPBACK):
            raise Refusal("The server's address must start with https://, or the token would travel in the clear.")
        if not (token.isascii() and token.isprintable() and token):
            raise Refusal("Give your API token in MASKGOV_TOKEN, or with --token.")
        self.server = url.rstrip("/").removesuffix("/api/v1")
        self._base = f"{self.server}/api/v1/"
        self._token = token
        self._retry_seconds = _FIRST_RETRY_SECONDS

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        url = options["url"] or os.environ.get("MASKGOV_SERVER", "")
        token = options["token"] or os.environ.get("MASKGOV_TOKEN", "")
        return cls(url, token.strip())

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Send the body, as it is if it is bytes and otherwise as JSON, and return the answer's JSON."""
        content: dict[str, Any] = {"data" if isinstance(body, bytes) else "json": body}
        answer = self.send(method, path, **content)
        if not _is_json(answer):
            raise self._not_maskgov(answer)
        return answer.json()

    def send(self, method: str, path: str, *, patience: int = 300, **options: Any) -> requests.Response:
        """Return a successful answer, and wait out a restart if the server has answered before.

        The request must be safe to repeat. The server may be silent for `patience` seconds.
        """
        options["proxies"] = {"http": ""}  # plain HTTP is for this machine alone, and a proxy would read the token
        deadline = time.monotonic() + self._retry_seconds
        while True:
            try:
                answer = requests.request(
                    method, self._base + path, auth=self._sign, timeout=(10, patience), allow_redirects=False, **options
                )
                if answer.status_code not in (502, 503, 504):
                    break
                cause = f"it answered {answer.status_code}"
            except requests.RequestException as error:
                cause = type(error).__name__
            if time.monotonic() > deadline:
                raise TransientRefusal(
                    f"{self._base} cannot be reached ({cause}). Check the address, and that maskgov runs there."
                )
            time.sleep(2)
        self._retry_seconds = _RETRY_SECONDS
        if answer.status_code < 300:
            return answer
        if not _is_json(answer):
            raise self._not_maskgov(answer)
        kind = _REFUSALS.get(answer.status_code, Refusal)
        raise kind(*answer.json().get("problems") or [str(answer.json().get("detail"))])

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Token {self._token}"
        return request

    def _not_maskgov(self, answer: requests.Response) -> Refusal:
        return Refusal(f"{self._base} answered {answer.status_code}, and not as maskgov's API does. Check the address.")


def _is_json(answer: requests.Response) -> bool:
    return answer.headers.get("Content-Type", "").startswith("application/json")
