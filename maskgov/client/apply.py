"""Applies a policy on another server. An installation's own `apply` has the same options and words."""

from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from maskgov.client.api import ApiClient, add_server_arguments
from maskgov.client.terminal import read_file, say

_WORDING = {
    "unknown_authors": "named as an author, but no user has this name or e-mail address yet",
    "cannot_run": "cannot run as it is; its page says why",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path)
    add_server_arguments(parser)


def handle(options: dict[str, Any]) -> None:
    client = ApiClient.from_options(options)
    for line in in_words(client.call("POST", "policy/", read_file(options["file"]))):
        say(line)


def in_words(outcomes: Mapping[str, list[str]]) -> Iterator[str]:
    for outcome, labels in outcomes.items():
        yield from (f"{label}: {_WORDING.get(outcome, outcome)}" for label in labels)
