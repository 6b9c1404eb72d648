"""Finds references that a source does not declare, by names and by looking sampled values up."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import polars as pl

from connections.catalogue import Column, Table
from connections.names import Place
from connections.stores.reading import Reader
from masking.columns import ColumnKind
from masking.tokens import elements_of
from rules.applying.pooling import without_nulls
from rules.discovery.link_candidates import (
    LEAST_SHARE,
    NUMBER,
    Candidate,
    LookupBatch,
    are_codes,
    are_distinctive,
    are_numbers,
    distinct_ids,
    groups_of,
    measure_shares,
    read_groups,
)
from rules.discovery.link_names import ID_WORDS, KeyNames, MatchStrength, NameMatch, split, table_words, without_id
from rules.discovery.link_pairs import ANY_ROW, ColumnPair, condition, pairs_of
from rules.discovery.sampling import ROWS, TableSample
from rules.references import Reference

_MOST_CLASSES = 30
_VALUES_IN_A_CONDITION = 40
_LEAST_SHARE_IF_NAMED = 0.5
"""A well-named column needs only this share of matches, since without a constraint rows outlive their parents."""
_LEAST_VALUES_IF_UNNAMED = 10
_KINDS = (ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.UUID)
_TYPE_NAME = r"^[A-Za-z_][A-Za-z_:.\\/ -]{0,63}$"
_TYPED_REFERENCE = r"^(?<prefix>[A-Za-z_][A-Za-z_.:\\/]{0,63}[/,:#])(?<value>[0-9]+|[0-9a-f-]{36})$"
_LABEL_WORDS = {"model", "name", "type", "class", "table", "format", "label", "code"}


@dataclass(frozen=True)
class _ParentKey:
    kind: ColumnKind
    is_primary: bool
    is_number: bool
    is_distinctive: bool
    """If this is true, no other column shares the key's values by chance, as it might small numbers."""


class _Labels:
    """This holds the names in the rows of a small table, which may be a table of types."""

    def __init__(self, sample: TableSample, key: Column) -> None:
        self._keys = sample.columns[key.name]
        texts = (column.name for column in sample.table.stored_columns if column.kind == ColumnKind.TEXT)
        self._names = {name: sample.columns[name] for name in texts if set(split(name)[-1:]) & _LABEL_WORDS}

    def of(self, key: str) -> list[str]:
        row = self._keys.index_of(key)
        labels = {} if row is None else {name: values[row] or "" for name, values in self._names.items()}
        if "app_label" in labels and "model" in labels:  # Django names a table after both.
            return [f"{labels['app_label']}.{labels['model']}"]
        return [label for label in labels.values() if re.fullmatch(_TYPE_NAME, label)]


