from runs.models.copies import Copy, CopyQuerySet
from runs.models.jobs import Job, MaskRuleParameter
from runs.models.notifications import Delivery, Webhook
from runs.models.runs import (
    UNDER_WAY,
    Decision,
    Evidence,
    FrozenPlan,
    Pulse,
    Run,
    StandingApproval,
    StandingQuerySet,
    State,
)
from runs.models.tasks import Firing, Task

__all__ = [
    "UNDER_WAY", "Copy", "CopyQuerySet", "Decision", "Delivery", "Evidence", "Firing", "FrozenPlan", "Job",
    "MaskRuleParameter", "Pulse", "Run", "StandingApproval", "StandingQuerySet", "State", "Task", "Webhook",
]  # fmt: skip
