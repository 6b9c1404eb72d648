"""Counts a subset's rows exactly. A count is a way to read data, so it is permitted and audited as a preview is."""

from pydantic import BaseModel, Field

from connections.catalogue import Selection
from connections.models import Connection
from connections.opening import read_source
from connections.stores.reading import TableScan
from governance.audit.chain import record
from governance.errors import Conflict, Refusal, listing
from governance.models import User
from governance.roles import Permission, require
from governance.try_lock import one_at_a_time
from rules.models import MaskingKey
from runs.engine.subset.reading import SubsetReading
from runs.models import Run
from runs.plan import Plan
from runs.planning.proposals import Proposal
from runs.planning.time_limit import time_limit

SECONDS = 25.0


class SubsetCounts(BaseModel):
    plan_digest: str
    rows: dict[str, int] = Field(description="By table, how many rows a run would copy now.")


def count_run(*, actor: User, run: Run) -> SubsetCounts:
    require(actor, Permission.PREVIEW_ROWS)
    if not run.job_id or not run.key:
        raise Refusal("A pipeline has no rows of its own. Count those of one of its jobs' runs.")
    source = run.ends[0]
    run.plan.content.source.refuse_if_changed(source)
    return _count(actor, run.plan.content, source, run.key)


def count_proposal(*, actor: User, proposal: Proposal) -> SubsetCounts:
    require(actor, Permission.PREVIEW_ROWS)
    return _count(actor, proposal.plan, proposal.bound.source, proposal.key)


def _count(actor: User, plan: Plan, source: Connection, key: MaskingKey) -> SubsetCounts:
    """The run's own key decides which rows a sample has, so a throwaway key would count other ones."""
    subset = plan.subset
    if not subset:
        raise Refusal("This plan has no subset to count. It copies whole tables.")
    too_slow = (
        f"Counting took more than {SECONDS:g} seconds, and was stopped. Go by the estimates, or narrow the start."
    )
    # The subset's keys are held in the web server's memory.
    with one_at_a_time("count") as is_free:
        if not is_free:
            raise Conflict(f"Another subset is being counted. Try again in {SECONDS:g} seconds.")
        # Recorded first, so that no row is ever read without it.
        record(
            "subset.counted",
            actor=actor,
            subject=source,
            job=plan.job,
            plan_digest=plan.digest,
            subset=subset.as_written(),
            parameters={name: plan.parameters[name] for name in subset.parameters},
        )
        selected = Selection.only(table.name for table in plan.tables)
        with read_source(source, selected) as reader, time_limit(reader, SECONDS, too_slow) as progress:
            present = {table.name: table.columns for table in reader.catalogue.tables}
            if changed := [one.name for one in plan.tables if present.get(one.name) != one.table.columns]:
                raise Refusal(f"The source has changed since the plan was made: {listing(changed)}. Request a new run.")
            reading = SubsetReading(plan, subset, reader, key.open(), progress)
            rows = dict.fromkeys(present, 0)
            for table in (treated.table for treated in plan.tables if not treated.empty):
                for batch in reading.read(TableScan(table, table.stored_columns[:1])):
                    progress.raise_if_stopped()
                    rows[table.name] += batch.height
    return SubsetCounts(plan_digest=plan.digest, rows=rows)