class ReferenceFinder:
    """This takes note of each table's sample, and then finds the references between the tables."""

    def __init__(self) -> None:
        self._tables: dict[str, Table] = {}
        self._keys: dict[Place, _ParentKey] = {}
        self._columns: list[Candidate] = []
        self._prefixed: list[Candidate] = []
        self._pairs: list[tuple[Table, ColumnPair, dict[str, pl.Series] | None]] = []
        """Each pair comes with the values in each group of rows, or None if the sample may have missed a group."""
        self._classes: dict[str, set[str]] = defaultdict(set)
        self._labels: dict[Place, _Labels] = {}
        self._typed_references: dict[Place, dict[str, Place]] = {}

    def note(self, sample: TableSample) -> None:
        table = sample.table
        self._tables[table.name] = table
        for column in table.stored_columns:
            if column.kind in _KINDS:
                self._note_column(sample, column)
        for pair in pairs_of(table):
            selectors = sample.columns[pair.selector.name]
            groups = groups_of(selectors, sample.columns[pair.column.name]) if len(selectors) < ROWS else None
            self._pairs.append((table, pair, groups))

    @property
    def keys(self) -> Collection[Place]:
        return self._keys.keys()

    def find_references(self, reader: Reader, tick: Callable[[], None]) -> list[Reference]:
        """Return the likely references. Each key is read once at most."""
        primary = {place: key.is_primary for place, key in self._keys.items()}
        names = KeyNames(list(self._tables.values()), primary, self._classes)
        for candidate in self._columns:
            candidate.name_matches = names.of_column(candidate.place, is_number=candidate.is_number)
            candidate.may_guess = not candidate.name_matches and self._may_refer_to_anything(candidate.place)
        for candidate in self._prefixed:
            is_recurring = len(candidate.values) >= _LEAST_VALUES_IF_UNNAMED
            if is_recurring or names.is_plain(candidate.selected[:-1]):
                candidate.name_matches = names.of_class(candidate.place.table, candidate.selected[:-1])
        groups = list(self._groups_of_rows(names, reader, tick))
        self._look_up([*self._columns, *self._prefixed, *groups], reader, tick)

        for candidate in self._prefixed:
            if parent := self._parent_of(candidate):
                self._typed_references.setdefault(candidate.place, {})[candidate.selected] = parent
        partial = list(self._partial_references(groups))
        split_columns = {reference.pairs[0][0] for reference in partial}
        whole = self._whole_references([found for found in self._columns if found.place not in split_columns])
        return [*whole, *partial]

    def typed_references(self) -> dict[Place, dict[str, Place]]:
        """Return the parent key for each prefix in cells such as crm.person/17. Call `find_references` first."""
        return self._typed_references

    def _note_column(self, sample: TableSample, column: Column) -> None:
        table = sample.table
        place = Place(table.name, column.name)
        values = without_nulls(sample.columns[column.name])
        if column.is_array:
            values = elements_of(values)
        if column.kind == ColumnKind.TEXT and not column.is_array and len(values):
            self._note_types(place, values)
        if column.kind != ColumnKind.INTEGER and not are_codes(values):
            return
        if not column.is_array and _is_key(sample, column):
            is_primary = (column.name,) == table.primary_key or not table.primary_key
            is_number = are_numbers(values) if len(values) else column.kind == ColumnKind.INTEGER
            self._keys[place] = _ParentKey(column.kind, is_primary, is_number, are_distinctive(values))
            if is_primary and is_number and len(values) < ROWS:
                self._labels[place] = _Labels(sample, column)
        if not _declared_parent(table, column.name) and not column.inherited_from:
            self._columns.append(Candidate(place, distinct_ids(values)))

    def _note_types(self, place: Place, values: pl.Series) -> None:
        if split(place.column) == ("type",) and values.n_unique() <= _MOST_CLASSES:
            self._classes[place.table].update(values.filter(values.str.contains("^[A-Z][A-Za-z:]*$")))
        is_typed = values.str.contains(_TYPED_REFERENCE)
        if is_typed.sum() > len(values) / 2:
            parts = values.filter(is_typed).str.extract_groups(_TYPED_REFERENCE).struct.unnest()
            groups = groups_of(parts["prefix"], parts["value"])
            self._prefixed += [Candidate(place, ids, selected=prefix) for prefix, ids in groups.items()]

    def _may_refer_to_anything(self, place: Place) -> bool:
        words = split(place.column)
        return len(words) > 1 and words[-1] == "id" and words[-2] in ANY_ROW and place not in self._keys

    def _groups_of_rows(self, names: KeyNames, reader: Reader, tick: Callable[[], None]) -> Iterator[Candidate]:
        columns = {candidate.place: candidate for candidate in self._columns}
        namesakes: dict[str, dict[Place, NameMatch]] = defaultdict(dict)
        for candidate in self._columns:
            namesakes[candidate.place.column] |= candidate.name_matches
        for table, pair, noted in self._pairs:
            place = Place(table.name, pair.column.name)
            whole = columns.get(place)
            # user_id beside user_type is a user's id, whatever the type.
            is_told = whole and any(
                match.strength >= MatchStrength.TABLE and match.words_matched for match in whole.name_matches.values()
            )
            if is_told or place in self._keys or _declared_parent(table, place.column):
                continue
            if whole:
                whole.may_guess = False
                whole.name_matches = whole.name_matches if len(whole.values) else {}
            types = self._table_of_types(table, pair.selector, columns)
            for selected, values in (read_groups(reader, table, pair, tick) if noted is None else noted).items():
                candidate = Candidate(place, values, pair.selector, selected)
                if re.fullmatch(NUMBER, selected):
                    labels = types.of(selected) if types else []
                    candidate.name_matches = _matches_of_labels(names, table.name, labels, pair)
                elif not re.fullmatch(_TYPE_NAME, selected):
                    continue
                elif pair.is_key_value:
                    candidate.name_matches = names.of_key(table.name, selected)
                    if not candidate.name_matches and split(selected) != without_id(split(selected)):
                        candidate.name_matches = _of_other_tables(namesakes.get(selected, {}))
                else:
                    is_recurring = len(values) >= _LEAST_VALUES_IF_UNNAMED
                    if is_recurring or names.is_plain(selected):
                        candidate.name_matches = names.of_class(table.name, selected)
                    candidate.may_guess = is_recurring and not candidate.name_matches
                yield candidate

    def _table_of_types(self, table: Table, selector: Column, columns: dict[Place, Candidate]) -> _Labels | None:
        parent = _declared_parent(table, selector.name)
        if not parent and (candidate := columns.get(Place(table.name, selector.name))):
            parent = max(candidate.name_matches, key=candidate.name_matches.__getitem__, default=None)
        return self._labels.get(parent) if parent else None

    def _look_up(self, candidates: list[Candidate], reader: Reader, tick: Callable[[], None]) -> None:
        candidates = [candidate for candidate in candidates if len(candidate.values)]
        named: dict[Place, list[Candidate]] = defaultdict(list)
        for candidate in candidates:
            for place in candidate.name_matches:
                if self._keys[place].is_number == candidate.is_number:
                    named[place].append(candidate)
        declared = {_declared_parent(t, column.name) for t in self._tables.values() for column in t.columns}
        distinctive = LookupBatch(found for found in candidates if found.is_distinctive and not found.selected)
        guessing = LookupBatch(
            found
            for found in candidates
            if found.may_guess and found.is_number and len(found.values) >= _LEAST_VALUES_IF_UNNAMED
        )
        for place, key in self._keys.items():
            table = self._tables[place.table]
            wanted = [LookupBatch(named[place])] if place in named else []
            if key.is_distinctive and not _declared_parent(table, place.column):
                wanted.append(distinctive)
            elif key.is_number and key.is_primary and (place in named or place in declared):
                wanted.append(guessing)
            measure_shares(reader, table, place, [some for some in wanted if some.candidates], tick)

    def _parent_of(self, candidate: Candidate) -> Place | None:
        shares = {key: share for key, share in candidate.shares.items() if key != candidate.place}
        fitting = {}
        for key, match in candidate.name_matches.items():
            share = shares.get(key, 0)
            is_sure = match.strength > MatchStrength.ROLE and (_has_id_word(candidate.place) or not candidate.is_number)
            is_telling = match.is_primary or not candidate.is_number
            if is_telling and share >= (_LEAST_SHARE_IF_NAMED if is_sure else LEAST_SHARE):
                fitting[key] = (share >= LEAST_SHARE, match, share)
        if fitting:
            return max(fitting, key=fitting.__getitem__)
        if candidate.is_distinctive:
            best = max(shares, key=shares.__getitem__, default=None)
            return best if best and shares[best] >= LEAST_SHARE else None
        holders = [key for key, share in shares.items() if share == 1 and key.table != candidate.place.table]
        return holders[0] if candidate.may_guess and len(holders) == 1 else None

    def _parent_by_name(self, candidate: Candidate) -> Place | None:
        """Return the parent of a column that has no values yet, if its name leaves no doubt."""
        place = candidate.place
        kind = next(column.kind for column in self._tables[place.table].columns if column.name == place.column)
        sure = [
            key
            for key, match in candidate.name_matches.items()
            if match.is_primary and self._keys[key].kind == kind and (match.is_whole_name or key.table == place.table)
            if _has_id_word(place) or (kind == ColumnKind.INTEGER and not match.words_matched)
        ]
        return sure[0] if len(sure) == 1 and place not in self._keys else None

    def _whole_references(self, candidates: list[Candidate]) -> list[Reference]:
        parents: dict[Candidate, Place] = {}
        for candidate in candidates:
            parent = self._parent_of(candidate) if len(candidate.values) else self._parent_by_name(candidate)
            if parent:
                parents[candidate] = parent
        links: dict[Place, Place] = {}
        # Two keys with the same values refer to each other: the names, then the better match, say which way.
        for candidate in sorted(parents, key=lambda found: _certainty(found, parents[found]), reverse=True):
            if root_of(parents[candidate], links) != candidate.place:
                links[candidate.place] = parents[candidate]
        return [Reference.between(found.place, links[found.place]) for found in candidates if found.place in links]

    def _partial_references(self, groups: list[Candidate]) -> Iterator[Reference]:
        selections: dict[tuple[Place, Place, Column], list[str]] = defaultdict(list)
        for candidate in groups:
            if candidate.selector and (parent := self._parent_of(candidate)):
                selections[candidate.place, parent, candidate.selector].append(candidate.selected)
        for (child, parent, selector), values in selections.items():
            for start in range(0, len(values), _VALUES_IN_A_CONDITION):
                yield Reference.between(
                    child, parent, condition(selector, values[start : start + _VALUES_IN_A_CONDITION])
                )


