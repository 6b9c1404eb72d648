"""Tells whether a change to a subset lets more rows out.

A changed condition counts as less protection unless its form shows that it is stricter.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from sqlglot import exp

from governance.errors import listing
from rules.rulesets.versions import Difference
from runs.plan import Plan
from runs.subset.conditions import is_parameter, operands_of, parameters_in, tree_of
from runs.subset.graph import SubsetGraph
from runs.subset.settings import Start, Subset

_Values = Mapping[str, Any]


def loosened_settings(before: Plan, now: Plan, *, with_values: bool = True) -> set[str]:
    """Name the subset's settings that let more rows out now. Without `with_values`, no parameter's value counts."""
    old = before.subset or Subset()
    new = now.subset or Subset()
    values = (before.parameters, now.parameters) if with_values else ({}, {})
    copied = {table.name for table in now.tables}
    was_partial = bool(old.start or old.filter)
    is_loosened = {
        "start": _is_start_wider(old, new, *values),
        "filter": any(
            not _is_as_strict(condition, new.filter.get(table), *values)
            for table, condition in old.filter.items()
            if table in copied
        ),
        "exclude": any(
            not _alternatives(condition, values[0]) <= _alternatives(new.exclude.get(table), values[1])
            for table, condition in old.exclude.items()
        ),
        # A row that refers to an excluded one by a cut reference is no longer excluded.
        "cut": bool(was_partial and set(old.cut) - set(new.cut)) or _cuts_an_exclusion(before, new),
        "whole": bool((old.start or old.needed) and set(new.whole) - set(old.whole)),
        "needed": bool(set(old.needed) & copied - set(new.needed)),
    }
    return {setting for setting, is_so in is_loosened.items() if is_so}


def reach_differences(before: Plan, now: Plan) -> Iterator[Difference]:
    """Yield what a subset lets out although its settings are the same, as after a foreign key was dropped."""
    if not before.subset or before.subset != now.subset:
        return
    old, new = (SubsetGraph(before.subset, plan.tables, plan.references) for plan in (before, now))
    filled = {name for name in old.tables.keys() & new.tables.keys() if not new.tables[name].empty}
    was_partial = {name for name in filled if not old.tables[name].empty and not old.is_whole(name)}
    if whole := sorted(filter(new.is_whole, was_partial)):
        yield Difference(f"The rows of {listing(whole)}", "Only some were copied.", "Copied whole.", True)
    exclude = before.subset.exclude
    if freed := sorted(filled & old.descendants_of(exclude) - new.descendants_of(exclude)):
        was = "Those that refer to excluded rows were left out."
        yield Difference(f"Exclusions in {listing(freed)}", was, "No reference leads to excluded rows.", True)


def _cuts_an_exclusion(before: Plan, new: Subset) -> bool:
    if not before.subset or not before.subset.exclude:
        return False
    graph = SubsetGraph(before.subset, before.tables, before.references)
    return any(
        str(child) in new.cut
        for table in graph.descendants_of(before.subset.exclude)
        for reference in graph.from_children[table]
        for child, _ in reference.pairs
    )


def _is_start_wider(old: Subset, new: Subset, old_values: _Values, new_values: _Values) -> bool:
    if not old.start:
        return False

    def is_within(was: Start | None, start: Start) -> bool:
        return (
            was is not None
            and (start.percent or 100) <= (was.percent or 100)
            and (start.rows or math.inf) <= (was.rows or math.inf)
            and _is_as_strict(was.where, start.where, old_values, new_values)
        )

    return not new.start or not all(is_within(old.start.get(table), start) for table, start in new.start.items())


def _is_as_strict(old: str | None, new: str | None, old_values: _Values, new_values: _Values) -> bool:
    return _requirements(old, old_values) <= _requirements(new, new_values)


def _requirements(condition: str | None, values: _Values) -> set[str]:
    """Another value for `id = $customer` chooses other rows, but no more of them."""
    tests = operands_of(tree_of(condition), exp.And) if condition else []
    return {_spelt(test, {} if _equals_parameter(test) else values) for test in tests}


def _alternatives(condition: str | None, values: _Values) -> set[str]:
    return {_spelt(test, values) for test in operands_of(tree_of(condition), exp.Or)} if condition else set()


def _equals_parameter(test: exp.Expr) -> bool:
    sides = list(test.iter_expressions())
    are_names = all(isinstance(side, exp.Column) for side in sides)
    return isinstance(test, exp.EQ) and are_names and sum(map(is_parameter, sides)) == 1


def _spelt(test: exp.Expr, values: _Values) -> str:
    sql = test.sql(comments=False)
    return repr([sql, *(values.get(name) for name in parameters_in(sql))])
