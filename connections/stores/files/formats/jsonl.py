"""JSON Lines: an object on each line, whose keys are the columns. A cell is a value as the file spells it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice

import numpy as np
import polars as pl

from connections.catalogue import Column, Selection
from connections.stores.files.formats.base import (
    File,
    FileBlueprint,
    FileFormat,
    FileSink,
    FileSource,
    LeftOut,
    check_names,
    looks_like_data,
    without_last_zeros,
)
from connections.stores.files.formats.json_text import is_json, json_of
from connections.stores.files.formats.text import encoding_of, framed, read_lines, write_lines
from connections.stores.files.options import FileOptions
from connections.stores.files.places.base import Stream
from connections.stores.reading import positional
from governance.errors import Refusal
from masking.arrays import where
from masking.columns import ColumnKind
from masking.tokens import QUOTED

_SAMPLED_BATCHES = 2
_PIECE = rf'(?s)[\s,]*(?:{QUOTED}(?:\s*:)?|[\[\]{{}}]|[^\s,"\[\]{{}}]+)'
# By the characters that its values may start with. The first that fits a column is its type.
_TYPES = {
    "JSON number": (ColumnKind.DECIMAL, set("-0123456789")),
    "JSON boolean": (ColumnKind.BOOLEAN, set("tf")),
    "JSON string": (ColumnKind.TEXT, set('"-0123456789tf')),
    "JSON": (ColumnKind.JSON, set('"-0123456789tf[{')),
}


class JsonLines(FileFormat):
    endings = (".jsonl", ".ndjson")

    def sources(self, file: File, options: FileOptions, selected: Selection) -> dict[str, FileSource | None]:
        source = JsonSource(file, options)
        return {file.name: source if source.columns else None}

    def sink(self, blueprint: FileBlueprint) -> FileSink:
        return JsonSink(blueprint)


def _objects(file: File, encoding: str) -> Iterator[pl.DataFrame]:
    for first, lines in read_lines(file, encoding):
        rows = lines.str.strip_chars().to_frame("text").with_row_index("line", first).filter(pl.col("text") != "")
        wrong = rows["line"].filter(~(is_json(rows["text"]) & rows["text"].str.starts_with("{")))
        if len(wrong):
            raise Refusal(
                f"{file.name}, line {wrong[0]}: this is not one whole JSON object. Put each on its own line, "
                "without NaN, comments or a comma at its end."
            )
        if len(rows):
            yield rows


def _members(rows: pl.DataFrame, name: str) -> dict[str, pl.DataFrame]:
    """Return, by key, the rows that have it and their values. A JSON parser would respell the numbers."""
    pieces = rows.select(pl.col("text").str.extract_all(_PIECE), "line").with_row_index("row").explode("text")
    bare = pieces["text"].str.strip_chars_start(" \t,")
    opens, closes = (bare.is_in(list(marks)).to_numpy() for marks in ("[{", "]}"))
    depth = np.cumsum(opens.astype(np.int32) - closes) - opens + closes
    keys = np.flatnonzero((depth == 1) & bare.str.ends_with(":").to_numpy())
    values = bare.gather(keys + 1)
    inner = np.flatnonzero(depth > 1)
    if len(inner):
        insides = pl.DataFrame({"member": np.searchsorted(keys, inner) - 1, "text": pieces["text"].gather(inner)})
        joined = insides.group_by("member", maintain_order=True).agg(pl.col("text").str.join(""))
        values = values.scatter(joined["member"], values.gather(joined["member"]) + joined["text"])
    members = pieces[keys].with_columns(text=values, key=bare.gather(keys))
    spellings = defaultdict(list)
    for (spelt,), found in members.partition_by("key", as_dict=True).items():
        spellings[json.loads(str(spelt)[:-1]).encode(errors="replace").decode()].append(found)
    by_key = {key: pl.concat(found).sort("row") for key, found in spellings.items()}
    for found in by_key.values():
        twice = found["line"].filter(found["row"].is_duplicated())
        if len(twice):
            raise Refusal(f"{name}, line {twice[0]}: the object has a key twice. Remove one.")
    return by_key


def _beginnings(values: pl.Series) -> set[str]:
    return set(values.str.head(1).unique()) - {"n"}


class JsonSource(FileSource):
    remark = spelling = "JSON Lines"
    null_cell = "null"

    def __init__(self, file: File, options: FileOptions) -> None:
        self._file = file
        self._encoding = encoding_of(file, options.encoding or "utf-8")
        seen: dict[str, set[str]] = defaultdict(set)
        sample = list(islice(_objects(file, self._encoding), _SAMPLED_BATCHES))
        for rows in sample:
            for key, found in _members(rows, file.name).items():
                seen[key] |= _beginnings(found["text"])
        check_names(list(seen), file.name)
        types = {
            key: next(name for name, (_, allowed) in _TYPES.items() if (starts or {'"'}) <= allowed)
            for key, starts in seen.items()
        }
        self.columns = tuple(Column(name=key, type=name, kind=_TYPES[name][0]) for key, name in types.items())
        size = sum(int(rows["text"].str.len_bytes().sum()) + len(rows) for rows in sample)
        self.row_estimate = file.estimate_rows(sum(map(len, sample)), size, is_whole=len(sample) < _SAMPLED_BATCHES)

    def batches(self, columns: Sequence[Column], left_out: LeftOut) -> Iterator[pl.DataFrame]:
        known = {column.name: column for column in self.columns}
        for rows in _objects(self._file, self._encoding):
            cells = {column.name: pl.Series(dtype=pl.String).clear(len(rows)) for column in columns}
            for key, found in _members(rows, self._file.name).items():
                self._check(key, found, known.get(key))
                if key in cells:
                    is_full = len(found) == len(rows)
                    cells[key] = found["text"] if is_full else cells[key].scatter(found["row"], found["text"])
            yield positional((cells[column.name] for column in columns), len(rows))

    def _check(self, key: str, found: pl.DataFrame, column: Column | None) -> None:
        name = self._file.name
        way_out = "Move that line to the top of the file, and request a new run."
        if not column:
            said = "a key" if looks_like_data([key]) else f"the key {key}"
            raise Refusal(f"{name}, line {found['line'][0]}: {said} is new, and in no plan. {way_out}")
        if others := _beginnings(found["text"]) - _TYPES[column.type][1]:
            line = found["line"].filter(found["text"].str.head(1).is_in(list(others)))[0]
            raise Refusal(f"{name}, line {line}: {key} is not a {column.type}, as it is in the plan. {way_out}")

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        values = cells.replace("null", None)
        if column.kind == ColumnKind.DECIMAL:
            values = where(values, values.str.contains("[eE][-+]?[0-9]{1,3}$"), _without_exponents)
            return where(values, ~values.str.contains("[eE]"), without_last_zeros)
        if column.kind == ColumnKind.TEXT:
            return where(values, values.str.starts_with('"'), _unquoted)
        return values.str.head(1) if column.kind == ColumnKind.BOOLEAN else values


def _without_exponents(numbers: pl.Series) -> pl.Series:
    return pl.Series([f"{Decimal(number):f}" for number in numbers])


def _unquoted(strings: pl.Series) -> pl.Series:
    has_escape = strings.str.contains("\\", literal=True)
    return where(
        strings, has_escape, lambda some: some.str.json_decode(pl.String), lambda s: s.str.slice(1).str.head(-1)
    )


class JsonSink(FileSink):
    def __init__(self, blueprint: FileBlueprint) -> None:
        self.takes_cells = isinstance(blueprint.like, JsonSource)
        self._name = blueprint.file
        self._keys = [json.dumps(name, ensure_ascii=False) + ":" for name in blueprint.columns]

    def encode(self, values: pl.Series, originals: pl.Series | None, column: Column, name: str) -> pl.Series:
        if originals is None:
            return json_of(values, column)
        cells = json_of(values, column, ~originals.str.starts_with('"').fill_null(True))
        return cells.set(originals.is_null() & values.is_null(), None)  # a key that was absent stays so

    def write(self, stream: Stream, batches: Iterable[pl.DataFrame]) -> None:
        members = [pl.lit(key) + pl.nth(place) for place, key in enumerate(self._keys)]
        line = "{" + pl.concat_str(members, separator=",", ignore_nulls=True) + "}"
        lines = (batch.select(line).to_series() for batch in batches)
        write_lines(stream, framed("", lines, "\n", None), "utf-8", self._name)

    def count(self, file: File) -> int:
        return sum(len(lines) for _, lines in read_lines(file, "utf-8"))
