"""Makes one plan for all the jobs of a pipeline."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from connections.stores.base import overlap
from governance import edits
from governance.audit.chain import audited, subject_of
from governance.canonical import canonical_json
from governance.errors import Problems, collecting, refuse_if
from runs.jobs.parameters import BoundJob
from runs.jobs.values import checked_values
from runs.models import Job, Pipeline, Work
from runs.plan import PipelinePlan, PlannedStep, PlanNotes, digest_of
from runs.planning.context import PlanningContext
from runs.planning.proposals import Proposal, propose


@dataclass(frozen=True)
class PipelineProposal:
    pipeline: Pipeline
    plan: PipelinePlan
    notes: PlanNotes
    steps: list[Proposal]

    @property
    def places(self) -> str:
        """Return a digest of where the jobs' connections lead, which stands in for a job's two identities."""
        return digest_of(canonical_json([[step.source_identity, step.target_identity] for step in self.steps]))


def propose_work(work: Work, parameters: Mapping[str, Any], context: PlanningContext) -> Proposal | PipelineProposal:
    return propose(work, parameters, context) if isinstance(work, Job) else _propose(work, parameters, context)


def _propose(pipeline: Pipeline, parameters: Mapping[str, Any], context: PlanningContext) -> PipelineProposal:
    with audited():  # so that the pipeline and its authors are of one moment
        pipeline = Pipeline.objects.prefetch_related("steps__job").get(pk=pipeline.pk)
        values = checked_values(pipeline, parameters)
        authorship = edits.Authorship()
    steps: list[Proposal] = []
    problems = Problems()
    for step in pipeline.steps.all():
        with collecting(problems, f"Job {step.job}"):
            given = {name: values[name] for name in step.open_parameters} | step.parameters
            is_renewal = context.ahead_like == pipeline.name
            like = BoundJob(step.job, given).source.name if is_renewal else context.ahead_like
            steps.append(propose(step.job, given, replace(context, ahead_like=like)))
    if context.ahead_like not in ("", pipeline.name) and len({step.source_identity for step in steps}) > 1:
        problems.append(
            f"The jobs have several sources, so {context.ahead_like} cannot show their coming structure. "
            "To renew the approval, give the pipeline's own name."
        )
    problems += _step_conflicts(steps)
    refuse_if(problems)
    storages = [name for step in steps for name in {storage.name for storage in step.plan.storages.values()}]
    plan = PipelinePlan(
        pipeline=pipeline.name,
        purpose=pipeline.purpose,
        # A storage serves one run at a time.
        in_turn=pipeline.in_turn or len(set(storages)) < len(storages),
        parameters=values,
        steps=tuple(PlannedStep(job=step.plan.job, digest=step.plan.digest) for step in steps),
        officers=max(step.plan.officers for step in steps),
    )
    own = subject_of(pipeline)
    notes = PlanNotes(
        authors=tuple(sorted(authorship.since_approval_of(own, [own]).union(*(step.notes.authors for step in steps)))),
        warnings=tuple(f"{step.plan.job}: {warning}" for step in steps for warning in step.notes.warnings),
        inputs=tuple(dict.fromkeys([own, *(name for step in steps for name in step.notes.inputs)])),
        last_edit=authorship.last_edit,
        ahead_like=context.ahead_like,
    )
    return PipelineProposal(pipeline, plan, notes, steps)


def _step_conflicts(steps: list[Proposal]) -> Iterator[str]:
    for step in steps:
        if step.plan.follow:
            yield f"{step.plan.job} follows its source, so it never ends. Run it on its own."
    for one, other in combinations(steps, 2):
        if overlap(one.target_identity, other.target_identity):
            yield (
                f"{one.plan.job} and {other.plan.job} write to one target, which each holds until all publish. "
                "Give each a database or a folder of its own, or make them one job."
            )
