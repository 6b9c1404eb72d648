"""Decides, by one rule for all of maskgov, in which encoding a file is read."""

import codecs
from functools import partial
from io import BytesIO
from itertools import chain
from typing import IO

from governance.errors import Refusal

BYTE_ORDER_MARK = "\ufeff"
_BLOCK_BYTES = 2**18
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's mark starts with UTF-16's


class NotText(Refusal):
    """The bytes are no text, or are UTF-16 without a byte-order mark."""

    def __init__(self) -> None:
        super().__init__("The file is not readable text. Save it as UTF-8.")


def encoding_in(stream: IO[bytes], declared: str | None = None) -> str:
    """Return a file's encoding.

    That is the one of its byte-order mark; else UTF-8, if the whole file is valid in it; else the declared one, or
    Windows-1252.
    """
    fallback = codecs.lookup(declared or "cp1252").name.removesuffix("-sig")
    start = stream.read(_BLOCK_BYTES)
    for encoding in _MARKED:
        if start.startswith(BYTE_ORDER_MARK.encode(encoding)):
            return encoding
    if fallback.startswith("utf"):
        return fallback
    blocks = chain([start], iter(partial(stream.read, _BLOCK_BYTES), b""))
    is_ascii = True
    try:
        for text in codecs.iterdecode(blocks, "utf-8"):
            is_ascii &= text.isascii()
    except UnicodeError:
        if b"\0" in start:
            raise NotText from None
        return fallback
    return fallback if declared and is_ascii else "utf-8"


def text_of(content: bytes) -> str:
    """Decode a small file from another product, which may have been saved on Windows."""
    text = content.decode(encoding_in(BytesIO(content)), "replace").removeprefix(BYTE_ORDER_MARK)
    if "\0" in text:
        raise NotText
    return text
