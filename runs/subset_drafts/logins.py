"""Finds the columns that refer to people by their login, which masking needs no reference for, but a subset does."""

from collections.abc import Iterator

from connections.names import Place
from masking.info_types import InfoType
from rules.references import Reference
from runs.subset_drafts.source import DraftedSource

_LEAST_SHARE = 0.5


def references_by_login(source: DraftedSource, people: str) -> Iterator[Reference]:
    """Only a column that is masked just as the login is counts, so that following it changes no masked value."""
    treated = source.tables[people]
    linked = {people, *(reference.table for reference in source.references if reference.parent == people)}
    unique = {key.columns[0] for key in treated.table.unique_keys if len(key.columns) == 1 and not key.partial}
    for login in sorted(unique & treated.treatments.keys()):
        if treated.treatments[login].info_type != InfoType.USER_NAME:
            continue
        logins = source.sample(people, [login]).to_series()
        share_sampled = min(len(logins) / max(source.row_count(people), 1), 1)
        for place in _masked_alike(source, Place(people, login), linked):
            values = source.sample(place.table, [place.column]).to_series().drop_nulls().unique()
            found = values.is_in(logins.implode()).sum()
            if found and found >= _LEAST_SHARE * share_sampled * len(values):
                yield Reference.between(place, Place(people, login))


def _masked_alike(source: DraftedSource, login: Place, left_out: set[str]) -> Iterator[Place]:
    rule = source.tables[login.table].treatments[login.column]
    referring = {child for reference in source.references for child, _ in reference.pairs}
    for name, treated in source.tables.items():
        for column, how in treated.treatments.items():
            place = Place(name, column)
            is_alike = (how.technique, how.options, how.width) == (rule.technique, rule.options, rule.width)
            is_free = name not in left_out and place not in referring and not source.column(*place).is_array
            if is_alike and is_free:
                yield place
