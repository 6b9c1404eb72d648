"""Finds the rules that take their values from a dictionary, and the dictionaries that do not suit them."""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from connections.catalogue import Column
from connections.names import Place
from masking.techniques.substitute import SubstituteOptions
from rules.treatment import TreatedTable

Substitution = tuple[Place, Column, SubstituteOptions]


def substitutions_in(tables: Iterable[TreatedTable]) -> list[Substitution]:
    return [
        (Place(treated.name, column.name), column, step.settings)
        for treated in tables
        for column in treated.table.columns
        if (how := treated.treatments.get(column.name))
        for step in how.walk()
        if isinstance(step.settings, SubstituteOptions)
    ]


def unfit_dictionaries(uses: Iterable[Substitution], entries: Mapping[str, pl.DataFrame]) -> Iterator[str]:
    """Yield the problems of those substitutions whose dictionary is among `entries`."""
    for place, column, options in uses:
        if options.dictionary in entries:
            yield from (f"{place}: {why}" for why in _dictionary_problems(column, options, entries[options.dictionary]))


def _dictionary_problems(column: Column, options: SubstituteOptions, entries: pl.DataFrame) -> Iterator[str]:
    values = options.values_in(entries)
    name = options.dictionary
    if values is None:
        yield f"{name} has no column {options.column}. Choose from {', '.join(entries.columns)}."
        return
    if len(values) < 2 or (values == "").any():
        yield f"{name} needs two entries or more, and a {values.name} in each. Fill it up."
    if column.max_length and (values.str.len_chars() > column.max_length).any():
        yield f"{name} has a {values.name} of more than the column's {column.max_length} characters. Shorten it."
    if options.unique and not options.by and values.str.to_lowercase().is_duplicated().any():
        yield f"{name} has some {values.name} twice, so it cannot give unique values. Remove the repeats."
