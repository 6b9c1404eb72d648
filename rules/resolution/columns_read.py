"""Finds the columns that a rule reads besides its own."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from connections.catalogue import Table
from connections.names import Names, Place
from governance.errors import listing
from rules.rule import Rule
from rules.treatment import TreatedTable


def columns_read(rule: Rule, place: Place, table: Table, problems: list[str]) -> dict[str, str]:
    """Map each name that a rule reads to the table's column. As in SQL, letter case is ignored."""
    names = Names((column.name for column in table.stored_columns), ignore_case=True)
    found = {}
    for written in (*rule.declaration.reads, *rule.declaration.reads_masked):
        if name := names.find(written):
            found[written] = name
        else:
            problems.append(
                f"{place}: its rule reads {written}, which is not a stored column of the table.{names.hint(written)}"
            )
    return found


def cycles_of_masked_reads(treated: TreatedTable) -> Iterator[str]:
    """Yield a problem if the table's rules read each other's masked values in a cycle."""
    needs = {
        name: [
            treatment.columns_read[read]
            for read in treatment.declaration.reads_masked
            if read in treatment.columns_read
        ]
        for name, treatment in treated.treatments.items()
    }
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        names = error.args[1][1:]
        yield (
            f"{Place(treated.name, names[0])} needs its own masked value, through MASKED() in {listing(names)}. "
            "Give one of them a rule that does not."
        )
