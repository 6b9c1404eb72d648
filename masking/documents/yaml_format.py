"""Reads YAML as a stream of events, and writes it back. Nothing is constructed, so tags and aliases do nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import yaml

from masking.documents.format import (
    INDEX_MARK,
    KEY_MARK,
    DecompressionBudget,
    DocumentFormat,
    ParsedDocument,
    Part,
    PartRole,
    Span,
    one_by_one,
    refuse_if_too_deep,
    spliced,
)

_RESOLVER = yaml.resolver.Resolver()
_PROPERTIES = re.compile(r"(?:[!&]\S*\s+)*")
_PLAIN = re.compile(r"[\w+$/(.](?:[\w@+$/().=' -]|:(?=\w))*(?<! )")
_NULLS = ("~", "null", "Null", "NULL")
_COMMENT = re.compile(r"#[^\n]*")


@dataclass
class _Collection:
    path: str
    is_mapping: bool
    count: int = 0
    key: str = ""

    @property
    def expects_key(self) -> bool:
        return self.is_mapping and self.count % 2 == 0

    @property
    def next_path(self) -> str:
        # Ruby writes a symbol with a colon before it.
        return self.path + (KEY_MARK + self.key.removeprefix(":") if self.is_mapping else f"{INDEX_MARK}{self.count}")


def _type_of(plain: str) -> str:
    return str(_RESOLVER.resolve(yaml.ScalarNode, plain, (True, False)))  # type: ignore[no-untyped-call]


def _written(event: yaml.ScalarEvent, ending: str, text: str | None) -> str:
    """Write a text as a YAML scalar. It is unquoted if its original was, and if it still reads as the same type."""
    if text is None:
        return "null" + ending
    fits = _PLAIN.fullmatch(text.removeprefix(":").removeprefix("-")) and _type_of(text) == _type_of(event.value)
    if not event.style and fits:
        return text + ending
    if event.style == "'" and text.isprintable():
        return "'" + text.replace("'", "''") + "'" + ending
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30).rstrip("\n") + ending


def _scalar(text: str, event: yaml.ScalarEvent, start: int, end: int, path: str, *, is_key: bool) -> Span:
    properties = _PROPERTIES.match(text, start, end)
    start = properties.end() if properties else start
    raw = text[start:end]
    ending = raw[len(raw.rstrip()) :]  # a block takes the line break after it
    if is_key:
        role = PartRole.KEY
    elif not event.style and _type_of(event.value).endswith(("int", "float", "bool")):
        role = PartRole.BARE
    else:
        role = PartRole.STRING
    return Span(start, end, Part(event.value, path, role), partial(_written, event, ending))


def _scalars(text: str) -> Iterator[Span]:
    open_ones: list[_Collection] = []
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        parent = open_ones[-1] if open_ones else None
        if isinstance(event, yaml.CollectionStartEvent):
            open_ones.append(_Collection(parent.next_path if parent else "", isinstance(event, yaml.MappingStartEvent)))
            refuse_if_too_deep(len(open_ones), "YAML")
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            open_ones.pop()
            parent = open_ones[-1] if open_ones else None
        elif isinstance(event, yaml.ScalarEvent) and event.start_mark and event.end_mark:
            is_key = bool(parent and parent.expects_key)
            if parent and is_key:
                parent.key = event.value
            if event.value and (event.style or event.value not in _NULLS):
                path = parent.next_path if parent else ""
                yield _scalar(text, event, event.start_mark.index, event.end_mark.index, path, is_key=is_key)
        if parent:
            parent.count += 1


def _split(text: str, budget: DecompressionBudget) -> ParsedDocument | None:
    try:
        scalars = list(_scalars(text))
    except (yaml.YAMLError, UnicodeError):
        return None
    if any(scalar.part.text == text for scalar in scalars):  # only the text itself
        return None
    spans = []
    done = 0
    for scalar in [*scalars, None]:
        for comment in _COMMENT.finditer(text, done, scalar.start if scalar else len(text)):
            spans.append(Span(*comment.span(), Part(comment[0], "", PartRole.MARKUP), lambda new: new or ""))
        if scalar:
            spans.append(scalar)
            done = scalar.end
    return spliced(text, spans)


# Without its opening line, it must have two keys in small letters: a note may well begin with "Phone:".
_KEY = r":?[a-z_][\w-]*:"
YAML = DocumentFormat(
    "YAML", rf"^(?:---[ \r\n]|%YAML|{_KEY}(?: [^\n]*)?\n(?: *{_KEY}(?:\s|$)| *- ))", one_by_one(_split), lead="{}: "
)
