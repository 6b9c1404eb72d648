"""Reads a YAML or JSON document into plain values, refusing what would silently change its meaning."""

import json
from collections.abc import Iterable
from typing import Any

import yaml

from governance.errors import Refusal

LARGEST_DOCUMENT = 20 * 2**20
_MOST_VALUES = 2_000_000
_TOO_MANY = f"The document holds more than {_MOST_VALUES:,} values. Apply it in parts."
_MOST_YAML_NODES = 500_000
"""A node takes several hundred bytes while the document is read."""
_DEEPEST = 30
_TOO_DEEP = f"The document is nested more than {_DEEPEST} deep."


def read_document(content: bytes, *, as_yaml: bool = False) -> Any:
    if len(content) > LARGEST_DOCUMENT:
        raise Refusal("The document is larger than 20 MB. Apply it in parts.")
    try:
        as_json = not as_yaml and is_json(content)
        document = json.loads(content, object_pairs_hook=_mapping) if as_json else _read_yaml(content)
        _check_size(document)
    # The parsers' own messages quote the text, which may hold a password.
    except json.JSONDecodeError as error:
        raise Refusal(f"The JSON is not valid at line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):
            raise Refusal(_TOO_DEEP) from None
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise Refusal(
            f"The YAML is not valid{place}. Indent with spaces, and quote text that holds : # or *."
        ) from None
    except (yaml.YAMLError, ValueError):
        raise Refusal("The document is not readable text. Save it as UTF-8.") from None
    except RecursionError:
        raise Refusal(_TOO_DEEP) from None
    return document


def is_json(content: bytes) -> bool:
    return content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")


def _mapping(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for name, value in pairs:
        if name in mapping:
            raise Refusal(f"{name} appears twice in one place, and only one could count. Remove the other.")
        mapping[name] = value
    return mapping


class _Loader(yaml.CSafeLoader):
    """Names and values stay as typed: YAML would read the column `no` as false, and the password 0123 as 83."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        merged: dict[str, Any] = {}
        own = []
        for name, value in node.value:
            built = self.construct_object(value, deep=True)
            if not isinstance(name, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem_mark=name.start_mark)
            if name.tag != "tag:yaml.org,2002:merge":
                own.append((name.value, built))
                continue
            for shared in built if isinstance(built, list) else [built]:
                if not isinstance(shared, dict):
                    raise yaml.MarkedYAMLError(problem_mark=value.start_mark)
                merged = shared | merged
        return merged | _mapping(own)


for _kind in ("bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda loader, node: node.value)


def _read_yaml(content: bytes) -> Any:
    """Load YAML, after measuring its size and depth from the parser's events, which take no memory."""
    values = written = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if isinstance(event, yaml.NodeEvent):
            written += 1
            values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > _DEEPEST + 1:
            raise RecursionError
        if written > _MOST_YAML_NODES:
            raise Refusal(
                f"The YAML has more than {_MOST_YAML_NODES:,} names and values. Apply it in parts, or as JSON."
            )
        if values > 2 * _MOST_VALUES:  # names count here too
            raise Refusal(_TOO_MANY)
    return yaml.load(content, _Loader)  # noqa: S506


def _check_size(document: Any) -> None:
    """Refuse a document that is too large or too deep. Aliases can make a small file stand for a huge one."""
    waiting = [(document, 0)]
    seen = 0
    while waiting:
        value, depth = waiting.pop()
        if depth > _DEEPEST:
            raise RecursionError
        if isinstance(value, str):
            value.encode()  # JSON can spell half a character
        elif isinstance(value, dict | list):
            seen += len(value)
            if seen > _MOST_VALUES:
                raise Refusal(_TOO_MANY)
            waiting += [
                (inner, depth + 1) for inner in ([*value, *value.values()] if isinstance(value, dict) else value)
            ]
