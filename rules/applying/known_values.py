"""Gathers the distinctive values that a plan replaces, from the source and from its changes."""

import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import inf
from typing import NamedTuple

import polars as pl

from connections.catalogue import Column
from connections.names import Place
from connections.stores.reading import Reader, RowSample, TableScan
from masking.binary import texts_in
from masking.columns import ColumnKind
from masking.detectors import DETECTORS
from masking.documents.reader import DOCUMENTS, Documents, pieces_of
from masking.info_types import InfoType
from masking.keys import KeyMaterial
from masking.known.index import KnownValues
from masking.known.origin import Origin
from masking.known.search import searchable
from masking.known.selection import REPORTED_AS, Distinctive, distinctive
from masking.step import MaskingStep, ReplacedValues
from masking.technique import Residue
from masking.techniques import TECHNIQUES
from masking.tokens import elements_of
from rules.applying.batch import Batch, MaskingContext, naming
from rules.applying.pooling import pooled, unpooled
from rules.applying.threads import in_threads
from rules.treatment import TreatedTable, Treatment

_TEXTS = (ColumnKind.TEXT, ColumnKind.JSON, ColumnKind.DOCUMENT, ColumnKind.IP_ADDRESS)
_GATHERING_THREADS = 2
_MAY_BE_UUIDS = (InfoType.AUTH_TOKEN, InfoType.PASSWORD, InfoType.GENERIC_ID, InfoType.USER_NAME)


def gives_values(column: Column, treatment: Treatment) -> bool:
    """Return whether the rule may replace distinctive values."""
    if not treatment.masks or treatment.declaration.finds:
        return False
    if treatment.info_type in REPORTED_AS or treatment.declaration.has_parts:
        return True
    is_removed_blob = column.is_binary and not treatment.declaration.reads_as_text(column)
    return (column.kind in _TEXTS or column.is_binary) and not is_removed_blob


def as_removed(treated: TreatedTable, held: Mapping[str, InfoType]) -> TreatedTable:
    """Return a table that is copied empty as one whose columns of these info types are removed."""
    treatments = {
        column.name: Treatment(technique="nullify" if column.name in held else "keep", info_type=held.get(column.name))
        for column in treated.table.stored_columns
    }
    return TreatedTable(table=treated.table, treatments=treatments)


def with_emptied(tables: Sequence[TreatedTable], held: Mapping[str, Mapping[str, InfoType]]) -> list[TreatedTable]:
    """Return the tables that give known values. `held` is what discovery found in those that are copied empty."""
    return [as_removed(treated, held.get(treated.name, {})) if treated.empty else treated for treated in tables]


@dataclass
class _Replaced:
    """Holds values that a rule replaces in one column, with what they are taken to be."""

    place: Place
    how: ReplacedValues
    held: InfoType | None
    values: pl.Series


class _NewValues(NamedTuple):
    place: Place
    values: pl.Series
    origin: Origin


def learn(known: KnownValues, *batches: Batch) -> None:
    """Add the distinctive values that the rules replace in some batches, which need only the `columns_needed`."""
    _add(known, _distinctive_in(batches))


def learn_pools(known: KnownValues, pools: Iterable[Sequence[Batch]]) -> None:
    """Learn from several pools of batches at once. Their values are added in order, so that every run counts alike."""
    for found in in_threads(_distinctive_in, pools, threads=_GATHERING_THREADS):
        _add(known, found)


def _add(known: KnownValues, found: Iterable[_NewValues]) -> None:
    for place, values, origin in found:
        with naming(place):
            known.add(values, origin)


def _distinctive_in(batches: Sequence[Batch]) -> list[_NewValues]:
    by_batch = [list(_replaced_in(batch)) for batch in batches]
    _drop_repeats(chain.from_iterable(by_batch))
    found = list[_NewValues]()
    for batch, own in zip(batches, by_batch, strict=True):
        for replaced in (replaced for replaced in own if len(replaced.values)):
            with naming(replaced.place):
                found += _distinctive_among(replaced)
        found += _full_names(batch)
    return found


