"""Defines the blocks of a PDF document, apart from the PDF library, which is loaded only when one is drawn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str
    size: float = 12


@dataclass(frozen=True)
class TableBlock:
    widths: Sequence[float]
    rows: Iterable[Sequence[object]]
    header: Sequence[str] = ()
    """The header is repeated on each page. Without one, the first column holds labels."""


Block = Heading | TableBlock | str
