"""Reads bytes: as text, as compressed bytes, or as runs of text among other bytes. Nothing is ever loaded or run."""

import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from masking.documents.format import DecompressionBudget, Part, PartRole

_CHARACTER = rb"[\t\n\r\x20-\x7e]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
_RUN = re.compile(rb"(?:%s){4,}" % _CHARACTER)
_LONG_RUN = re.compile(rb"[\x20-\x7e](?:%s){7,}" % _CHARACTER)
_CONTROL = re.compile(r"[\x01-\x08\x0b\x0e-\x1f\x7f-\x9f]")
_UTF16 = re.compile(rb"(?:\xff\xfe)?(?:[^\0]\0){4}")
_PICKLE = re.compile(rb"\x80[\x02-\x05].*\.\Z", re.DOTALL)
_NOT_PRINTABLE = bytes([*range(9), 11, 12, *range(14, 32), *range(127, 256)])
_GZIP = 31
_ZLIB = 15
_RAW_DEFLATE = -15
_MOST_COMPRESSIONS = 3


class Content(NamedTuple):
    """This holds the texts found in some bytes, and a function that rebuilds the bytes with new texts."""

    parts: Sequence[Part]
    join: Callable[[Mapping[int, str | None]], bytes]


def encoding_of(data: bytes) -> str | None:
    """Return the encoding in which these bytes are text, if there is one."""
    if _UTF16.match(data):
        candidates = ["utf-16-le"]
    else:
        candidates = ["utf-8", "latin-1"] if b"\0" not in data and _printable_share(data) > 0.7 else ["utf-8"]
    for encoding in candidates:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        # PHP marks private properties with zero bytes, and a fixed-width column is filled up with them.
        if not _CONTROL.search(text) and 4 * text.rstrip("\0").count("\0") <= len(text):
            return encoding
    return None


def _printable_share(data: bytes) -> float:
    return len(data.translate(None, _NOT_PRINTABLE)) / max(len(data), 1)


def _inflated(data: bytes, budget: DecompressionBudget) -> tuple[bytes, int] | None:
    for window in (_GZIP, _ZLIB, _RAW_DEFLATE):
        decompressor = zlib.decompressobj(window)
        try:
            inner = decompressor.decompress(data, budget.left)
        except zlib.error:
            continue
        budget.spend(len(inner))
        if inner and decompressor.eof and not decompressor.unused_data:
            return inner, window
    return None


def _as_text(data: bytes, encoding: str) -> Content:
    return Content([Part(data.decode(encoding))], lambda changes: (changes[0] or "").encode(encoding, "replace"))


def _as_runs(data: bytes, *, is_opaque: bool) -> Content:
    """Return the runs of text among other bytes.

    A new text takes exactly the room of the old one, so that any lengths and offsets in the bytes stay right.
    """
    runs = list((_LONG_RUN if is_opaque else _RUN).finditer(data))
    role = PartRole.AMONG_OPAQUE if is_opaque else PartRole.FRAGMENT
    # An empty part tells readers that the bytes were there.
    parts = [Part(run[0].decode(errors="replace"), "", role) for run in runs] or [Part("", "", role)]

    def join(changes: Mapping[int, str | None]) -> bytes:
        result = bytearray(data)
        for position, text in changes.items():
            start, end = runs[position].span()
            fitting = (text or "").encode()[: end - start].decode(errors="ignore").encode()
            result[start:end] = fitting.ljust(end - start)
        return bytes(result)

    return Content(parts, join)


def content_of(data: bytes, budget: DecompressionBudget, *, takes_runs: bool, depth: int = 0) -> Content | None:
    """Return the texts in these bytes, decompressing them if need be, or None if they show no sign of text."""
    if encoding := encoding_of(data):
        return _as_text(data, encoding)
    if depth < _MOST_COMPRESSIONS and (found := _inflated(data, budget)):
        inflated, window = found
        inner = content_of(inflated, budget, takes_runs=takes_runs, depth=depth + 1)
        if inner:
            return Content(inner.parts, lambda changes: zlib.compress(inner.join(changes), wbits=window))
    if takes_runs and (_PICKLE.match(data) or (len(data) >= 24 and _printable_share(data) > 0.7)):
        return _as_runs(data, is_opaque=False)
    return None


def any_content_of(data: bytes, budget: DecompressionBudget) -> Content:
    return content_of(data, budget, takes_runs=True) or _as_runs(data, is_opaque=True)
