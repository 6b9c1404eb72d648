"""Tries a subset's conditions on the source while the plan is made."""

from collections.abc import Sequence
from datetime import UTC, datetime

from connections.catalogue import Selection
from connections.opening import read_source
from governance.errors import Problems, collecting
from governance.queues import is_in_reach
from masking.keys import KeyMaterial
from rules.treatment import TreatedTable
from runs.engine.subset.trial import try_condition
from runs.jobs.parameters import BoundJob
from runs.subset.conditions import bind
from runs.subset.settings import Subset


def try_conditions(
    subset: Subset, tables: Sequence[TreatedTable], bound: BoundJob, key: KeyMaterial, problems: Problems
) -> None:
    """Try each condition on the source, unless only the workers of another queue can reach it."""
    conditions = list(subset.conditions())
    if not conditions or not is_in_reach(bound.source.queue):
        return
    by_name = {treated.name: treated.table for treated in tables}
    today = datetime.now(UTC).date()
    names = [name for _, name, _ in conditions]
    with collecting(problems), read_source(bound.source, Selection.only(names)) as reader:
        for setting, name, condition in conditions:
            with collecting(problems, f"The subset's {setting} for {name} cannot be tested"):
                try_condition(reader, by_name[name], bind(condition, by_name[name], bound.values, today), key)
