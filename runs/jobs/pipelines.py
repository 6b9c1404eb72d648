"""Saves and deletes pipelines."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from connections.names import NAME_PATTERN
from governance.audit.chain import audited
from governance.edits import delete_input, record_change
from governance.errors import Problems, Refusal, collecting, refuse_if
from governance.models import User
from governance.roles import Permission, require
from masking.options import NO_NUL
from runs.jobs.values import checked_values
from runs.models import Job, Pipeline, Step

MOST_JOBS = 50


class StepSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    job: str = Field(pattern=NAME_PATTERN, max_length=100)
    parameters: dict[str, Any] = Field(default={}, description="The job's others are asked when a run is requested.")


_Entry = Annotated[StepSpec, BeforeValidator(lambda given: given if isinstance(given, dict) else {"job": given})]


class PipelineSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    jobs: list[_Entry] = Field(min_length=1, max_length=MOST_JOBS, description="Names, or jobs with values.")
    purpose: str = Field(default="", max_length=2000, pattern=NO_NUL)
    in_turn: bool = False


@audited()
def save_pipeline(*, actor: User, spec: PipelineSpec) -> tuple[Pipeline, bool]:
    """Return the pipeline, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    pipeline = Pipeline.objects.filter(name=spec.name).first() or Pipeline(name=spec.name)
    before = pipeline.as_policy() if pipeline.pk else None
    steps: list[Step] = []
    problems = Problems()
    for entry in spec.jobs:
        with collecting(problems, f"Job {entry.job}"):
            if not (job := Job.objects.filter(name=entry.job).first()):
                raise Refusal("There is no such job. Add it, or correct the name.")
            step = Step(pipeline=pipeline, job=job, parameters=checked_values(job, entry.parameters, are_all=False))
            if step.as_policy() in map(Step.as_policy, steps):
                raise Refusal("It is listed twice with the same values. Remove one.")
            steps.append(step)
    refuse_if(problems)
    pipeline.purpose = spec.purpose.replace("\r\n", "\n").strip()
    pipeline.in_turn = spec.in_turn
    pipeline.save()
    pipeline.steps.all().delete()
    Step.objects.bulk_create(steps)
    return pipeline, record_change(pipeline, actor=actor, before=before, after=pipeline.as_policy())


@audited()
def delete_pipeline(*, actor: User, pipeline: Pipeline) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(pipeline, actor=actor, before=pipeline.as_policy())
