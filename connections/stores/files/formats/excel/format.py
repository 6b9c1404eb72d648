"""Writes a new workbook of values alone.

openpyxl would keep each sheet in a temporary file, cut long texts in silence, and take =1+1 for a formula.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import partial
from xml.sax.saxutils import quoteattr

import polars as pl

from connections.catalogue import Column, Selection
from connections.stores.files.formats.base import (
    File,
    FileBlueprint,
    FileFormat,
    FileSink,
    FileSource,
    Opener,
    spelt_out,
)
from connections.stores.files.formats.excel.reading import MARKS, MOST_BYTES, MOST_ROWS, SheetSource, sheets_of
from connections.stores.files.options import FileOptions
from connections.stores.files.places.base import Stream
from connections.stores.portable import Family, Misfit, Portable
from governance.errors import Refusal
from governance.extras import require_extra
from masking.arrays import where

_LONGEST_TEXT = 32_767
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_RELATED = f"{_SCHEMAS}/officeDocument/2006/relationships"
_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_STYLES = (
    f'<styleSheet xmlns="{_MAIN}"><numFmts count="2"><numFmt numFmtId="164" formatCode="yyyy\\-mm\\-dd"/>'
    '<numFmt numFmtId="165" formatCode="yyyy\\-mm\\-dd\\ hh:mm:ss"/></numFmts>'
    '<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>'
    '</fills><borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs><cellXfs count="4">'
    + "".join(f'<xf numFmtId="{number}" xfId="0" applyNumberFormat="1"/>' for number in (0, 164, 165, 21))
    + '</cellXfs><cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_ESCAPES |= {chr(code): f"_x{code:04X}_" for code in [*range(32), 0xFFFE, 0xFFFF] if chr(code) not in "\t\n\r"}
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?$"
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,3})?"
_TYPED = {Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.BOOLEAN, Family.DATE, Family.TIMESTAMP, Family.TIME}


class Excel(FileFormat):
    endings = (".xlsx",)
    is_text = False

    def sources(self, file: File, options: FileOptions, selected: Selection) -> dict[str, FileSource | None]:
        require_extra("excel")
        return sheets_of(file, options, selected)

    def sink(self, blueprint: FileBlueprint) -> FileSink:
        require_extra("excel")
        return SheetSink(blueprint)

    @contextmanager
    def packing(self, stream: Stream, name: str, sheets: Sequence[str]) -> Iterator[Opener]:
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as package:
            for part, content in _skeleton(sheets).items():
                with package.open(part, "w") as file:
                    file.write((_XML + content).encode())
            yield lambda sheet: package.open(_part(sheets.index(sheet)), "w")


def _part(number: int) -> str:
    return f"xl/worksheets/sheet{number + 1}.xml"


def _skeleton(sheets: Sequence[str]) -> dict[str, str]:
    def relationships(parts: dict[str, str], folder: str = "") -> str:
        links = (
            f'<Relationship Id="rId{number}" Type="{_RELATED}/{kind}" Target="{part.removeprefix(folder)}"/>'
            for number, (part, kind) in enumerate(parts.items(), 1)
        )
        return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{"".join(links)}</Relationships>'

    parts = {_part(number): "worksheet" for number in range(len(sheets))} | {"xl/styles.xml": "styles"}
    kinds = "".join(
        f'<Override PartName="/{part}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/>'
        for part, kind in (parts | {"xl/workbook.xml": "sheet.main"}).items()
    )
    listed = "".join(f'<sheet name={quoteattr(s)} sheetId="{n}" r:id="rId{n}"/>' for n, s in enumerate(sheets, 1))
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types"><Default Extension="rels" '
        f'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>{kinds}</Types>',
        "_rels/.rels": relationships({"xl/workbook.xml": "officeDocument"}),
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATED}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": relationships(parts, "xl/"),
        "xl/styles.xml": _STYLES,
    }


def _days(cells: pl.Series) -> pl.Series:
    """Convert dates to Excel's day numbers, or NULL. Excel has none before 1900, and takes that for a leap year."""
    shaped = cells.set(
        ~cells.str.contains(f"^(?:[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}(?: {_CLOCK})?|{_CLOCK})$").fill_null(False), None
    )
    if not shaped.count():
        return shaped.cast(pl.Float64)
    is_time = shaped.str.slice(2, 1) == ":"
    whole = where(shaped, is_time, lambda times: "1899-12-30 " + times)
    whole = where(whole, whole.str.len_bytes() == 10, lambda dates: dates + " 00:00:00")
    moments = whole.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False).dt.epoch("ms")
    days = moments / 86_400_000 + (date(1970, 1, 1) - date(1899, 12, 30)).days
    return days.set(((days < 61) & ~is_time).fill_null(False), None)


