"""Says how the API shows a plan with its notes."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field

from runs.plan import Digested, ModelEstimate, PlanNotes, TableEstimate


class ShownPlan(BaseModel):
    plan_digest: str
    plan: dict[str, Any]
    authors: tuple[str, ...]
    warnings: tuple[str, ...]
    row_estimates: dict[str, int]
    subset_estimates: dict[str, TableEstimate] = Field(description="By table, what the plan's subset does with it.")
    model_estimate: ModelEstimate | None = Field(description="The time of the model for names, if the plan uses it.")
    write_method: str = Field(description="How the target will build and publish the copy. It is outside the digest.")
    steps: list[dict[str, Any]] = Field(description="For a pipeline, the same of each job.")


def shown_plan(digest: str, plan: Digested, notes: PlanNotes, steps: Iterable[dict[str, Any]] = ()) -> dict[str, Any]:
    return ShownPlan(plan_digest=digest, plan=plan.model_dump(mode="json"), **dict(notes), steps=[*steps]).model_dump()
