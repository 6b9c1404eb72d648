"""Looks for the values that a plan replaces in the text that it does not.

While rows are copied, it notes every address and long number in unreplaced text. If there are any, it
reads the replaced columns once more, under the same snapshot, and tests each value against them.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from connections.catalogue import Column
from connections.names import Place
from connections.stores.base import Reader
from governance.errors import listing
from masking.arrays import Array
from masking.detectors import SHAPES, emails_in, name_parts, number_endings, street_addresses
from masking.info_types import InfoType
from masking.technique import ColumnKind
from rules.treatment import TreatedTable, Treatment
from runs.engine.own_names import rows_with_own_name
from runs.engine.progress import Check, Progress
from runs.engine.suspects import Suspects, by_chance, suspects_in
from runs.plan import Plan

NAME = "Leak scan"


@dataclass(frozen=True)
class _Hit:
    place: Place | str
    """A column, or something in the schema."""
    info_type: InfoType
    count: int
    origin: str
    is_allowed: bool

    def __str__(self) -> str:
        what = f"{self.info_type.label} that the plan masks in {self.origin} ({self.count:,} found)"
        return (
            f"{self.place} holds {what}"
            if isinstance(self.place, Place)
            else f"The definition of {self.place} holds {what}"
        )

    @property
    def problem(self) -> str:
        allow = f"allow {self.info_type} with a reason"
        if isinstance(self.place, Place):
            return f"{self}. Mask that column too, or {allow} in its rule."
        return f"{self}. Remove them from the source's schema, or {allow} in the rule of {self.origin}."


_TEXTS, _NUMBERS = (ColumnKind.TEXT, ColumnKind.DOCUMENT), (ColumnKind.INTEGER, ColumnKind.DECIMAL)
_SHORTEST_TEXT, _SHORTEST_NUMBER = 3, 9
_TOKENS: dict[InfoType, Callable[[pl.Series], pl.Series]] = {
    **dict.fromkeys(SHAPES, number_endings),
    InfoType.EMAIL_ADDRESS: emails_in,
    InfoType.STREET_ADDRESS: street_addresses,
}


def _is_scanned(column: Column, treatment: Treatment) -> bool:
    return not treatment.masks and column.kind in (*_TEXTS, *_NUMBERS)


def _may_be_distinctive(column: Column, treatment: Treatment) -> bool:
    is_text = column.kind in _TEXTS and treatment.info_type != InfoType.PERSON_NAME
    return treatment.masks and (is_text or treatment.info_type in _TOKENS)


class LeakScan:
    def __init__(self, plan: Plan) -> None:
        self._tables = plan.tables
        self._treatments = plan.treatments
        self._places: list[Place | str] = [
            Place(t.name, c.name) for t in plan.tables for c, how in t.columns if _is_scanned(c, how)
        ]
        self._numbers = {place: number for number, place in enumerate(self._places)}
        self._has_targets = any(_may_be_distinctive(*pair) for table in plan.tables for pair in table.columns)
        self._has_streets = any(
            how.masks and how.info_type == InfoType.STREET_ADDRESS for how in self._treatments.values()
        )
        self._lock, self._suspects = threading.Lock(), Suspects()
        self._own_names: Counter[Place] = Counter()
        self._cells = self._tested = 0

    def observe(
        self, treated: TreatedTable, cells: dict[str, pl.Series], values_of: Callable[[str], pl.Series]
    ) -> None:
        """Called from several threads, once for each batch."""

        @cache
        def parts() -> list[pl.Series]:
            return [part for name in _name_columns(treated) for part in name_parts(values_of(name))]

        for column in (column for column, how in treated.columns if _is_scanned(column, how)):
            place, is_text = Place(treated.name, column.name), column.kind in _TEXTS
            named, found = 0, None
            if (cells[column.name].str.len_bytes() >= (_SHORTEST_TEXT if is_text else _SHORTEST_NUMBER)).any():
                values = values_of(column.name)
                named = rows_with_own_name(values, parts()) if is_text and parts() else 0
                values = values if is_text else values.filter(values.str.len_bytes() >= _SHORTEST_NUMBER)
                found = (
                    suspects_in(values, self._numbers[place], streets=self._has_streets) if self._has_targets else None
                )
            with self._lock:
                self._cells += len(cells[column.name])
                self._own_names[place] += named
                if found is not None:
                    self._suspects.add(found)

    def conclude(self, reader: Reader, progress: Progress) -> tuple[Check, list[str]]:
        """Return the check, and the problems that fail it."""
        columns, definitions = len(self._places), reader.schema_texts()
        self._observe_schema(definitions)
        suspects = self._suspects.settle()
        hits = [*self._name_hits(), *(self._value_hits(suspects, reader, progress) if len(suspects) else ())]
        detail = (
            f"Read all {self._cells:,} cells of {columns} kept text and number columns"
            + (f" and {len(definitions)} definitions" if definitions else "")
            + (
                " for masked e-mail and street addresses, phone, social security and card numbers, and each row's "
                "own names. "
            )
            + (
                f"Addresses and long numbers in them: {len(suspects):,}; masked values compared with those: "
                f"{self._tested:,}."
            )
        )
        if sampled := sorted(str(self._places[number]) for number in self._suspects.sampled_places):
            detail += f" Only a sample of those in {listing(sampled)} was compared."
        detail += "".join(f" {'Allowed' if hit.is_allowed else 'Found'}: {hit}." for hit in hits) or " No match."
        problems = [hit.problem for hit in hits if not hit.is_allowed]
        return Check(NAME, not problems, detail), problems

    def _observe_schema(self, definitions: dict[str, str]) -> None:
        texts = pl.Series(list(definitions.values()), dtype=pl.String)
        for name, is_suspect in zip(definitions, texts.str.contains(r"@|%40|[0-9](?:[^\pL]*[0-9]){6}"), strict=True):
            if is_suspect and self._has_targets:
                self._suspects.add(suspects_in(pl.Series([definitions[name]]), len(self._places)))
                self._places.append(name)

    def _name_hits(self) -> Iterator[_Hit]:
        tables = {treated.name: treated for treated in self._tables}
        for place, count in sorted((+self._own_names).items()):
            origin = " and ".join(_name_columns(tables[place.table]))
            yield _Hit(
                place, InfoType.PERSON_NAME, count, origin, InfoType.PERSON_NAME in self._treatments[place].allow
            )

    def _value_hits(self, suspects: pl.DataFrame, reader: Reader, progress: Progress) -> Iterator[_Hit]:
        hashes = suspects["hash"].unique(maintain_order=True).to_numpy()
        kinds = ["place", "digits", "grouped"]
        sizes = suspects.group_by(kinds).len("suspects")
        for treated in self._tables:
            matched: dict[tuple[Place, InfoType], Array] = defaultdict(lambda: np.zeros(len(hashes), bool))
            tested: Counter[tuple[Place, InfoType, int]] = Counter()
            for origin, info_type, tokens in self._replaced_values(treated, reader, progress):
                wanted = tokens.hash().to_numpy()
                nearest = np.searchsorted(hashes, wanted).clip(max=len(hashes) - 1)
                matched[origin, info_type][nearest[hashes[nearest] == wanted]] = True
                tested.update(
                    {(origin, info_type, size): count for size, count in tokens.str.len_bytes().value_counts().rows()}
                )
            for (origin, info_type), is_match in matched.items():
                counts: Counter[int] = Counter()
                found = (
                    suspects.filter(pl.col("hash").is_in(pl.Series(hashes[is_match]).implode())).group_by(kinds).len()
                )
                for number, digits, grouped, count, size in found.join(sizes, on=kinds).rows():
                    if count > by_chance(
                        suspects=size, tested=tested[origin, info_type, digits], digits=digits, grouped=grouped
                    ):
                        counts[number] += count
                for number, count in sorted(counts.items()):
                    place = self._places[number]
                    allowed = self._treatments[place if isinstance(place, Place) else origin].allow
                    yield _Hit(place, info_type, count, str(origin), info_type in allowed)

    def _replaced_values(
        self, treated: TreatedTable, reader: Reader, progress: Progress
    ) -> Iterator[tuple[Place, InfoType, pl.Series]]:
        columns = [(column, how) for column, how in treated.columns if _may_be_distinctive(column, how)]
        for batch in reader.batches(treated.table, [column for column, _ in columns]) if columns else ():
            progress.raise_if_stopped()
            for (column, treatment), cells in zip(columns, batch.iter_columns(), strict=True):
                values = reader.decode(cells, column).drop_nulls().str.strip_chars()
                # Where the plan does not say what a column holds, a value must show it by its shape.
                declared = treatment.info_type if treatment.info_type in _TOKENS else None
                for info_type in [declared] if declared else SHAPES:
                    shape = "@" if info_type == InfoType.EMAIL_ADDRESS else SHAPES.get(info_type, "")
                    if len(chosen := values if declared else values.filter(values.str.contains(shape))):
                        self._tested += len(chosen)
                        yield Place(treated.name, column.name), info_type, _TOKENS[info_type](chosen)


def _name_columns(treated: TreatedTable) -> list[str]:
    return [column.name for column, how in treated.columns if how.masks and how.info_type == InfoType.PERSON_NAME]
