"""Finds foreign keys that a source does not declare, by names and by looking sampled values up."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

from connections.catalogue import Column, Table
from connections.names import Place
from connections.stores.base import Reader
from masking.columns import ColumnKind
from rules.discovery.judging import words_of
from rules.discovery.sampling import Sample

_MOST_VALUES, _MOST_KEYS, _LEAST_SHARE = 200, 5_000_000, 0.8
_KINDS = (ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.UUID)
_ID = re.compile(r"(?:id|key|no|nr|num|number|code|ref|fk)$")
_ROLES = r"(?:manager|parent|supervisor|boss|reports to|referrer)(?: id)?"
_ACTORS = r"(?:\w+ed by|owner|author|assignee|creator)(?: id)?"


@dataclass(frozen=True)
class _Code:
    """A column that holds short codes."""

    number: int
    place: Place
    values: pl.Series
    is_key: bool
    is_distinctive: bool
    """Its values are not shared by chance, as small numbers are."""
    may_refer: bool


def _stem(table: str) -> str:
    name = re.sub(r"(?i)\.[ct]sv$", "", table).replace("/", ".").rpartition(".")[2]
    return re.sub(r"(?<=ss)es$|(?<!s)s$", "", re.sub("ies$", "y", words_of(name))).replace(" ", "")


def _names_point(child: Place, parent: Place) -> bool:
    words, key, stem = words_of(child.column), words_of(parent.column), _stem(parent.table)
    if child.table == parent.table:
        return bool(re.fullmatch(_ROLES, words)) or words.endswith(f" {key}" if key != "id" else f"{stem} id")
    named = _ID.sub("", words.replace(" ", ""))
    if named and (named.endswith(stem) or (len(named) > 3 and stem.startswith(named) and named != _stem(child.table))):
        return True
    if stem in ("user", "authuser", "account", "staff", "employee") and re.fullmatch(_ACTORS, words):
        return True
    return words == key and " " in key and not key.replace(" ", "").startswith(_stem(child.table))


class Links:
    def __init__(self) -> None:
        self._codes: list[_Code] = []

    def note(self, sample: Sample) -> None:
        for column in sample.table.stored_columns:
            self._codes += filter(None, [_code(len(self._codes), sample, column)])

    @property
    def keys(self) -> set[Place]:
        return {code.place for code in self._codes if code.is_key}

    def settle(self, reader: Reader, tick: Callable[[], None]) -> dict[Place, Place]:
        """Each likely foreign key, and the key that it refers to."""
        tables = {table.name: table for table in reader.catalogue.tables}
        children = [code for code in self._codes if code.may_refer]
        candidates: dict[Place, list[tuple[bool, float, Place]]] = defaultdict(list)
        distinctive = _frame([child for child in children if child.is_distinctive])
        numbered = [child for child in children if not child.is_distinctive and _may_point(child.place)]
        for parent in (code for code in self._codes if code.is_key):
            named = [child for child in numbered if _names_point(child.place, parent.place)]
            wanted = distinctive if parent.is_distinctive else _frame(named)
            for number, share in _shares(reader, tables[parent.place.table], parent.place, wanted, tick):
                child = self._codes[number]
                is_named = _names_point(child.place, parent.place)
                if child is not parent and share >= (
                    _LEAST_SHARE / 2 if child.is_distinctive and is_named else _LEAST_SHARE
                ):
                    candidates[child.place].append((is_named, share, parent.place))
        links: dict[Place, Place] = {}
        # Two keys with the same values refer to each other: the names, then the better match, say which way.
        for place, found in sorted(candidates.items(), key=lambda entry: max(entry[1]), reverse=True):
            if root_of(parent_place := max(found)[2], links) != place:
                links[place] = parent_place
        return links


def root_of(place: Place, links: dict[Place, Place]) -> Place:
    while place in links:
        place = links[place]
    return place


def _may_point(place: Place) -> bool:
    return not re.fullmatch("id|key", words_of(place.column))


def _frame(codes: list[_Code]) -> pl.DataFrame:
    empty = pl.DataFrame(schema={"child": pl.UInt64, "value": pl.String})
    frames = (
        code.values.to_frame("value").select(child=pl.lit(code.number, pl.UInt64), value="value") for code in codes
    )
    return pl.concat([empty, *frames], rechunk=True)


def _code(number: int, sample: Sample, column: Column) -> _Code | None:
    table, values = sample.table, sample.columns[column.name].drop_nulls()
    if (
        column.kind not in _KINDS
        or column.is_array
        or not len(values)
        or not values.str.contains(r"^[\w-]{1,64}$").all()
    ):
        return None
    distinct, words = values.unique(maintain_order=True), words_of(column.name)
    if table.unique_keys:
        is_key = any(key.columns == (column.name,) and not key.partial for key in table.unique_keys)
    else:
        is_filled_once = len(distinct) == len(sample.columns[column.name])
        names_itself = _ID.fullmatch(words) or words.replace(" ", "").startswith(_stem(table.name)[:4])
        is_key = is_filled_once and bool(_ID.search(words)) and (column == table.columns[0] or bool(names_itself))
    is_distinctive = bool((distinct.str.contains(r"\pL.*[0-9]|[0-9].*\pL") & (distinct.str.len_bytes() >= 12)).all())
    is_declared = any(column.name in key.columns for key in table.foreign_keys) or bool(column.inherited_from)
    return _Code(
        number,
        Place(table.name, column.name),
        distinct.head(_MOST_VALUES) + "",
        is_key,
        is_distinctive,
        not is_declared,
    )


def _shares(
    reader: Reader, table: Table, key: Place, wanted: pl.DataFrame, tick: Callable[[], None]
) -> Iterator[tuple[int, float]]:
    """For each child, the share of its sampled values that the key has."""
    if wanted.is_empty():
        return
    column = next(column for column in table.columns if column.name == key.column)
    is_found, rows = pl.repeat(False, len(wanted), eager=True), 0
    batches = reader.batches(table, [column])
    if (total := reader.catalogue.row_estimates.get(table.name, 0)) > _MOST_KEYS:
        batches = reader.sample(table, [column], most_bytes=2**30)
    for batch in batches:
        tick()
        is_found |= wanted["value"].is_in(reader.decode(batch.to_series(), column).str.strip_chars().implode())
        rows += batch.height
    read = min(rows / total, 1) if total > _MOST_KEYS and rows else 1
    shares = wanted.select("child", share=is_found).group_by("child").mean().filter(pl.col("share") > 0)
    yield from ((child, min(share / read, 1)) for child, share in shares.rows())
