"""Who may not approve a run."""

from governance import edits
from governance.models import User
from runs.models import Run


def conflict_of_interest(user: User, run: Run, unapproved: dict[str, set[str]] | None = None) -> str | None:
    """Why this officer may not approve this run."""
    if run.requested_by_id == user.pk:
        return "You requested this run, so another officer must approve it."
    unapproved = edits.unapproved_authors() if unapproved is None else unapproved
    if any(map(user.is_named, set(run.notes.authors).union(*(unapproved[name] for name in run.notes.inputs)))):
        return "You edited this run's job, connections or rules, so another officer must approve it."
    return None
