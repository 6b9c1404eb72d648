"""Writes rules and their comments as lines of YAML."""

import textwrap
from collections.abc import Iterator
from typing import Any

import yaml

from masking.step import WrittenRule

WIDTH = 120


def entry(name: str, rule: WrittenRule, why: str) -> list[str]:
    return commented(_block(f"{flow(name)}:", rule, WIDTH - 8), why)


def commented(lines: list[str], why: str) -> list[str]:
    """A short comment stands beside its entry, and a long one above it."""
    if len(lines) == 1 and why and len(lines[0]) + len(why) < WIDTH + 40:
        return [f"{lines[0]}  # {printable(why)}"]
    return [*comment(why, width=WIDTH - 8), *lines]


def _block(opening: str, value: Any, room: int) -> list[str]:
    """Return the value after a key or a dash: on one line if it fits, and else part by part."""
    line = f"{opening} {flow(value)}"
    if len(line) <= room or not value:
        return [line]
    if isinstance(value, dict):
        parts = [line for name, inner in value.items() for line in _block(f"{flow(name)}:", inner, room - 2)]
    elif isinstance(value, list):
        parts = [line for inner in value for line in _block("-", inner, room - 2)]
    elif isinstance(value, str) and value.isprintable() and value == " ".join(value.split()):
        return [f"{opening} >-", *indented(2, wrapped(value, room - 2))]
    else:
        return [line]
    if opening == "-":
        return [f"- {parts[0]}", *indented(2, parts[1:])]
    return [opening, *indented(2, parts)]


def indented(spaces: int, lines: Iterator[str] | list[str]) -> list[str]:
    return [" " * spaces + line for line in lines]


def wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, 40), break_long_words=False, break_on_hyphens=False)


def comment(text: str, *, indent: int = 0, width: int = WIDTH) -> list[str]:
    return [f"# {line}" for line in indented(indent, wrapped(printable(text), width - 2 - indent))]


def printable(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text)


class _Dumper(yaml.SafeDumper):
    """This dumper puts text in double quotes where single ones would have to be doubled or would break the line."""


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = '"' if "'" in text or not text.isprintable() else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def flow(value: object) -> str:
    listed = yaml.dump(
        [value], Dumper=_Dumper, default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**6
    )
    return listed.strip()[1:-1]
