"""Cuts a GoldenGate parameter file into statements, and those into words and bracketed lists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from governance.encodings import text_of
from governance.errors import Refusal

_LARGEST = 5 * 2**20
_DEEPEST = 50
_TOKEN = re.compile(r"""--[^\n]*|'(?:[^']|'')*'|(?:"[^"]*"|[\w$#@?.]|(?<=\.)\*|(?<=\w)\*(?=[.,;]))+|<>|<=|>=|!=|\S""")
_START = re.compile(r"[ \t]*(\S[^\s(;]*)")

Part = list["str | Brackets"]
"""A part is what stands between two commas."""


@dataclass(frozen=True)
class Brackets:
    parts: list[Part]


@dataclass(frozen=True)
class Statement:
    line: int
    keyword: str
    parts: list[Part]
    """Only MAP and TABLE statements have parts. Other parameters may hold passwords, and are not read."""


def statements_in(content: bytes) -> Iterator[Statement]:
    if len(content) > _LARGEST:
        raise Refusal("The file is larger than 5 MB. Import it in parts.")
    text = re.sub(r"&[ \t]*(?=\n)", " ", "\n".join(text_of(content).splitlines())) + "\n"
    position = 0
    line = 1
    while position < len(text):
        end = text.index("\n", position) + 1
        parts = list[Part]()
        start = _START.match(text, position)
        if start and not start[1].startswith("--"):
            if start[1].upper() in ("MAP", "TABLE"):
                parts, end = _parts_of(text, start.end(), line)
            yield Statement(line, start[1].upper(), parts)
        line += text.count("\n", position, end)
        position = end


def _parts_of(text: str, position: int, line: int) -> tuple[list[Part], int]:
    open_lists: list[list[Part]] = [[[]]]
    for found in _TOKEN.finditer(text, position):
        token = found[0]
        parts = open_lists[-1]
        if token == ";" and len(open_lists) == 1:  # noqa: S105
            return [part for part in parts if part], found.end()
        if token in (";", "'", '"') or (token == ")" and len(open_lists) == 1) or len(open_lists) > _DEEPEST:  # noqa: S105
            break
        if token == "(":  # noqa: S105
            open_lists.append([[]])
            parts[-1].append(Brackets(open_lists[-1]))
        elif token == ")":  # noqa: S105
            open_lists.pop()
            if len(open_lists) == 1:  # a clause ends at its bracket, with or without a comma
                open_lists[0].append([])
        elif token == ",":  # noqa: S105
            parts.append([])
        elif not token.startswith("--"):
            parts[-1].append(token)
    raise Refusal(f"The statement at line {line} does not end. Check its brackets, its quotes and its semicolon.")


def unquoted(word: str) -> str:
    return word[1:-1].replace("''", "'") if word.startswith("'") else word.replace('"', "")


def names_in(part: Part) -> frozenset[str]:
    """Return every word of a part that could be a column's name, including those inside quoted queries."""
    found: set[str] = set()
    for item in part:
        if isinstance(item, Brackets):
            found.update(*map(names_in, item.parts))
        else:
            found |= {unquoted(item), *re.findall(r"[\w$#]+", item), *re.findall('"([^"]*)"', item)}
    return frozenset(found)


def keyword_of(part: Part) -> str:
    return part[0].upper() if part and isinstance(part[0], str) else ""


def listed_in(part: Part) -> list[Part]:
    return [inner for item in part if isinstance(item, Brackets) for inner in item.parts if inner]
