"""Parses paths such as $.contact.email, which name parts of a document."""

import re

_STEP = re.compile(
    r"""(?P<deep>\.\.)|\.?(?P<any>\*|\[\*\])|\[(?P<index>\d+)\]|\[(?P<quoted>"[^"]*"|'[^']*')\]"""
    r"|(?:(?<=\.)|\.)(?P<name>[^.\[\]*]+)"
)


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
