"""Reads and writes the formats that do not nest: hstore, the fields of a web form, and delimited lists."""

import re
from functools import partial
from urllib.parse import quote_plus, unquote_plus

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
    spliced,
)
from masking.tokens import QUOTED

_PAIR = rf"({QUOTED})\s*=>\s*({QUOTED}|NULL)"
_FIELD = r"([\w.%\[\]-]+)=([^&=\s]*)"


def _unquoted(text: str) -> str:
    return re.sub(r"(?s)\\(.)", r"\1", text[1:-1])


def _quoted(text: str | None) -> str:
    return "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _split_hstore(text: str, budget: DecompressionBudget) -> ParsedDocument:
    spans = []
    for pair in re.finditer(_PAIR, text, re.DOTALL):
        key = _unquoted(pair[1])
        spans.append(Span(*pair.span(1), Part(key, KEY_MARK + key, PartRole.KEY), _quoted))
        if pair[2] != "NULL":
            spans.append(Span(*pair.span(2), Part(_unquoted(pair[2]), KEY_MARK + key), _quoted))
    return spliced(text, spans)


def _as_field(original: str, text: str | None) -> str:
    """Escape a text for a form field. A character that the original left unescaped stays unescaped."""
    return quote_plus(text or "", safe="#*" + "".join(set(original) & set("@:/,[]")))


def _split_form(text: str, budget: DecompressionBudget) -> ParsedDocument:
    spans = []
    for field in re.finditer(_FIELD, text):
        key = unquote_plus(field[1])
        spans.append(Span(*field.span(1), Part(key, KEY_MARK + key, PartRole.KEY), partial(_as_field, field[1])))
        spans.append(Span(*field.span(2), Part(unquote_plus(field[2]), KEY_MARK + key), partial(_as_field, field[2])))
    return spliced(text, spans)


def _split_list(text: str, budget: DecompressionBudget) -> ParsedDocument:
    separator = next((sign for sign in "\n;|" if sign in text), ",")
    other = f"[^{re.escape(separator)}]"
    entries = re.finditer(rf"(?=\S){other}+(?<=\S)", text)
    spans = [
        Span(*entry.span(), Part(entry[0], f"{INDEX_MARK}{index}", PartRole.FRAGMENT), lambda new: new or "")
        for index, entry in enumerate(entries)
    ]
    return spliced(text, spans)


HSTORE = DocumentFormat("hstore", rf"(?s)^{_PAIR}(?:,\s*{_PAIR})*$", one_by_one(_split_hstore))
FORM = DocumentFormat("form", rf"^{_FIELD}(?:&{_FIELD})+$", one_by_one(_split_form), lead="{}=")
LIST = DocumentFormat("list", r"\S", one_by_one(_split_list))
"""Any text could be a list, so a text is read as one only where a rule says so."""
