"""A subset in words."""

from collections.abc import Mapping
from typing import Any

from runs.subset.conditions import parameters_in
from runs.subset.settings import Start, Subset

TERMS = {
    "start": "Only these rows",
    "filter": "What comes along is narrowed to",
    "exclude": "Never copied",
    "cut": "References that are not followed",
    "whole": "Copied whole all the same",
    "needed": "Copied only where needed",
}
"""This gives the heading of each of a subset's settings."""


def subset_terms_of(subset: Subset, parameters: Mapping[str, Any]) -> dict[str, str]:
    def where(condition: str | None) -> str:
        return f" where {condition}{_values_in(condition, parameters)}" if condition else ""

    starts = [f"{_start_in_words(start)} {table}{where(start.where)}." for table, start in subset.start.items()]
    if starts:
        starts.append("The rows that refer to these come along, and so does every row that a copied one refers to.")
    lines = {
        "start": starts,
        "filter": [
            f"The rows of {table}{where(condition)}, and any that a copied row needs."
            for table, condition in subset.filter.items()
        ],
        "exclude": [
            f"The rows of {table}{where(condition)}, and every row that refers to one."
            for table, condition in subset.exclude.items()
        ],
        "cut": [f"{place}, which becomes NULL where its parent is not copied." for place in subset.cut],
        "whole": [", ".join(subset.whole)],
        "needed": [", ".join(subset.needed)],
    }
    return {TERMS[setting]: "\n".join(said) for setting, said in lines.items() if any(said)}


def _start_in_words(start: Start) -> str:
    if start.percent is not None and start.rows is not None:
        return f"{start.percent:.15g}%, and at most {start.rows:,}, of the rows of"
    if start.percent is not None:
        return f"{start.percent:.15g}% of the rows of"
    return "The rows of" if start.rows is None else f"At most {start.rows:,} of the rows of"


def _values_in(condition: str, parameters: Mapping[str, Any]) -> str:
    names = dict.fromkeys(parameters_in(condition))
    values = [f"${name} is “{parameters[name]}”" for name in names if name in parameters]
    return f" ({', '.join(values)})" if values else ""
