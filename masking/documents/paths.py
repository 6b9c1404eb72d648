"""Parses paths such as $.contact.email, which name parts of a document."""

import re
from functools import lru_cache

import numpy as np
import polars as pl

from masking.arrays import Array

_STEP = re.compile(
    r"""(?P<deep>\.\.)|\.?(?P<any>\*|\[\*\])|\[(?P<index>\d+)\]|\[(?P<quoted>"[^"]*"|'[^']*')\]"""
    r"|(?:(?<=\.)|\.)(?P<name>[^.\[\]*]+)"
)
_MOST_REMEMBERED_BYTES = 2**14


def first_covering(written: tuple[str, ...], paths: pl.Series) -> Array:
    """Return, for each part's path, the position of the first written path that it lies at or under."""
    if paths.str.len_bytes().sum() <= _MOST_REMEMBERED_BYTES:  # a column's batches mostly have the same few paths
        return _remembered_covering(written, tuple(paths.to_list()))
    return _first_covering(written, paths)


@lru_cache(maxsize=64)
def _remembered_covering(written: tuple[str, ...], paths: tuple[str, ...]) -> Array:
    return _first_covering(written, pl.Series(paths, dtype=pl.String))


def _first_covering(written: tuple[str, ...], paths: pl.Series) -> Array:
    positions: Array = np.argmax([paths.str.contains(path_pattern(path)).to_numpy() for path in written], axis=0)
    return positions


def path_pattern(path: str) -> str:
    """Return a pattern for the paths of the parts that lie at or under this one."""
    if not path.startswith("$"):
        raise ValueError(f"{path}: at character 1, a path starts with $.")
    pattern = "^"
    position = 1
    while position < len(path):
        step = _STEP.match(path, position)
        if not step or (step["deep"] and step.end() == len(path)):
            raise ValueError(f"{path}: at character {position + 1}, use .name, [0], [*], .* or ..name.")
        pattern += _step_pattern(step)
        position = step.end()
    return pattern + r"(?:$|[\x01\x02])"


def _step_pattern(step: re.Match[str]) -> str:
    if step["deep"]:
        return "(?s:.*)"
    if step["any"]:
        return r"[\x01\x02][^\x01\x02]*"
    if step["index"]:
        return rf"\x02{int(step['index'])}"
    name = step["quoted"][1:-1] if step["quoted"] else step["name"]
    return r"\x01" + "".join(f"\\x{{{ord(character):x}}}" for character in name)


def count_steps(path: str) -> tuple[int, int]:
    """Return how many of the path's steps name a key or an index, and how many steps it has."""
    steps = list(_STEP.finditer(path, 1))
    return sum(not (step["any"] or step["deep"]) for step in steps), len(steps)
