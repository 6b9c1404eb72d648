"""Keeps a load away from a database that a source may be replicating.

No client can trace every replica to its primary. So where there may be one, the target has to show that it is none.
"""

from connections.stores.loading import Loading
from connections.stores.sql.connection import TARGET_MARKER
from connections.stores.sql.journal import Journal
from connections.stores.sql.server_session import ServerSession
from connections.stores.sql.table_plan import TablePlan
from governance.errors import listing


def primary_problems(session: ServerSession, plan: TablePlan, loading: Loading) -> list[str]:
    """Return why the load may not change what the target has, if the target could be a source's primary."""
    if not loading.replica_sources or not session.may_be_primary() or TARGET_MARKER in session.table_names():
        return []
    changed = {one.name for one in plan.existing} | set(plan.replaced.values())
    changed |= {str(one) for one in plan.replaced_definitions if one.kind != "trigger"}  # those go with their tables
    foreign = sorted(changed - Journal(session).owned())
    if not foreign:
        return []
    return [
        f"The load would change the target's {listing(foreign)}, which maskgov did not put there. The target could be "
        f"the primary of a source that looks like a replica: {listing(loading.replica_sources)}. Use an empty "
        "database. Or, only if this one may be overwritten, have its administrator run there: "
        f"CREATE TABLE {TARGET_MARKER} (id int PRIMARY KEY);"
    ]