def root_of(place: Place, links: dict[Place, Place]) -> Place:
    while place in links:
        place = links[place]
    return place


def _certainty(candidate: Candidate, parent: Place) -> tuple[bool, float]:
    return parent in candidate.name_matches, candidate.shares.get(parent, 0)


def _has_id_word(place: Place) -> bool:
    return bool(set(split(place.column)[-1:]) & ID_WORDS)


def _declared_parent(table: Table, column: str) -> Place | None:
    for key in table.foreign_keys:
        if column in key.columns:
            return Place(key.parent, key.parent_columns[key.columns.index(column)])
    return None


def _is_key(sample: TableSample, column: Column) -> bool:
    table = sample.table
    if table.unique_keys:
        return any(key.columns == (column.name,) and not key.partial for key in table.unique_keys)
    values = sample.columns[column.name]
    words = split(column.name)
    is_filled_once = len(values) and values.drop_nulls().n_unique() == len(values)
    is_named_as_key = "".join(words).endswith(tuple(ID_WORDS))
    names_itself = not without_id(words) or "".join(words).startswith("".join(table_words(table.name))[:4])
    return bool(is_filled_once) and is_named_as_key and (column == table.columns[0] or names_itself)


def _matches_of_labels(names: KeyNames, table: str, labels: list[str], pair: ColumnPair) -> dict[Place, NameMatch]:
    """Return what the names of one type point to. A field called Version holds no id, but one of format user does."""
    name_matches: dict[Place, NameMatch] = {}
    for label in labels:
        found = names.of_key(table, label) if pair.is_key_value else names.of_class(table, label)
        name_matches |= {
            key: match for key, match in found.items() if key not in name_matches or match > name_matches[key]
        }
    return name_matches


def _of_other_tables(name_matches: dict[Place, NameMatch]) -> dict[Place, NameMatch]:
    """Return the name matches of the columns that are named like a key, unless they point to several tables."""
    return name_matches if len({key.table for key in name_matches}) == 1 else {}
