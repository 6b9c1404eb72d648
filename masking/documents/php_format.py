"""Reads and writes the format of PHP's serialize(), in which each string states its length in bytes."""

import re
from collections.abc import Mapping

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

# The text is read as Latin-1, in which a character is a byte.
_HEAD = re.compile(r'([sEOC]):([0-9]{1,9}):"|([id]):([^;]{1,400});|a:([0-9]{1,9}):\{|N;|b:[01];|[rR]:[0-9]+;')
_BODY = re.compile(r":([0-9]{1,9}):\{")
_SESSION_KEY = re.compile(r"([\w.-]+)\|")


class _MalformedPhp(Exception):
    pass


def _string(text: str | None) -> str:
    if text is None:
        return "N;"
    raw = text.encode().decode("latin-1")
    return f's:{len(raw)}:"{raw}";'


def _number(text: str | None) -> str:
    if text and re.fullmatch(r"-?(?:0|[1-9][0-9]{0,17})", text):
        return f"i:{text};"
    return f"d:{text};" if text and re.fullmatch(r"-?[0-9]+\.[0-9]+", text) else _string(text)


class _Reader:
    def __init__(self, raw: str) -> None:
        self._raw = raw
        self.position = 0
        self.spans: list[Span] = []

    def whole(self) -> None:
        """Read one value, or a session's names with their values."""
        if not _SESSION_KEY.match(self._raw):
            self._value("", 0)
        while name := _SESSION_KEY.match(self._raw, self.position):
            self.spans.append(Span(name.start(), name.end(1), Part(_decoded(name[1]), "", PartRole.KEY), _unframed))
            self.position = name.end()
            self._value(KEY_MARK + _decoded(name[1]), 0)
        if self.position != len(self._raw):
            raise _MalformedPhp

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        found = pattern.match(self._raw, self.position)
        if not found:
            raise _MalformedPhp
        self.position = found.end()
        return found

    def _sized(self, size: str, ending: str) -> str:
        start = self.position
        end = self.position + int(size)
        if not self._raw.startswith(ending, end):
            raise _MalformedPhp
        self.position = end + len(ending)
        return _decoded(self._raw[start:end])

    def _value(self, path: str, depth: int) -> None:
        refuse_if_too_deep(depth, "PHP-serialised text")
        head = self._take(_HEAD)
        if head[1] == "s":
            part = Part(self._sized(head[2], '";'), path)
            self.spans.append(Span(head.start(), self.position, part, _string))
        elif head[1] == "E":
            self._sized(head[2], '";')
        elif head[1]:
            self._sized(head[2], '"')
            self._object(head[1], path, depth)
        elif head[3]:
            self.spans.append(Span(head.start(), head.end(), Part(_decoded(head[4]), path, PartRole.BARE), _number))
        elif head[5]:
            self._members(int(head[5]), path, depth)

    def _object(self, kind: str, path: str, depth: int) -> None:
        body = self._take(_BODY)
        if kind == "O":
            self._members(int(body[1]), path, depth)
        else:  # a class that writes itself, in any form
            part = Part(self._sized(body[1], "}"), path)
            self.spans.append(Span(body.start(), self.position, part, _own_form))

    def _members(self, count: int, path: str, depth: int) -> None:
        for _ in range(count):
            head = self._take(_HEAD)
            if head[1] == "s":
                key = self._sized(head[2], '";')
                step = KEY_MARK + key.rpartition("\0")[2]  # a private property starts with its class
                write = _string
            elif head[3] == "i":
                key = _decoded(head[4])
                step = INDEX_MARK + key
                write = _number
            else:
                raise _MalformedPhp
            self.spans.append(Span(head.start(), self.position, Part(key, path + step, PartRole.KEY), write))
            self._value(path + step, depth + 1)
        self._sized("0", "}")


def _decoded(raw: str) -> str:
    try:
        return raw.encode("latin-1").decode()
    except UnicodeDecodeError:
        raise _MalformedPhp from None


def _unframed(text: str | None) -> str:
    return (text or "").encode().decode("latin-1")


def _own_form(text: str | None) -> str:
    raw = _unframed(text)
    return f":{len(raw)}:{{{raw}}}"


def _split(text: str, budget: DecompressionBudget) -> ParsedDocument | None:
    raw = _unframed(text)
    reader = _Reader(raw)
    try:
        reader.whole()
    except _MalformedPhp:
        return None
    split = spliced(raw, reader.spans)

    def join(changes: Mapping[int, str | None]) -> str:
        return _decoded(split.join(changes))

    return ParsedDocument(split.parts, join)


PHP = DocumentFormat(
    "PHP-serialised text",
    r'^(?:[\w.-]+\|(?:[idb]:|N;)|(?:[\w.-]+\|)?(?:a:[0-9]+:\{|[sOC]:[0-9]+:"))',
    one_by_one(_split),
)
