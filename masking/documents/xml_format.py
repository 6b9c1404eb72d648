"""Reads and writes XML with a pattern. Only the built-in entities are expanded, and nothing is fetched."""

import html
import re
from collections.abc import Iterator

from masking.documents.format import (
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

_TOKEN = re.compile(
    r"<!\[CDATA\[(?P<data>.*?)\]\]>|<!--(?P<comment>.*?)-->|<[?!](?P<declaration>[^<>]*)>|</(?P<closing>[\w:.-]+)\s*>"
    r"""|<(?P<opening>[\w:.-]+)(?P<attributes>(?:\s+[\w:.-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'))*)\s*(?P<empty>/?)>"""
    r"|(?P<text>[^<]+)",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([\w:.-]+)\s*=\s*(["'])(.*?)\2""", re.DOTALL)
# HTML is prose with marks in it, and a sentence may run through several of its elements.
_HTML = re.compile(
    r"\s*<(?:!--|(?:!doctype html|html|body|p|div|span|a|b|i|em|strong|br|h[1-6]|[uo]l|table|blockquote|section)\b)",
    re.IGNORECASE,
)


class _MalformedXml(Exception):
    pass


def _escaped(text: str | None) -> str:
    return html.escape(text or "")


def _as_data(text: str | None) -> str:
    return (text or "").replace("]]>", "]]]]><![CDATA[>")


def _attributes(text: str, tag: re.Match[str], path: str) -> Iterator[Span]:
    for attribute in _ATTRIBUTE.finditer(text, *tag.span("attributes")):
        role = PartRole.MARKUP if attribute[1].startswith("xmlns") else PartRole.STRING
        part = Part(html.unescape(attribute[3]), path + KEY_MARK + attribute[1], role)
        yield Span(*attribute.span(3), part, _escaped)


def _spans(text: str) -> Iterator[Span]:
    names: list[str] = []
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if not token:
            raise _MalformedXml
        position = token.end()
        path = "".join(KEY_MARK + name for name in names)
        if token["opening"]:
            yield from _attributes(text, token, path + KEY_MARK + token["opening"])
            if not token["empty"]:
                names.append(token["opening"])
                refuse_if_too_deep(len(names), "XML")
        elif token["closing"]:
            if not names or names.pop() != token["closing"]:
                raise _MalformedXml
        elif token["data"]:
            yield Span(*token.span("data"), Part(token["data"], path), _as_data)
        elif token["text"] and not token["text"].isspace():
            if not names:
                raise _MalformedXml
            yield Span(*token.span(), Part(html.unescape(token["text"]), path), _escaped)
        elif token["comment"] or token["declaration"]:
            group = "comment" if token["comment"] else "declaration"
            yield Span(*token.span(group), Part(token[group], path, PartRole.MARKUP), lambda new: new or "")
    if names:
        raise _MalformedXml


def _split(text: str, budget: DecompressionBudget) -> ParsedDocument | None:
    try:
        return None if _HTML.match(text) else spliced(text, list(_spans(text)))
    except _MalformedXml:
        return None


XML = DocumentFormat("XML", r"^\s*<[?!\w](?s:.*)>\s*$", one_by_one(_split), lead="{}: ")
