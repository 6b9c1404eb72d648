"""What a document is made of. It needs no PDF library, which is loaded only when one is drawn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str
    size: float = 12


@dataclass(frozen=True)
class Table:
    widths: Sequence[float]
    rows: Iterable[Sequence[object]]
    header: Sequence[str] = ()
    """Repeated on each page. Without one, the first column holds labels."""


Block = Heading | Table | str
