"""Cancels what a run started on the engine, and deletes what it wrote. Any worker can, from the handover record."""

import logging
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from connections.stores.files.places.base import explaining
from connections.stores.files.places.folder import Folder
from connections.stores.files.store import FileStore
from governance.audit.chain import audited, record
from governance.errors import Problems, Refusal, collecting
from runs.delphix.client.engine_api import engine_of
from runs.delphix.client.executions import ExecutionTracker
from runs.delphix.client.running import file_stats
from runs.engine.progress import Check
from runs.models import Handover, Run
from runs.planning.delphix_folders import EngineFolders

logger = logging.getLogger(__name__)
_BETWEEN_TRIES = timedelta(minutes=1)
_SECONDS_TO_CANCEL = 10


def clear_up(run: Run) -> Check | None:
    """Clear up after a run, and return the check. Return None if nothing is left, or another worker is doing it."""
    now = timezone.now()
    plan = run.plan.content
    due = Handover.objects.filter(Q(tried_at=None) | Q(tried_at__lt=now - _BETWEEN_TRIES), run=run, cleared_at=None)
    if not plan.delphix or not due.update(tried_at=now):
        return None
    handover = Handover.objects.get(run=run)
    settings = plan.delphix.settings
    folders = EngineFolders(plan.delphix, plan.source, run.pk)
    problems = Problems()
    deleted = 0
    # The extracts go even if the engine cannot be stopped. It may still write, so the sweeper looks again.
    is_given_up = run.ended_at and now > run.ended_at + timedelta(minutes=max(settings.timeout_minutes, 60))
    with collecting(Problems() if is_given_up else problems), closing(engine_of(settings)) as engine:
        ExecutionTracker(engine, settings, handover, handover.save).cancel(
            min(settings.answer_seconds, _SECONDS_TO_CANCEL)
        )
    with collecting(problems):
        if settings.ExtractData and handover.extracts:
            found = file_stats(folders.source, handover.extracts)
            deleted += _delete(folders.source, (n for n, ours in handover.extracts.items() if ours in (None, found[n])))
            _settle(folders.source)
    with collecting(problems):
        if handover.executions:
            found = file_stats(folders.target, handover.earlier_output)
            deleted += _delete(folders.target, (n for n, old in handover.earlier_output.items() if old != found[n]))
    with collecting(problems):
        if handover.has_staged and folders.container:
            _settle(folders.container)
            deleted += _delete(folders.container, plan.delphix.files.values())
            place = folders.container.place
            if isinstance(place, Folder):
                with suppress(OSError):
                    place.path.rmdir()
    _note(run, handover, problems)
    if problems:
        return Check("Clean-up", False, f"{' '.join(problems)} maskgov tries again every minute.")
    return Check("Clean-up", True, f"No execution is running. Files that the run wrote, and then deleted: {deleted:,}.")


def _settle(store: FileStore) -> None:
    """Remove the hidden files that a worker leaves when it is killed while writing."""
    if store.settle(None) is None:
        raise Refusal(f"Another process still holds {store.place}.")


def _delete(store: FileStore, names: Iterable[str]) -> int:
    place = store.place
    with explaining(f"Clearing up {place}"):
        present = list(filter(place.find, names))
        for name in present:
            place.delete(name)
    return len(present)


@audited()
def _note(run: Run, handover: Handover, problems: list[str]) -> None:
    if not problems:
        record("run.cleared_up", actor=None, subject=run)
    elif problems != handover.problems:
        logger.warning("%s is not cleared up: %s", run, " ".join(problems))
        record("run.clear_up_failed", actor=None, subject=run, problems=problems)
    handover.problems = problems
    handover.cleared_at = None if problems else timezone.now()
    handover.save()
