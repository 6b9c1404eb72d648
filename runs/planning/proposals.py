"""Makes a job's plan from the source as it is now, or lists all that stands in the way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from governance.errors import Problems, refuse_if
from rules.models import MaskingKey
from runs.jobs.parameters import BoundJob
from runs.models import Job
from runs.plan import Plan, PlanNotes
from runs.planning.assessment import assess, assess_stream
from runs.planning.context import PlanningContext
from runs.planning.freezing import freeze, freeze_notes
from runs.planning.history import target_conflicts
from runs.planning.inspection import inspect
from runs.planning.recipients import recipient_problems
from runs.planning.resolving import resolve
from runs.planning.routing import check_one_queue
from runs.planning.warnings import plan_warnings


@dataclass(frozen=True)
class Proposal:
    bound: BoundJob
    plan: Plan
    notes: PlanNotes
    key: MaskingKey
    source_identity: str
    target_identity: str


def propose(job: Job, parameters: Mapping[str, Any], context: PlanningContext) -> Proposal:
    problems = Problems()
    inspection = inspect(job, parameters, problems)
    resolved = resolve(inspection, context, problems)
    assessment = assess(inspection, resolved, context, problems)
    problems += recipient_problems(inspection.job, inspection.target, assessment.findings)
    refuse_if(problems)

    plan = freeze(inspection, resolved, assessment)
    stream_warnings = assess_stream(plan, inspection, resolved) if plan.follow else []
    warnings = plan_warnings(plan, inspection, resolved, [*assessment.findings.warnings, *stream_warnings])
    notes = freeze_notes(plan, inspection, resolved, assessment, context, warnings)
    check_one_queue(notes.inputs)
    refuse_if(target_conflicts(plan, notes, inspection.target_identity))
    return Proposal(
        inspection.bound, plan, notes, inspection.key, inspection.source_identity, inspection.target_identity
    )
