"""Carries out `maskgov run` against another server. It keeps nothing on this machine."""

import os
import sys
import time
from argparse import ArgumentParser
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import uuid4

import requests

from governance.errors import Refusal
from maskgov import run_command

_RETRY_SECONDS = 300
_FIRST_RETRY_SECONDS = 5


def is_wanted(arguments: list[str]) -> bool:
    names = {argument.partition("=")[0] for argument in arguments}
    return "--url" in names or (bool(os.environ.get("MASKGOV_SERVER")) and "--as" not in names)


class ApiClient:
    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(url)
        if parts.scheme != "https" and (parts.scheme, parts.hostname) not in {
            ("http", host) for host in ("127.0.0.1", "localhost", "::1")
        }:
            raise Refusal("The server's address must start with https://, or the token would travel in the clear.")
        if not (token.isascii() and token.isprintable() and token):
            raise Refusal("Give an engineer's API token in MASKGOV_TOKEN, or with --token.")
        self._base = url.rstrip("/").removesuffix("/api/v1") + "/api/v1/"
        self._token = token
        self._retry_seconds = _FIRST_RETRY_SECONDS

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Token {self._token}"
        return request

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Call the API, and wait out a restart if the server has answered before.

        A request for a run is safe to repeat.
        """
        deadline = time.monotonic() + self._retry_seconds
        while True:
            try:
                answer = requests.request(
                    method, self._base + path, json=body, auth=self._sign, timeout=(10, 300), allow_redirects=False
                )
                if answer.status_code not in (502, 503, 504):
                    break
                cause = f"it answered {answer.status_code}"
            except requests.RequestException as error:
                cause = type(error).__name__
            if time.monotonic() > deadline:
                raise Refusal(
                    f"{self._base} cannot be reached ({cause}). Check the address, and that maskgov runs there."
                )
            time.sleep(2)
        self._retry_seconds = _RETRY_SECONDS
        if not answer.headers.get("Content-Type", "").startswith("application/json"):
            raise Refusal(
                f"{self._base} answered {answer.status_code}, and not as maskgov's API does. Check the address."
            )
        if not answer.ok:
            raise Refusal(*answer.json().get("problems") or [str(answer.json().get("detail"))])
        return answer.json()


def main(arguments: list[str]) -> int:
    parser = ArgumentParser("maskgov run", description="Requests a run on a maskgov server.")
    run_command.add_run_arguments(parser)
    options = vars(parser.parse_args(arguments))
    say = partial(print, flush=True)
    try:
        client = ApiClient(
            options["url"] or os.environ.get("MASKGOV_SERVER", ""),
            (options["token"] or os.environ.get("MASKGOV_TOKEN", "")).strip(),
        )
        kind = next((kind for kind in ("task", "pipeline") if options[kind]), "job")
        path = f"{kind}s/{quote(options['job'], safe='')}/"
        found = client.call("GET", path)
        if kind == "task":
            kind = "job" if found["job"] else "pipeline"
            found = client.call("GET", f"{kind}s/{quote(found[kind])}/")
        kinds = found["parameters"]
        body = run_command.request_from(
            options | {"idempotency_key": options["idempotency_key"] or str(uuid4())}, kinds
        )
        run = client.call("POST", f"{path}runs/", body)
        run_command.announce(run, say)
        if options["wait"]:
            run_command.follow(lambda: client.call("GET", f"runs/{run['id']}/"), say, pause=1)
    except Refusal as refusal:
        print(refusal, file=sys.stderr)
        return 1
    return 0
