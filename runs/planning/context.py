"""Says why a plan is being made."""

from dataclasses import dataclass

from runs.models import Task


@dataclass(frozen=True)
class PlanningContext:
    task: Task | None = None
    is_scheduled: bool = False
    ahead_like: str = ""
    """For a plan that is made ahead of a migration, this names the connection that shows the coming structure."""
    has_drifted: bool = False
    """A stream has met a change to its source's structure."""
