from typing import Any

from pydantic import BaseModel
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from governance.api import actor_of, body_of, find
from governance.errors import Refusal
from governance.roles import Permission, require
from runs import services
from runs.models import Job, Run
from runs.plan import Plan, PlanNotes


class RunRequest(BaseModel, extra="forbid"):
    parameters: dict[str, Any] | None = None


class Comment(BaseModel, extra="forbid"):
    comment: str = ""


class Approval(Comment, extra="forbid"):
    plan_digest: str


def _job(request: Request, name: str) -> Job:
    require(request.user, Permission.REQUEST_RUN)
    job = find(Job, name=name)
    if parameters := body_of(request, RunRequest).parameters:
        raise Refusal(f"The job has no parameter named {', '.join(parameters)}.")
    return job


def _run(request: Request, run_id: int, permission: Permission) -> Run:
    require(request.user, permission)
    return find(Run, pk=run_id)


def _shown_run(run: Run) -> dict[str, Any]:
    return {
        "id": run.pk,
        "job": run.job.name,
        "state": run.state,
        "stage": run.stage,
        "plan_digest": run.plan_id,
        "error": "\n".join(run.problems) or None,
        "warnings": run.notes.warnings,
        "requested_by": run.requested_by.username,
        "requested_at": run.requested_at,
        "started_at": run.started_at,
        "ended_at": run.ended_at,
        "tables": run.tables,
        "checks": run.checks,
    }


def _shown_plan(digest: str, plan: Plan, notes: PlanNotes) -> dict[str, Any]:
    beside = notes.model_dump(mode="json", exclude={"inputs", "last_edit"})
    return {"plan_digest": digest, "plan": plan.model_dump(mode="json"), **beside}


@api_view(["POST"])
def preview(request: Request, name: str) -> Response:
    proposal = services.preview_plan(actor=actor_of(request), job=_job(request, name))
    return Response(_shown_plan(proposal.plan.digest, proposal.plan, proposal.notes))


@api_view(["POST"])
def request_run(request: Request, name: str) -> Response:
    return Response(_shown_run(services.request_run(actor=actor_of(request), job=_job(request, name))), status=201)


@api_view(["GET"])
def show(request: Request, run_id: int) -> Response:
    return Response(_shown_run(_run(request, run_id, Permission.VIEW_RUNS)))


@api_view(["GET"])
def show_plan(request: Request, run_id: int) -> Response:
    run = _run(request, run_id, Permission.VIEW_RUNS)
    return Response(_shown_plan(run.plan_id, run.plan.content, run.notes))


@api_view(["POST"])
def approve(request: Request, run_id: int) -> Response:
    run = _run(request, run_id, Permission.DECIDE_RUN)
    services.approve_run(actor=actor_of(request), run=run, **dict(body_of(request, Approval)))
    return Response(_shown_run(run))


@api_view(["POST"])
def reject(request: Request, run_id: int) -> Response:
    run = _run(request, run_id, Permission.DECIDE_RUN)
    services.reject_run(actor=actor_of(request), run=run, comment=body_of(request, Comment).comment)
    return Response(_shown_run(run))


@api_view(["POST"])
def cancel(request: Request, run_id: int) -> Response:
    run = _run(request, run_id, Permission.CANCEL_RUN)
    services.cancel_run(actor=actor_of(request), run=run, comment=body_of(request, Comment).comment)
    return Response(_shown_run(run))
