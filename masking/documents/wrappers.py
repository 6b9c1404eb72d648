"""Reads and writes the encodings that wrap a text: bytes, hexadecimal, base64, and URL and HTML escapes."""

import base64
import html
import re
import textwrap
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import quote, unquote

import numpy as np
import polars as pl

from masking.documents.content import Content, any_content_of, content_of
from masking.documents.format import (
    DecompressionBudget,
    DocumentFormat,
    ParsedDocument,
    ParsedDocuments,
    Part,
    PartRole,
    one_by_one,
)

BYTES_PATTERN = r"^\\x(?:[0-9a-fA-F]{2})*$"
# Mail and YAML break base64 into long lines.
_BASE64 = r"(?:(?:[A-Za-z0-9+/]{60,}\r?\n *)+|[A-Za-z0-9+/_-]{9})[A-Za-z0-9+/_-]+={0,2}"
_HEX_START = r"(?:(?:[2-7][0-9a-f]|0[9ad]){6}|1f8b08|78(?:01|5e|9c|da)|800[2-5])"
ENCODED_RUN = r"(?:[A-Za-z0-9+/]{60,}\r?\n *)+[A-Za-z0-9+/]*={0,2}|[A-Za-z0-9+/_-]{16,}={0,2}"
_MAY_BE_ENCODED = rf"[a-z][0-9+/_-]*[A-Z].*[A-Z]|[A-Z].*[a-z][0-9+/_-]*[A-Z]|^(?i:(?:0?x)?{_HEX_START}[0-9a-f]+)$"
_SHORTEST = 12
_TO_STANDARD = str.maketrans("-_", "+/")
_TO_URL_SAFE = str.maketrans("+/", "-_")

Read = Callable[[bytes, DecompressionBudget], Content | None]


def _split(content: Content | None, write: Callable[[bytes], str]) -> ParsedDocument | None:
    return ParsedDocument(content.parts, lambda changes: write(content.join(changes))) if content else None


def _split_bytes(read: Read, text: str, budget: DecompressionBudget) -> ParsedDocument | None:
    return _split(read(bytes.fromhex(text[2:]), budget), lambda data: "\\x" + data.hex())


def _split_hex(read: Read, text: str, budget: DecompressionBudget) -> ParsedDocument | None:
    found = re.fullmatch(r"(0?x|)((?:[0-9a-fA-F]{2}){10,})", text)
    if not found or text.isdigit():
        return None

    def write(data: bytes) -> str:
        return found[1] + (data.hex().upper() if found[2].isupper() else data.hex())

    return _split(read(bytes.fromhex(found[2]), budget), write)


def _split_base64(read: Read, text: str, budget: DecompressionBudget) -> ParsedDocument | None:
    letters = "".join(text.split()).rstrip("=")
    if len(letters) < _SHORTEST - 2 or len(letters) % 4 == 1:
        return None
    is_padded = "=" in text or (len(letters) % 4 == 0 and not re.search("[-_]", text))
    is_url_safe = bool(re.search("[-_]", text)) or not (is_padded or re.search("[+/]", text))
    lines = re.match(r"(\S+)(\s+)\S", text)

    def write(data: bytes) -> str:
        written = base64.b64encode(data).decode()
        written = written.translate(_TO_URL_SAFE) if is_url_safe else written
        written = written if is_padded else written.rstrip("=")
        written = lines[2].join(textwrap.wrap(written, len(lines[1]))) if lines else written
        return written + text[len(text.rstrip()) :]

    return _split(read(base64.b64decode(letters.translate(_TO_STANDARD) + "=="), budget), write)


def _split_encoded(read: Read, text: str, budget: DecompressionBudget) -> ParsedDocument | None:
    return _split_hex(read, text, budget) or _split_base64(read, text, budget)


def _fragment(text: str) -> ParsedDocument:
    return ParsedDocument([Part(text, "", PartRole.FRAGMENT)], lambda changes: changes[0] or "")


def _split_embedded(text: str, budget: DecompressionBudget) -> ParsedDocument | None:
    """Cut a text into its encoded runs, as in a signed session or a link, and what lies between them."""
    pieces: list[tuple[str, ParsedDocument]] = []
    done = 0
    for run in re.finditer(ENCODED_RUN, text):
        # The slashes of a path are also letters of base64.
        steps = re.compile(r"[^/]{16,}").finditer(text, *run.span()) if "/" in run[0] and "\n" not in run[0] else ()
        for candidate in (run, *steps):
            if candidate.start() >= done and (inner := _split_encoded(_text_or_runs, candidate[0], budget)):
                between = text[done : candidate.start()]
                pieces += [(between, _fragment(between)), (candidate[0], inner)]
                done = candidate.end()
    if not pieces:
        return None
    pieces.append((text[done:], _fragment(text[done:])))

    def join(changes: Mapping[int, str | None]) -> str:
        written = []
        first = 0
        for original, split in pieces:
            own = {n: changes[first + n] for n in range(len(split.parts)) if first + n in changes}
            written.append(split.join(own) if own else original)
            first += len(split.parts)
        return "".join(written)

    return ParsedDocument([part for _, split in pieces for part in split.parts], join)


def _if_encoded(
    split: Callable[[str, DecompressionBudget], ParsedDocument | None], runs: str
) -> Callable[[pl.Series, DecompressionBudget], ParsedDocuments]:
    """Return a parser that skips slugs, paths, hashes and UUIDs, which are long runs but encode nothing."""
    cut_each = one_by_one(split)

    def cut(texts: pl.Series, budget: DecompressionBudget) -> ParsedDocuments:
        found = pl.DataFrame({"run": texts.str.extract_all(runs)}).with_row_index().explode("run")
        rows = np.unique(found.filter(pl.col("run").str.contains(_MAY_BE_ENCODED))["index"].to_numpy())
        inner = cut_each(texts.gather(rows), budget)
        return ParsedDocuments(rows[inner.rows].astype(np.int64), inner.parts, inner.join)

    return cut


def _escaped_whole(
    decode: Callable[[str], str], encode: Callable[[str], str], text: str, budget: DecompressionBudget
) -> ParsedDocument:
    return ParsedDocument([Part(decode(text))], lambda changes: encode(changes[0] or ""))


_text_only: Read = partial(content_of, takes_runs=False)
_text_or_runs: Read = partial(content_of, takes_runs=True)
_WHOLE_RUN = rf"^{_BASE64}\s*$"

TEXT_IN_BYTES = DocumentFormat("bytes", BYTES_PATTERN, one_by_one(partial(_split_bytes, _text_only)))
ANY_BYTES = DocumentFormat("bytes", BYTES_PATTERN, one_by_one(partial(_split_bytes, any_content_of)))
ENCODED_TEXT = DocumentFormat("base64 or hex", _WHOLE_RUN, _if_encoded(partial(_split_encoded, _text_only), r"\S{12,}"))
EMBEDDED = DocumentFormat("base64 or hex", r"[A-Za-z0-9+/_-]{16}", _if_encoded(_split_embedded, ENCODED_RUN))
URL_ESCAPED = DocumentFormat(
    "URL escapes",
    r"^(?:%[57][Bb]|[aO]%3[Aa][0-9]|%3[Cc])[\w.~+%*'()!-]*$",
    one_by_one(partial(_escaped_whole, unquote, partial(quote, safe=""))),
)
HTML_ESCAPED = DocumentFormat(
    "HTML escapes",
    r'^(?:[\[{]+\s*&(?:quot|#34);|a:[0-9]+:\{[^"]*&quot;|&lt;\?xml)[^"<>]*$',
    one_by_one(partial(_escaped_whole, html.unescape, html.escape)),
)
