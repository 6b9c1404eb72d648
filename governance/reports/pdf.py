"""Streams a signed PDF of any length. ReportLab and pypdf each hold a whole document in memory."""

import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pypdf import PdfReader
from pypdf.generic import DictionaryObject, IndirectObject, NameObject, PdfObject, TextStringObject

from governance.audit import signatures
from governance.canonical import canonical_json
from governance.reports.blocks import Block
from governance.reports.pages import Pages

_CATALOG, _PAGE_TREE, _INFO = 1, 2, 3
_SIGNATURE = re.compile(rb"%maskgov-signature (\{[^\n]*\})\n(startxref\n(\d+)\n%%EOF\n)\Z")


def signed_pdf(title: str, blocks: Iterable[Block], *, footer: str, wide: bool = False) -> Iterator[bytes]:
    """The signature is a comment before the last three lines, and covers every other byte."""
    joiner, content = _Joiner(), hashlib.sha256()
    for chunk in joiner.join(title, Pages(footer, wide=wide).parts(blocks)):
        content.update(chunk)
        yield chunk
    ending = f"startxref\n{joiner.index_at}\n%%EOF\n".encode()
    content.update(ending)
    yield (
        f"%maskgov-signature {canonical_json(signatures.signed({'pdf_sha256': content.hexdigest()}))}\n".encode()
        + ending
    )


def is_signed_pdf(content: bytes, public_key: str) -> bool:
    if not (found := _SIGNATURE.search(content, max(len(content) - 1024, 0))):
        return False
    try:
        statement = json.loads(found[1])
    except ValueError:
        return False
    digest = hashlib.sha256(content[: found.start()] + found[2]).hexdigest()
    return statement.get("pdf_sha256") == digest and signatures.is_signed_by(public_key, statement)


class _Joiner:
    """Copies each part's pages out under new object numbers, and remembers only where they went."""

    def __init__(self) -> None:
        self._offsets, self._pages, self._size = dict[int, int](), list[int](), 0
        self._last_number, self.index_at = _INFO, 0

    def join(self, title: str, parts: Iterable[bytes]) -> Iterator[bytes]:
        yield self._counted(b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n")
        for part in parts:
            yield b"".join(self._copy(PdfReader(io.BytesIO(part))))
        kids = " ".join(f"{number} 0 R" for number in self._pages)
        yield self._object(_CATALOG, f"<< /Type /Catalog /Pages {_PAGE_TREE} 0 R /Lang (en) >>".encode())
        yield self._object(_PAGE_TREE, f"<< /Type /Pages /Count {len(self._pages)} /Kids [{kids}] >>".encode())
        yield self._object(_INFO, _spelt(DictionaryObject({NameObject("/Title"): TextStringObject(title)})))
        self.index_at, count = self._size, self._last_number + 1
        index = "".join(f"{self._offsets[number]:010} 00000 n \n" for number in range(1, count))
        trailer = f"trailer\n<< /Size {count} /Root {_CATALOG} 0 R /Info {_INFO} 0 R >>\n"
        yield f"xref\n0 {count}\n0000000000 65535 f \n{index}{trailer}".encode()

    def _copy(self, reader: PdfReader) -> Iterator[bytes]:
        tree = reader.root_object.raw_get("/Pages")
        numbers, waiting = {tree.idnum: _PAGE_TREE}, []

        def renumbered(value: Any) -> Any:
            if isinstance(value, IndirectObject):
                if value.idnum not in numbers:
                    numbers[value.idnum] = self._last_number = self._last_number + 1
                    waiting.append(value)
                return IndirectObject(numbers[value.idnum], 0, reader)
            if isinstance(value, dict | list):
                for place, inner in list(dict.items(value) if isinstance(value, dict) else enumerate(value)):
                    value[place] = renumbered(inner)
            return value

        self._pages += [renumbered(page).idnum for page in tree.get_object()["/Kids"]]
        while waiting:
            reference = waiting.pop()
            yield self._object(numbers[reference.idnum], _spelt(renumbered(reference.get_object())))

    def _object(self, number: int, body: bytes) -> bytes:
        self._offsets[number] = self._size
        return self._counted(b"%d 0 obj\n%b\nendobj\n" % (number, body))

    def _counted(self, chunk: bytes) -> bytes:
        self._size += len(chunk)
        return chunk


def _spelt(value: PdfObject) -> bytes:
    written = io.BytesIO()
    value.write_to_stream(written)
    return written.getvalue()
