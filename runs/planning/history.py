"""Looks up what earlier runs left in a target, and whether a new plan conflicts with it."""

from collections.abc import Iterable, Iterator

from governance.errors import listing
from runs.models import Copy, Job, Run
from runs.plan import Plan, PlanNotes


def written_by(notes: PlanNotes) -> set[str]:
    """Return the tables that a plan writes, as the target names them."""
    return {notes.targets.get(name, name) for name in notes.row_estimates}


def _last_loads(target_identity: str, tables: Iterable[str]) -> Iterator[tuple[Run, set[str]]]:
    """Yield each run that was the last to load some of these tables, with them, unless its copy is destroyed."""
    waiting = set(tables)
    copies = Copy.objects.in_targets().filter(run__target_identity=target_identity).order_by("-made_at")
    for copy in copies.select_related("run__key").defer("run__tables", "run__checks").iterator(50):
        if shared := waiting & written_by(copy.run.notes):
            waiting -= shared
            if not copy.destroyed_at:
                yield copy.run, shared
        if not waiting:
            return


def target_conflicts(plan: Plan, notes: PlanNotes, target_identity: str) -> Iterator[str]:
    for run in Run.objects.following().filter(target_identity=target_identity):
        is_its_own = notes.continues == run.stream_id or (notes.ahead_like and run.name == plan.job)
        if not is_its_own and (shared := written_by(notes) & written_by(run.notes)):
            yield f"{run} keeps {listing(sorted(shared))} current in the target. Cancel it first."
    yield from _key_conflicts(plan, notes, target_identity)


def _key_conflicts(plan: Plan, notes: PlanNotes, target_identity: str) -> Iterator[str]:
    """Yield a problem if the load would mix rows that were masked in two ways, which would silently fail to join."""
    if not plan.load.keeps_rows:
        return
    for run, tables in _last_loads(target_identity, written_by(notes)):
        if run.key and run.key.fingerprint != plan.key_id:
            yield (
                f"{listing(sorted(tables))} in the target was last loaded under another masking key ({run.key}, "
                f"{run.key.fingerprint}), by run {run.pk}. Use that key, or load with truncate or replace first."
            )
            continue
        earlier = run.plan.content.treatments if run.name == plan.job else {}
        for place, how in plan.treatments.items():
            old = earlier.get(place)
            is_matched = (
                place.column in notes.matched_on.get(place.table, ())
                and notes.targets.get(place.table, place.table) in tables
            )
            if is_matched and old and (old.technique, old.options) != (how.technique, how.options):
                yield (
                    f"Rows are matched on {place}, whose rule has changed since run {run.pk} loaded the target. "
                    "Load with truncate or replace first."
                )


def last_approved_run(job: Job, source_identity: str, target_identity: str) -> Run | None:
    """Return the job's last approved run: between the same two places, or else from the same source, or else any."""
    approved = job.runs.exclude(approved_at=None).order_by("approved_at")
    same_source = approved.filter(source_identity=source_identity)
    return same_source.filter(target_identity=target_identity).last() or same_source.last() or approved.last()
