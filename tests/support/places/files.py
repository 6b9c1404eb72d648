import csv
import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.places import Place

_READERS = {"int": int, "money": Decimal, "date": date.fromisoformat, "text": str, "short": str}


def _typed(columns, rows):
    readers = [_READERS[kind] for kind in columns.values()]
    return [[None if value is None else read(value) for read, value in zip(readers, row, strict=True)] for row in rows]


def _texts(rows):
    return [tuple(None if value is None else str(value).removesuffix(" 00:00:00") for value in row) for row in rows]


class CsvPlace(Place):
    has_nulls, ending = False, ".csv"

    def __init__(self, request):
        self.folder = request.getfixturevalue("world").folder()
        self.url = self.folder.url

    def table(self, name):
        return name + self.ending

    def put(self, name, columns, rows):
        self.folder.write(name + self.ending, self.content(columns, rows))

    def rows(self, name):
        return self.parsed(self.folder.read(name + self.ending))

    def state(self):
        return self.folder.contents()

    def content(self, columns, rows):
        csv.writer(text := io.StringIO()).writerows([columns, *rows])
        return text.getvalue().encode()

    def parsed(self, content):
        return list(map(tuple, csv.reader(io.StringIO(content.decode(), newline=""))))[1:]


class GzipPlace(CsvPlace):
    ending = ".csv.gz"

    def content(self, columns, rows):
        return gzip.compress(super().content(columns, rows))

    def parsed(self, content):
        return super().parsed(gzip.decompress(content))


class ParquetPlace(CsvPlace):
    has_nulls, ending = True, ".parquet"

    def content(self, columns, rows):
        types = {"int": pa.int32(), "money": pa.decimal128(10, 2), "date": pa.date32()}
        schema = pa.schema({name: types.get(kind, pa.string()) for name, kind in columns.items()})
        records = [dict(zip(columns, row, strict=True)) for row in _typed(columns, rows)]
        pq.write_table(pa.Table.from_pylist(records, schema), file := io.BytesIO())
        return file.getvalue()

    def parsed(self, content):
        return _texts(row.values() for row in pq.ParquetFile(io.BytesIO(content)).read().to_pylist())


class JsonPlace(CsvPlace):
    has_nulls, ending = True, ".jsonl"

    def content(self, columns, rows):
        records = (dict(zip(columns, row, strict=True)) for row in _typed(columns, rows))
        lines = (json.dumps(r, default=lambda v: float(v) if isinstance(v, Decimal) else str(v)) for r in records)
        return "\n".join(lines).encode()

    def parsed(self, content):
        return _texts(json.loads(line, parse_float=Decimal).values() for line in content.splitlines())


class ExcelPlace(CsvPlace):
    ending = ".xlsx"

    def table(self, name):
        return f"{name}.xlsx#{name}"

    def put(self, name, columns, rows):
        self._title = name
        super().put(name, columns, rows)

    def content(self, columns, rows):
        book = openpyxl.Workbook()
        book.active.title = self._title
        for row in [list(columns), *_typed(columns, rows)]:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        book.save(file := io.BytesIO())
        return file.getvalue()

    def parsed(self, content):
        sheet = openpyxl.load_workbook(io.BytesIO(content)).active
        assert all(cell.data_type != "f" for row in sheet for cell in row)
        assert all(isinstance(cell.value, datetime) for cell in sheet["C"][1:] if cell.value)
        return _texts(sheet.iter_rows(min_row=2, max_col=len([c for c in sheet[1] if c.value]), values_only=True))


class FixedPlace(CsvPlace):
    """One address declares one layout, so every table here has the first of these columns."""

    ending, names, width = ".txt", ["id", "email", "born", "paid", "note"], 60

    def __init__(self, request):
        super().__init__(request)
        self.url += "?header=1&columns=" + ",".join(f"{name}:{self.width}" for name in self.names)

    def content(self, columns, rows):
        return "".join(
            "".join((value or "").ljust(self.width) for value in row) + "\n" for row in [columns, *rows]
        ).encode()

    def parsed(self, content):
        lines = content.decode().splitlines()[1:]
        return [tuple(line[at : at + self.width].strip() for at in range(0, len(line), self.width)) for line in lines]


KINDS = {
    "csv": CsvPlace,
    "gzip": GzipPlace,
    "parquet": ParquetPlace,
    "jsonl": JsonPlace,
    "excel": ExcelPlace,
    "fixed": FixedPlace,
}
