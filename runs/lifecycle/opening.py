"""Opens a run's source, target and key, unless something has changed since its plan was approved."""

from contextlib import ExitStack
from dataclasses import dataclass

from connections.opening import (
    open_store,
)
from connections.services import identify
from connections.stores.capabilities import (
    Source,
    Target,
)
from governance.errors import Refusal
from rules.applying.batch import MaskingContext
from rules.applying.known_values import KnownSource, with_emptied
from runs.engine.assignments import Assignments
from runs.engine.stream.known_values import StreamValues, remembered
from runs.lifecycle.approvals import check_approved
from runs.models import Run
from runs.planning.resources import open_resources


@dataclass(frozen=True)
class OpenedRun:
    source: Source
    target: Target
    masking_context: MaskingContext
    known: KnownSource
    assignments: Assignments
    until_checked: ExitStack
    """This stack holds the dictionary storages, which may be closed as soon as the copy has been checked."""


def open_for(run: Run, stack: ExitStack) -> OpenedRun:
    """Open what a run needs, or refuse if anything differs from what was approved."""
    plan = run.plan.content
    source, target = run.ends
    check_approved(run)
    plan.source.refuse_if_changed(source)
    plan.target.refuse_if_changed(target)
    for end, identity in ((source, run.source_identity), (target, run.target_identity)):
        if identify(end).identity != identity:
            raise Refusal(
                f"The address of {end} now leads to another place than when the plan was made. Request a new run."
            )
    if not run.key or run.key.retired_at:
        raise Refusal(f"The masking key {run.key} was rotated after the plan was made. Request a new run.")
    key = run.key.open()
    if key.fingerprint != plan.key_id:
        raise Refusal("The masking key is not the one that the plan names.")
    until_checked = stack.enter_context(ExitStack())
    resources, assignments = open_resources(plan, key, until_checked)
    return OpenedRun(
        stack.enter_context(open_store(source, Source)),
        stack.enter_context(open_store(target, Target)),
        MaskingContext(key, resources),
        _known_source(run),
        assignments,
        until_checked,
    )


def _known_source(run: Run) -> KnownSource:
    """Return the run's known values. A stream keeps those that it has, including any that have left the source."""
    plan = run.plan.content
    tables = with_emptied(plan.tables, run.notes.emptied)
    if not plan.follow:
        return KnownSource(tables)
    first = Run.objects.filter(stream=run.stream_id).earliest("pk") if run.stream_id else run
    fresh = StreamValues(tables, plan.key_id)
    if not run.is_following:
        fresh.commits = 0  # the first copy gathers them
    return remembered((first.pk, first.requested_at), fresh)