def _replaced_in(batch: Batch) -> Iterator[_Replaced]:
    giving = ((column, treatment) for column, treatment in batch.treated.columns if gives_values(column, treatment))
    for column, treatment in giving:
        for how in batch.replaced(column.name):
            values = how.originals.drop_nulls()
            if how.step.declaration.gives_null and column.is_array:
                values = elements_of(values)
            held = _info_type(treatment, how)
            if held in REPORTED_AS or how.kind in (*_TEXTS, ColumnKind.OTHER):
                yield _Replaced(Place(batch.treated.name, column.name), how, held, values)


def _drop_repeats(replaced: Iterable[_Replaced]) -> None:
    """Of the columns that replace a value alike, leave it only in the one whose origin would take precedence."""
    alike = defaultdict(list)
    for one in sorted(replaced, key=lambda one: str(one.place)):
        rule = one.how.step.model_dump_json(include={"technique", "options"})
        alike[rule, one.how.key, one.how.width, one.how.kind, one.held].append(one)
    for same in (same for same in alike.values() if len(same) > 1):
        is_first = pooled([one.values for one in same])[0].is_first_distinct()
        for one, own in zip(same, unpooled(is_first, [one.values for one in same]), strict=True):
            one.values = one.values.filter(own)


def _distinctive_among(replaced: _Replaced) -> Iterator[_NewValues]:
    held = replaced.held
    # Looking for documents costs more than dropping the repeats.
    values = replaced.values if held in REPORTED_AS else replaced.values.unique(maintain_order=True)
    for rows in pieces_of(values):
        leaves = values.gather(rows)
        if replaced.how.kind == ColumnKind.OTHER:
            leaves = texts_in(leaves)
        if held not in REPORTED_AS:
            documents = Documents(leaves, DOCUMENTS)
            if documents.has_documents:
                leaves = documents.leaves["text"]
        for found in distinctive(leaves, held):
            if len(found.values):
                yield _NewValues(replaced.place, found.values, _origin(replaced.place, replaced.how, found))


def _info_type(treatment: Treatment, replaced: ReplacedValues) -> InfoType | None:
    if replaced.step is treatment:
        return treatment.info_type
    # Among the parts of a column, `key` is how an official or a customer number is masked.
    if replaced.step.technique == "key" and replaced.kind == ColumnKind.TEXT and not treatment.follows:
        return InfoType.GENERIC_ID
    return replaced.step.declaration.info_type or (treatment.info_type if treatment.technique == "case" else None)


def _origin(place: Place, replaced: ReplacedValues, found: Distinctive) -> Origin:
    origin = partial(Origin, str(place), found.info_type, found.rarity, key=replaced.key)
    step = replaced.step
    if not _gives_stand_in(step):
        return origin(_usual_step(found.info_type).model_dump_json(), is_own_rule=False)
    technique = found.technique if found.technique and step.technique == "full_name" else step.technique
    return origin(MaskingStep(technique=technique, options=step.options).model_dump_json(), width=replaced.width)


def _gives_stand_in(step: MaskingStep) -> bool:
    """Return whether the rule gives a fake from the value alone. An outside engine's is not ours to apply."""
    technique = step.declaration
    is_stand_in = technique.residue in (Residue.SUBSTITUTE, Residue.PSEUDONYM) and ColumnKind.TEXT in technique.accepts
    is_alone = not (step.reads or technique.reads_masked or technique.has_subject or step.options.get("unique"))
    return is_stand_in and is_alone and step.technique in TECHNIQUES.keys() - {"expression"}


def _usual_step(info_type: InfoType) -> MaskingStep:
    if info_type == InfoType.USER_NAME:
        return MaskingStep.parse({"technique": "username", "keep_form": True})
    return MaskingStep.parse(DETECTORS[info_type].technique)


