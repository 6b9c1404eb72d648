"""Signs a PDF, and checks its signature."""

import hashlib
import json
import re
from collections.abc import Iterable

from governance.audit import signatures
from governance.audit.public_keys import is_signed_by
from governance.canonical import canonical_json
from governance.reports.blocks import Block
from governance.reports.pages import Pages

_SIGNATURE = re.compile(rb"%maskgov-signature (\{[^\n]*\})\n(startxref\n(\d+)\n%%EOF\n)\Z")


def signed_pdf(title: str, blocks: Iterable[Block], *, footer: str, wide: bool = False) -> bytes:
    """Draw and sign a PDF. The signature is a comment before the last three lines, and covers every other byte."""
    content = Pages(title, footer, wide=wide).draw(blocks)
    statement = signatures.signed({"pdf_sha256": hashlib.sha256(content).hexdigest()})
    comment = f"%maskgov-signature {canonical_json(statement)}\n".encode()
    ending = content.rindex(b"startxref\n")
    return content[:ending] + comment + content[ending:]


def is_signed_pdf(content: bytes, public_key: str) -> bool:
    found = _SIGNATURE.search(content, max(len(content) - 1024, 0))
    if not found:
        return False
    try:
        statement = json.loads(found[1])
    except ValueError:
        return False
    digest = hashlib.sha256(content[: found.start()] + found[2]).hexdigest()
    return statement.get("pdf_sha256") == digest and is_signed_by(public_key, statement)
