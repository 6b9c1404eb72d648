"""Finds the tables that a job or its mask rules name in vain."""

from collections.abc import Iterable, Iterator

from connections.catalogue import Catalogue, selection
from connections.names import Names


def unmatched(patterns: list[str], with_mask_rules: Iterable[str], catalogue: Catalogue) -> Iterator[str]:
    if catalogue.problems:
        return
    names = [table.name for table in catalogue.tables]
    for pattern in patterns:
        if not any(name in selection([pattern]) for name in names):
            yield f"The job names {pattern}, but the source has no such table. Correct the job's tables."
    copied = Names(names, ignore_case=catalogue.ignores_case)
    for table in with_mask_rules:
        if not copied.find(table) and table not in selection(patterns):
            yield f"The mask rules name {table}, which this run does not copy.{copied.hint(table)}"
