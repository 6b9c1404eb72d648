"""Finds what officers decided about a job's other requests, and what that means for a request that waits."""

from collections.abc import Iterator

from django.db.models import Case, F, Q, When
from django.db.models.functions import Coalesce

from runs.models import Run, RunQuerySet, State
from runs.planning.history import last_approved_run, written_by
from runs.review.changes import between
from runs.review.subset_changes import loosened_settings


def _approved_by_officers(runs: RunQuerySet) -> RunQuerySet:
    """Keep the runs that officers approved themselves, and not those that a standing approval covered."""
    return runs.filter(approved_at__isnull=False, standing_approval=None, parent__standing_approval=None)


def _of_same_work(run: Run) -> RunQuerySet:
    return Run.objects.filter(job=run.job_id, pipeline=run.pipeline_id).exclude(pk=run.pk)


def _last_refused(runs: RunQuerySet) -> Run | None:
    """Return the last run that was rejected or had its approval revoked, unless officers have approved one since."""
    is_revoked = Q(granted__revoked_by__isnull=False) | Q(parent__granted__revoked_by__isnull=False)
    refused_at = Case(
        When(state=State.REJECTED, then=F("ended_at")),
        default=Coalesce("granted__revoked_at", "parent__granted__revoked_at"),
    )
    refused = runs.filter(Q(state=State.REJECTED) | is_revoked).annotate(refused_at=refused_at)
    last = refused.order_by("refused_at").last()
    if not last or _approved_by_officers(runs).filter(approved_at__gt=last.refused_at).exists():
        return None
    return last


def _baseline_of(run: Run) -> Run | None:
    if run.job:
        return last_approved_run(run.job, run.source_identity, run.target_identity)
    return _of_same_work(run).exclude(approved_at=None).order_by("approved_at").last()


def note_precedents(run: Run) -> None:
    """Store what a waiting request is compared with. Once it is decided, that stays as its officers saw it."""
    refused_step = None
    any_protects_less = False
    for part in reversed(run.with_steps):
        others = _of_same_work(part)
        part.baseline = _baseline_of(part)
        part.refused = _last_refused(others.filter(plan=part.plan_id)) or _last_refused(others)
        if part.pipeline_id:
            part.refused = part.refused or refused_step
        refused_step = part.refused or refused_step
        part.protects_less = any_protects_less if part.pipeline_id else _protects_less(part)
        any_protects_less = any_protects_less or part.protects_less
        part.save(update_fields=["baseline", "refused", "protects_less"])


def _protects_less(run: Run) -> bool:
    if not run.baseline or run.baseline.plan_id == run.plan_id:
        return False
    return any(difference.exposes_more for difference in between(run.baseline, run))


def waiting_beside(run: Run) -> list[Run]:
    """Return the other requests that wait, and have a job or the pipeline in common with this one."""
    jobs = [part.job_id for part in run.parts]
    shares = Q(job__in=jobs) | Q(steps__job__in=jobs) | Q(pipeline__isnull=False, pipeline=run.pipeline_id)
    numbers = Run.objects.requested().filter(shares, state=State.PENDING_APPROVAL).values("pk")
    return list(Run.objects.filter(pk__in=numbers).exclude(pk=run.pk))


def _takes_place_of(newer: Run, older: Run) -> bool:
    """Tell whether the newer run supersedes the older.

    A job that is given other values makes another copy, and supersedes nothing unless it writes the same tables
    or its subset has been made stricter.
    """
    if newer.work != older.work or newer.plan_id == older.plan_id or newer.notes.ahead_like != older.notes.ahead_like:
        return False
    if newer.terms.parameters == older.terms.parameters:
        return True
    if not older.job_id:
        return False
    old_plan = older.plan.content
    new_plan = newer.plan.content
    is_same_source = newer.source_identity == older.source_identity
    if is_same_source and loosened_settings(new_plan, old_plan, with_values=False):
        return True
    if newer.target_identity != older.target_identity:
        return False
    choosing = old_plan.subset.parameters if old_plan.subset else []
    has_other_rows = not is_same_source or any(old_plan.parameters[n] != new_plan.parameters.get(n) for n in choosing)
    adds_other_rows = old_plan.load.keeps_rows and has_other_rows
    return bool(written_by(newer.notes) & written_by(older.notes)) and not adds_other_rows


def successors_of(run: Run) -> Iterator[Run]:
    """Yield the later requests that officers have approved with another plan for the same copy."""
    for part in run.with_steps:
        later = _approved_by_officers(_of_same_work(part)).filter(pk__gt=part.pk).exclude(plan=part.plan_id)
        for newer in later.exclude(parent=run.whole):
            if _takes_place_of(newer, part):
                yield newer.whole
