"""Deletes each dump when it is due. A dump is maskgov's own file; every other copy is somebody else's to destroy."""

from datetime import timedelta

from django.utils import timezone

from connections.opening import open_store
from connections.stores.dumps.store import Deletion, DumpStore
from connections.stores.writing import Dump
from governance.audit.chain import audited, record
from governance.claims import take_lease
from governance.errors import Refusal
from runs.lifecycle.copies import mark_destroyed
from runs.models import Copy, CopyQuerySet, Run, State
from runs.plan import Endpoint

_NEXT_TRY = timedelta(minutes=10)


def due_dumps() -> CopyQuerySet:
    """Return the dumps to delete now. One waits while a run writes to its target, and may be about to replace it."""
    now = timezone.now()
    busy = Run.objects.filter(state=State.RUNNING, is_following=False).values("target_identity")
    return Copy.objects.live().filter(due_at__lte=now, try_at__lte=now).exclude(run__target_identity__in=busy)


def delete_dump(copy: Copy) -> None:
    dump = copy.run.dump
    if not dump or not take_lease(due_dumps().filter(pk=copy.pk), _NEXT_TRY):
        return
    try:
        deletion = _delete(copy.run, dump)
    except Refusal as refusal:
        _note_kept(copy, f"maskgov could not delete {dump.file}, and will try again. {' '.join(refusal.problems)}")
        return
    if deletion == Deletion.DELETED:
        mark_destroyed(copy, actor=None, note=f"maskgov deleted {dump.file}, whose SHA-256 was still the run's.")
        return
    # A file that is gone may have been moved, so only a person can say that it was destroyed.
    found = "was gone" if deletion == Deletion.GONE else "was no longer the file that the run wrote"
    with audited():
        Copy.objects.filter(pk=copy.pk).update(try_at=None)
        _note_kept(copy, f"maskgov deleted nothing: {dump.file} {found}. Find out what became of it, and record that.")


def _delete(run: Run, dump: Dump) -> Deletion:
    target = run.ends[1]
    if Endpoint.of(target) != run.plan.content.target:
        raise Refusal(f"The connection {target} has changed since the run. Change it back, or delete the file by hand.")
    with open_store(target, DumpStore) as store:
        return store.delete(dump)


@audited()
def _note_kept(copy: Copy, problem: str) -> None:
    """Record why the dump was not deleted, unless that is what the last try found too."""
    if Copy.objects.live().filter(pk=copy.pk).exclude(deletion_problem=problem).update(deletion_problem=problem):
        record("copy.not_deleted", actor=None, subject=copy, location=copy.location, problems=[problem])
