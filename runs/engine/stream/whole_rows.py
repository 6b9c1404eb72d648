"""Works out which tables a stream follows, and for which of them its rules need whole rows."""

from collections.abc import Collection

from connections.catalogue import Catalogue
from masking.columns import ColumnKind
from runs.plan import Plan


def followed_part(plan: Plan, catalogue: Catalogue, but_not: Collection[str] = ()) -> Catalogue:
    names = {treated.name for treated in plan.tables if not treated.empty and treated.name not in but_not}
    return catalogue.model_copy(update={"tables": tuple(table for table in catalogue.tables if table.name in names)})


def whole_rows_of(plan: Plan) -> dict[str, str]:
    """Return the tables whose changes must carry whole rows, each with the reason.

    Otherwise a change may leave out a long value that stays the same, and has only the old row's key.
    """
    reasons = {}
    for treated in plan.tables:
        key = set(treated.table.primary_key)
        for column, how in treated.columns:
            is_always_sent = column.kind == ColumnKind.DATE and not column.is_array
            reads = {*how.columns_read.values(), *(set(how.subject) - (key if is_always_sent else set()))}
            if reads - {column.name} or any(step.declaration.finds for step in how.walk()):
                reasons[treated.name] = f"the rule of {column.name} reads other columns"
    return reasons
