"""Finds the rules that cannot work on their column, and says which would."""

from collections.abc import Iterator

from connections.catalogue import Column, UniqueKey
from connections.names import Place
from governance.errors import listing
from masking.technique import Technique
from masking.techniques import TECHNIQUES
from masking.techniques.computed import CaseOptions
from rules.treatment import TreatedTable, Treatment


def techniques_for(column: Column) -> list[Technique]:
    return [found for found in TECHNIQUES.values() if _takes(column, found)]


def _takes(column: Column, technique: Technique) -> bool:
    return technique.takes(column) and (column.nullable or not (technique.gives_null or technique.may_give_null))


def unsuitable(treated: TreatedTable) -> Iterator[str]:
    """Yield a problem for each rule that does not fit its column, or that could break a unique key."""
    columns = {column.name: column for column in treated.table.columns}
    for name, treatment in treated.treatments.items():
        column = columns[name]
        place = Place(treated.name, name)
        if not _takes(column, treatment.declaration):
            cause = "it is NOT NULL" if treatment.declaration.takes(column) else f"its type is {column.type}"
            suitable = _either_of(techniques_for(column))
            yield f"{place} cannot take {treatment.technique}, because {cause}. Use {suitable}."
        else:
            yield from (
                f"{place} cannot take its rule, because {why}. Change the rule."
                for why in treatment.incompatibilities(column)
            )
    # A computed column is only as distinct as what it is computed from.
    keys = [
        key.model_copy(
            update={"columns": tuple(read for name in key.columns for read in columns[name].generated_from or [name])}
        )
        for key in treated.table.unique_keys
    ]
    at_risk = {key: _columns_that_may_repeat(treated, key) for key in keys}
    safe = [
        set(key.columns) for key, names in at_risk.items() if not names and _separates_all_rows(treated, key, columns)
    ]
    for key, names in at_risk.items():
        if any(smaller < set(key.columns) for smaller in safe):
            continue
        for name in names:
            treatment = treated.treatments[name]
            advice = f"Use {_either_of([found for found in techniques_for(columns[name]) if found.one_to_one])}."
            if treatment.declaration.one_to_one_per_subject:
                others = [other for other in key.columns if other != name]
                advice = f"Set its subject to {' or '.join(others)}." if others else advice
            yield (
                f"{Place(treated.name, name)} cannot take {treatment.technique}, because it may give two rows one "
                "value, "
                f"and ({listing(key.columns)}) is unique. {advice}"
            )


def _columns_that_may_repeat(treated: TreatedTable, key: UniqueKey) -> list[str]:
    """Return the key's columns whose technique could make two different rows equal."""
    names = []
    for name in key.columns:
        treatment = treated.treatments.get(name)
        if not treatment:
            continue
        technique = treatment.declaration
        holds_subject = (
            technique.one_to_one_per_subject
            and bool(treatment.subject)
            and set(treatment.subject) <= set(key.columns) - {name}
        )
        is_removed = technique.gives_null and key.nulls_distinct
        if not (technique.one_to_one or holds_subject or is_removed or _branches_by_key(treatment, name, key)):
            names.append(name)
    return names


def _branches_by_key(treatment: Treatment, name: str, key: UniqueKey) -> bool:
    """Return whether rows that differ only in this column take one branch of its `case`, which is one-to-one."""
    if not isinstance(treatment.settings, CaseOptions):
        return False
    others = {other.casefold() for other in key.columns if other != name}
    read = {column.casefold() for column in (*treatment.declaration.reads, *treatment.declaration.reads_masked)}
    return read <= others and all(step.declaration.one_to_one for step in treatment.settings.steps())


def _separates_all_rows(treated: TreatedTable, key: UniqueKey, columns: dict[str, Column]) -> bool:
    """Return whether the key tells all rows apart, so that any larger key does too."""
    return not key.partial and all(name in treated.treatments and not columns[name].nullable for name in key.columns)


def _either_of(techniques: list[Technique]) -> str:
    names = sorted((found.name for found in techniques), key=lambda name: (name == "keep", name != "key"))
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
