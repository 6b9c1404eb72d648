"""Defines the tables of jobs, runs and what comes of them."""

from runs.models.approvals import Decision, StandingApproval, StandingQuerySet
from runs.models.chunks import Chunk
from runs.models.copies import Copy, CopyQuerySet
from runs.models.handovers import Handover
from runs.models.jobs import Job, MaskRuleParameter
from runs.models.notifications import Delivery, Webhook
from runs.models.pipelines import Pipeline, Step, Work
from runs.models.runs import UNDER_WAY, Evidence, FrozenPlan, Readiness, Run, RunQuerySet, State
from runs.models.streams import Pause, Stream
from runs.models.tasks import Firing, Task

__all__ = [
    "UNDER_WAY", "Chunk", "Copy", "CopyQuerySet", "Decision", "Delivery", "Evidence", "Firing", "FrozenPlan",
    "Handover", "Job", "MaskRuleParameter", "Pause", "Pipeline", "Readiness", "Run", "RunQuerySet",
    "StandingApproval",
    "StandingQuerySet", "State", "Step", "Stream", "Task", "Webhook", "Work",
]  # fmt: skip
