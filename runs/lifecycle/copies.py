"""Keeps the register of copies: where each lives, and what became of it."""

from datetime import timedelta

from django.utils import timezone

from connections.opening import (
    open_store,
)
from connections.stores.capabilities import (
    DownloadableTarget,
)
from governance.audit.chain import audited, record
from governance.errors import Conflict, NotFound
from governance.models import User
from governance.reports.report import Export
from governance.roles import Permission, require
from runs.lifecycle.comments import checked_comment
from runs.models import Copy, Run
from runs.planning.history import written_by


def register_copy(run: Run) -> None:
    """Register a run's copy. An earlier copy counts as replaced only if none of its tables is left."""
    plan = run.plan.content
    now = timezone.now()
    written = set() if plan.load.keeps_rows else written_by(run.notes)
    for earlier in Copy.objects.live().filter(run__target_identity=run.target_identity).select_related("run"):
        if written_by(earlier.run.notes) <= written:
            Copy.objects.filter(pk=earlier.pk).update(replaced_by=run)
            record("copy.replaced", actor=None, subject=earlier, by_run=run.pk)
    due_at = now + timedelta(days=plan.retention_days) if plan.retention_days else None
    Copy.objects.create(run=run, location=plan.target.in_words, recipient=plan.recipient, made_at=now, due_at=due_at)


@audited()
def record_destruction(*, actor: User, copy: Copy, comment: str) -> None:
    """Record a person's word that a copy was destroyed. maskgov itself deletes nothing."""
    require(actor, Permission.RECORD_DESTRUCTION)
    note = checked_comment(comment, needed_to="say how the copy was destroyed")
    if Run.objects.following().filter(pk=copy.pk).exists():
        raise Conflict(f"The stream of run {copy.pk} still writes to this copy. End the stream first.")
    if (
        not Copy.objects.live()
        .filter(pk=copy.pk)
        .update(destroyed_at=timezone.now(), destroyed_by=actor, destruction_note=note)
    ):
        raise Conflict("This copy is already recorded as destroyed or replaced.")
    copy.refresh_from_db()
    record("copy.destroyed", actor=actor, subject=copy, location=copy.location, comment=note)


def downloadable(run: Run) -> list[str]:
    """Return the names of a copy's files, or none if it was replaced or destroyed."""
    return list((run.receipt or {}).get("files", ())) if Copy.objects.live().filter(run=run).exists() else []


def download_file(*, actor: User, run: Run, name: str) -> Export:
    require(actor, Permission.DOWNLOAD_COPY)
    if name not in downloadable(run):
        raise NotFound(f"{run} has no file {name} to download: it wrote none, or its copy was replaced or destroyed.")
    target = run.ends[1]
    run.plan.content.target.refuse_if_changed(target)
    with open_store(target, DownloadableTarget) as store:
        chunks = store.published_file(run.receipt or {}, name)
    record("copy.downloaded", actor=actor, subject=run.copy, file=name)
    return Export(name.rpartition("/")[2], chunks, "application/octet-stream")
