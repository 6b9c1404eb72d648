"""Works out who had a hand in a run, and so may not approve it."""

from collections.abc import Sequence

from governance import edits
from governance.audit.chain import subject_of
from governance.models import User
from runs.models import Run, Work


def _as_borrower(work: Work) -> str:
    """Return a separate subject for the work's references into tables that it leaves out.

    Approving such a reference does not vouch for the rules of the table that it refers to.
    """
    return f"{subject_of(work)}:references"


def authors_of(work: Work, authorship: edits.Authorship, inputs: Sequence[str], borrowed: Sequence[str]) -> set[str]:
    own = authorship.since_approval_of(subject_of(work), inputs)
    return own | authorship.since_approval_of(_as_borrower(work), borrowed)


def _inputs_of(run: Run) -> Sequence[str]:
    """Return a run's own inputs. A pipeline has only itself, because its jobs' inputs count for those jobs."""
    return run.notes.inputs if run.job_id else [subject_of(run.work)]


def conflict_of_interest(user: User, run: Run, authorship: edits.Authorship | None = None) -> str | None:
    """Return why this officer may not approve this run, or None if they may."""
    if run.requested_by_id == user.pk:
        return "You requested this run, so another officer must approve it."
    if any(user in part.recipients.all() for part in run.parts):
        return "This plan names you as a recipient, so another officer must approve it."
    authorship = authorship or edits.Authorship()
    authors = set(run.notes.authors)
    for part in run.with_steps:
        authors |= authors_of(part.work, authorship, _inputs_of(part), part.notes.borrowed)
    if any(map(user.is_named, authors)):
        return "You edited this run's job, connections or rules, so another officer must approve it."
    return None


def mark_edits_approved(run: Run) -> None:
    for part in run.with_steps:
        edits.mark_approved(subject_of(part.work), _inputs_of(part), up_to=part.notes.last_edit)
        edits.mark_approved(_as_borrower(part.work), part.notes.borrowed, up_to=part.notes.last_edit)
