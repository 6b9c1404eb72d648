"""Lays headings, text and tables out on PDF pages."""

import io
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import pymupdf_fonts
from reportlab import rl_config
from reportlab.lib.pagesizes import A4, landscape
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

from governance.reports.blocks import Block, Heading, TableBlock

PLAIN = "figo"
BOLD = "figbo"
_MARGIN = 42
_SIZE = 8.5
_LEADING = 11.5
_PADDING = 3.5
_INK = "#17212b"
_QUIET = "#566372"
_ACCENT = "#0b6b63"
_RULE = "#d5dce3"
# Spelling each stream in ASCII is slow, and no reader needs it.
rl_config.useA85 = False  # type: ignore[attr-defined]


@cache
def _known_characters() -> frozenset[str]:
    fonts = [TTFont(name, io.BytesIO(pymupdf_fonts.myfont(name))) for name in (PLAIN, BOLD)]
    for font in fonts:
        pdfmetrics.registerFont(font)
    # The font has Hebrew and Arabic letters, but they would be drawn backwards.
    return frozenset(chr(point) for point in fonts[0].face.charToGlyph if point >= 0x20 and not 0x590 <= point < 0x900)


@lru_cache(maxsize=10_000)
def _width(text: str, font: str, size: float) -> float:
    return float(pdfmetrics.stringWidth(text, font, size))


def wrap(text: str, width: float, font: str = PLAIN, size: float = _SIZE) -> list[str]:
    """Break text into lines. A character that the font lacks is spelt by its number, so that nothing is lost."""
    known = _known_characters()
    lines = []
    for paragraph in text.splitlines() or [""]:
        if not known.issuperset(paragraph):
            paragraph = "".join(c if c in known else " " if c.isspace() else f"[U+{ord(c):04X}]" for c in paragraph)
        line = ""
        used = 0.0
        for word in paragraph.split(" "):
            fits = _width(word, font, size) <= width
            for number, piece in enumerate([word] if fits else word):
                gap = " " if line and not number else ""
                needed = _width(gap, font, size) + _width(piece, font, size)
                if line and used + needed > width:
                    lines.append(line)
                    line = piece
                    used = _width(piece, font, size)
                else:
                    line = line + gap + piece
                    used = used + needed
        lines.append(line)
    return lines


class Pages:
    def __init__(self, title: str, footer: str, *, wide: bool) -> None:
        self._size = landscape(A4) if wide else A4
        self._width = self._size[0] - 2 * _MARGIN
        self._number = 1
        self._footer = wrap(footer, self._width - 60)[0]
        self._canvas = Canvas(io.BytesIO(), self._size, initialFontName=PLAIN, lang="en")
        self._canvas.setTitle(title)
        self._canvas.setAuthor("maskgov")
        self._canvas.setSubject("")
        self._y = self._size[1] - _MARGIN

    def draw(self, blocks: Iterable[Block]) -> bytes:
        for block in blocks:
            if isinstance(block, Heading):
                self._heading(block)
                continue
            table = TableBlock([1], [[block]]) if isinstance(block, str) else block
            self._header(table)
            for row in table.rows:
                self._row(table, [str(cell) for cell in row])
            self._y -= 6
        self._draw_footer()
        return bytes(self._canvas.getpdfdata())

    def _heading(self, heading: Heading) -> None:
        if self._y < _MARGIN + 90:
            self._turn()
        self._y -= heading.size * 0.7
        for line in wrap(heading.text, self._width, BOLD, heading.size):
            self._y -= heading.size * 1.2
            self._draw([line], _MARGIN, self._y + _LEADING, BOLD, _ACCENT if heading.size > 10 else _INK, heading.size)
        self._y -= 6

    def _header(self, table: TableBlock) -> None:
        if table.header:
            self._row(table, table.header, is_header=True)

    def _row(self, table: TableBlock, cells: Sequence[str], *, is_header: bool = False) -> None:
        widths = [self._width * share / sum(table.widths) for share in table.widths]
        font = BOLD if is_header else PLAIN
        has_labels = len(widths) > 1 and not table.header
        columns = [wrap(cell, width - 8, font) for cell, width in zip(cells, widths, strict=True)]
        while any(columns):
            room = int((self._y - _MARGIN - 2 * _PADDING) // _LEADING)
            height = max(map(len, columns))
            if room < min(height, 8):  # a taller row is split between pages
                self._turn()
                if not is_header:
                    self._header(table)
                continue
            x = float(_MARGIN)
            for number, (lines, width) in enumerate(zip(columns, widths, strict=True)):
                self._draw(lines[:room], x, self._y, font, _QUIET if is_header or (has_labels and not number) else _INK)
                x += width
            columns = [lines[room:] for lines in columns]
            self._y -= min(height, room) * _LEADING + _PADDING
            if len(widths) > 1:
                self._canvas.setStrokeColor(_RULE)
                self._canvas.setLineWidth(0.5)
                self._canvas.line(_MARGIN, self._y - 1.5, _MARGIN + self._width, self._y - 1.5)
                self._y -= 1.5

    def _draw(self, lines: Sequence[str], x: float, top: float, font: str, colour: str, size: float = _SIZE) -> None:
        if any(lines):
            text = self._canvas.beginText(x, top - _LEADING)
            text.setFont(font, size, _LEADING)
            text.setFillColor(colour)
            text.textLines(list(lines))
            self._canvas.drawText(text)

    def _draw_footer(self) -> None:
        self._draw([self._footer], _MARGIN, _MARGIN - 6, PLAIN, _QUIET, 7.5)
        self._draw([f"Page {self._number}"], _MARGIN + self._width - 40, _MARGIN - 6, PLAIN, _QUIET, 7.5)

    def _turn(self) -> None:
        self._draw_footer()
        self._canvas.showPage()
        self._number += 1
        self._y = self._size[1] - _MARGIN