def _contents(cells: pl.Series) -> pl.Series:
    """Return the part of each cell's XML element that follows its reference."""

    def texts(quoted: pl.Series) -> pl.Series:
        escaped = MARKS.read(quoted).str.replace_all("_(x[0-9A-Fa-f]{4}_)", "_x005F_${1}").str.replace_many(_ESCAPES)
        return ' t="inlineStr"><is><t xml:space="preserve">' + escaped + "</t></is></c>"

    def others(bare: pl.Series) -> pl.Series:
        cell = pl.lit(bare)
        days = pl.lit(_days(bare))
        style = cell.str.len_bytes().replace_strict({10: "1"}, default="2")
        style = pl.when(cell.str.slice(2, 1) == ":").then(pl.lit("3")).otherwise(style)
        content = (
            pl.when(days.is_not_null())
            .then(' s="' + style + '"><v>' + days.cast(pl.String))
            .otherwise(cell.replace_strict({"true": ' t="b"><v>1', "false": ' t="b"><v>0'}, default="><v>" + cell))
        )
        return pl.select(content + "</v></c>").to_series()

    return where(cells, cells.str.starts_with('"'), texts, others)


class SheetSink(FileSink):
    def __init__(self, blueprint: FileBlueprint) -> None:
        self.takes_cells = isinstance(blueprint.like, SheetSource)
        self._sheet = blueprint.sheet
        self._name = f"{blueprint.file}#{blueprint.sheet}"
        self._header = list(blueprint.columns)
        self._options = blueprint.options
        if len(self._sheet) > 31 or re.search(r"[][\\/?*:\x00-\x1f]|^'|'$", self._sheet):
            raise Refusal(
                f"{self._name}: a sheet's name has at most 31 characters, and none of []\\/?*: among them. "
                "Correct target_tables."
            )

    def encode(self, values: pl.Series, originals: pl.Series | None, column: Column, name: str) -> pl.Series:
        """Encode the values. One that Excel would round, such as a number of 16 digits, becomes text."""
        values = spelt_out(values, column).replace("", None)
        if (values.str.len_chars() > _LONGEST_TEXT).any():
            raise Misfit(f"a value of more than {_LONGEST_TEXT:,} characters")
        digits = values.str.replace_all("[^0-9]", "").str.strip_chars("0").str.len_bytes()
        is_number = values.str.contains(_NUMBER) & (digits <= 15) & (values.str.len_bytes() < 300)
        may_be_bare = is_number | values.is_in(["true", "false"]) | _days(values).is_not_null()
        was_bare = Portable.of(column).family in _TYPED if originals is None else ~MARKS.is_quoted(originals)
        return MARKS.spell(values, ~(may_be_bare & was_bare))

    def write(self, stream: Stream, batches: Iterable[pl.DataFrame]) -> None:
        width = len(self._header)
        line = 1 if self._options.header is None else self._options.header
        header = MARKS.spell(pl.Series(self._header), pl.Series([True] * width)).to_frame().transpose()
        wide = f'<cols><col min="1" max="{width}" width="20" customWidth="1"/></cols>'  # or dates show as ####
        size = stream.write(f'{_XML}<worksheet xmlns="{_MAIN}">{wide}<sheetData>'.encode())
        size += stream.write(_rendered(header, line)) if line else 0
        for batch in batches:
            content = _rendered(batch, line + 1)
            line = line + batch.height
            size = size + len(content)
            if line + (self._options.trailer or 0) > MOST_ROWS or size > MOST_BYTES - 2**20:
                raise Refusal(f"{self._name} would have over {MOST_ROWS:,} rows or 2 GB. Choose CSV or Parquet.")
            stream.write(content)
        stream.write(
            _rendered(pl.Series(['"End"'] * (self._options.trailer or 0), dtype=pl.String).to_frame(), line + 1)
        )
        stream.write(b"</sheetData></worksheet>")

    def count(self, file: File) -> int:
        from defusedxml.ElementTree import fromstring

        rows = 0
        rest = b""
        with file.open() as stream, zipfile.ZipFile(stream) as package:
            names = [sheet.get("name") for sheet in fromstring(package.read("xl/workbook.xml"))[0]]
            with package.open(_part(names.index(self._sheet))) as part:
                for block in iter(partial(part.read, 2**20), b""):
                    rows = rows + (rest + block).count(b"</row>")
                    rest = block[-5:]
        return rows - (self._options.header != 0) - (self._options.trailer or 0)


def _rendered(batch: pl.DataFrame, first_line: int) -> bytes:
    from openpyxl.utils import get_column_letter

    if not batch.height:
        return b""
    line = pl.lit(pl.int_range(first_line, first_line + batch.height, eager=True).cast(pl.String))
    cells = [
        f'<c r="{get_column_letter(place)}' + line + '"' + pl.lit(_contents(cells))
        for place, cells in enumerate(batch, 1)
    ]
    rows = pl.concat_str('<row r="' + line + '">', *cells, pl.lit("</row>"), ignore_nulls=True)
    return str(pl.select(rows.str.join("")).item()).encode()