def _full_names(batch: Batch) -> Iterator[_NewValues]:
    """Yield the full names that a row's first name and last name make together."""
    columns = [(column, treatment) for column, treatment in batch.treated.columns if not column.is_array]
    firsts = [(column.name, treatment) for column, treatment in columns if treatment.technique == "first_name"]
    lasts = [column.name for column, treatment in columns if treatment.technique == "last_name"]
    if len(firsts) != len(lasts):  # a middle name, say
        firsts = firsts[:1]
    for (first, treatment), last in zip(firsts, lasts, strict=False):
        step = MaskingStep(technique="full_name", options=treatment.options)
        key = batch.key
        names = batch.text(first).str.strip_chars() + " " + batch.text(last).str.strip_chars()
        place = Place(batch.treated.name, f"{first} and {last}")
        for found in distinctive(names, InfoType.PERSON_NAME):
            if not found.technique:
                origin = Origin(str(place), found.info_type, found.rarity, step.model_dump_json(), key)
                yield _NewValues(place, found.values, origin)


def columns_needed(treated: TreatedTable) -> list[Column]:
    giving = {column.name: treatment for column, treatment in treated.columns if gives_values(column, treatment)}
    if any(treatment.declaration.has_parts and treatment.declaration.reads_masked for treatment in giving.values()):
        return treated.table.stored_columns
    read = {
        name
        for treatment in giving.values()
        if treatment.declaration.has_parts
        for name in treatment.columns_read.values()
    }
    return [column for column, _ in treated.columns if column.name in giving or column.name in read]


class KnownSource:
    """Holds one run's known values. They are gathered only once a text could contain one, which may be never."""

    def __init__(self, tables: Iterable[TreatedTable], values: KnownValues | None = None) -> None:
        self.tables = [treated for treated in tables if columns_needed(treated)]
        self.values = values
        self._lock = threading.Lock()
        self.may_be_uuids = any(
            treatment.declaration.has_parts or REPORTED_AS.get(treatment.info_type or InfoType.URL) in _MAY_BE_UUIDS
            for treated in self.tables
            for column, treatment in treated.columns
            if gives_values(column, treatment)
        )

    def could_match(self, texts: pl.Series) -> bool:
        return bool(self.tables) and searchable(texts, with_uuids=self.may_be_uuids).any()

    def serving(self, masking_context: MaskingContext, reader: Reader, tick: Callable[[], None]) -> MaskingContext:
        """Return a masking context that supplies the known values, and gathers them from `reader` on first need."""

        def known_values(texts: pl.Series) -> KnownValues | None:
            if self.values is None and self.could_match(texts):
                with self._lock:
                    if self.values is None:
                        self.gather(reader, masking_context.key, tick)
            return self.values

        return replace(masking_context, resources=replace(masking_context.resources, known_values=known_values))

    def gather(self, reader: Reader, key: KeyMaterial, tick: Callable[[], None], most_rows: float = inf) -> None:
        """Add the source's values to those already known. A table with more than `most_rows` rows is sampled."""
        known = KnownValues() if self.values is None else self.values
        learn_pools(known, ([batch] for batch in self.read(reader, key, tick, most_rows)))
        self.values = known

    def read(
        self, reader: Reader, key: KeyMaterial, tick: Callable[[], None], most_rows: float
    ) -> Generator[Batch, None, None]:
        """Yield the batches from which the values are learnt."""
        for treated in self.tables:
            if treated.name not in reader.catalogue.unreadable:
                columns = columns_needed(treated)
                is_large = reader.catalogue.row_estimates.get(treated.name, 0) > most_rows
                frames = reader.read(TableScan(treated.table, columns, RowSample() if is_large else None))
                for batch in _batches(treated, columns, frames, reader, MaskingContext(key)):
                    tick()
                    yield batch


def _batches(
    treated: TreatedTable,
    columns: Sequence[Column],
    frames: Iterable[pl.DataFrame],
    reader: Reader,
    masking_context: MaskingContext,
) -> Iterator[Batch]:
    names = [column.name for column in columns]
    for frame in frames:
        yield Batch(treated, dict(zip(names, frame.rechunk().iter_columns(), strict=True)), reader, masking_context)
