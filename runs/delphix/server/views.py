"""Serves Delphix's API. It has its own log-in, paging and errors, so it stands beside the REST API."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.csrf import csrf_exempt
from pydantic import BaseModel, Field, SecretStr

from governance.audit.chain import through
from governance.errors import Conflict, LockedOut, NotFound, Refusal, validating
from governance.models import Door
from governance.roles import Permission, require
from governance.signin import lockout
from governance.web.shortcuts import find
from runs.delphix.server import documents, sessions
from runs.delphix.server.documents import STATUSES, Document
from runs.delphix.server.executions import ExecutionSpec, start_execution
from runs.lifecycle.run_requests import cancel_run
from runs.models import Job, Run


class _LogIn(BaseModel):
    username: str
    password: SecretStr


class _Query(BaseModel):
    page_number: int = Field(default=1, ge=1, le=10**9)
    page_size: int = Field(default=5000, ge=1, le=10**9)
    job_id: int | None = Field(default=None, ge=0, lt=2**63)
    execution_id: int | None = None
    execution_status: str = ""
    expected_status: str = Field(default="", alias="expectedStatus")


def _error(message: str, status: int) -> HttpResponse:
    headers = {"Retry-After": str(lockout.PAUSE.seconds)} if status == LockedOut.status else None
    return JsonResponse({"errorMessage": message}, status=status, headers=headers)


def _runs() -> QuerySet[Run]:
    """Return the runs that count as executions: those of jobs, but not a pipeline's own."""
    return (
        Run.objects.filter(state__in=STATUSES).exclude(job=None).defer("plan_notes", "checks", "receipt").order_by("id")
    )


@method_decorator(csrf_exempt, "dispatch")  # no cookie counts here
class _Call(View):
    is_open = False
    needs: Permission | None = None

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        try:
            with through(Door.API), validating():
                if not self.is_open:
                    self.session = sessions.session_of(request.headers.get("Authorization", ""))
                    self.actor = self.session.token.user
                if self.needs:
                    require(self.actor, self.needs)
                self.query = _Query.model_validate({name: value for name, value in request.GET.items() if value})
                return super().dispatch(request, *args, **kwargs)
        except RequestDataTooBig:
            return _error("The request is larger than 20 MB.", 400)
        except Refusal as refusal:
            return _error(" ".join(refusal.problems), refusal.status)

    def http_method_not_allowed(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return _error(f"maskgov does not serve {request.method} here. Set jobs up in maskgov itself.", 405)

    def page(self, items: QuerySet[Any] | list[Any], show: Callable[[Any], Document] = dict) -> HttpResponse:
        start = (self.query.page_number - 1) * self.query.page_size
        shown = [show(item) for item in items[start : start + self.query.page_size]]
        total = len(items) if isinstance(items, list) else items.count()
        return JsonResponse({"_pageInfo": {"numberOnPage": len(shown), "total": total}, "responseList": shown})


class LogIn(_Call):
    is_open = True

    def post(self, request: HttpRequest) -> HttpResponse:
        given = _LogIn.model_validate_json(request.body)
        address = request.META.get("REMOTE_ADDR", "")
        text = sessions.log_in(given.username, given.password.get_secret_value(), address)
        return JsonResponse({"Authorization": text}, status=201, headers={"Cache-Control": "no-store"})


class LogOut(_Call):
    def put(self, request: HttpRequest) -> HttpResponse:
        sessions.log_out(self.session)
        return HttpResponse(status=204)


class Applications(_Call):
    def get(self, request: HttpRequest) -> HttpResponse:
        """List one application. Scripts call this to learn whether they must log in."""
        return self.page([{"applicationId": 1, "applicationName": "maskgov"}])


class MaskingJobs(_Call):
    needs = Permission.VIEW_SETUP

    def get(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        """List the jobs, or show one. maskgov has no environments, so `environment_id` is ignored."""
        jobs = Job.objects.select_related("source").order_by("id")
        if pk is None:
            return self.page(jobs, documents.masking_job)
        return JsonResponse(documents.masking_job(find(jobs, pk=pk)))


class Executions(_Call):
    needs = Permission.VIEW_RUNS

    def get(self, request: HttpRequest) -> HttpResponse:
        runs = _runs() if self.query.job_id is None else _runs().filter(job_id=self.query.job_id)
        if wanted := self.query.execution_status.upper():
            runs = runs.filter(state__in=[state for state, status in STATUSES.items() if status == wanted])
        return self.page(runs, documents.execution)

    def post(self, request: HttpRequest) -> HttpResponse:
        run = start_execution(actor=self.actor, spec=ExecutionSpec.model_validate_json(request.body))
        return JsonResponse(documents.execution(run), status=201)


class Execution(_Call):
    needs = Permission.VIEW_RUNS

    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        return JsonResponse(documents.execution(find(_runs(), pk=pk)))


class Cancel(_Call):
    needs = Permission.CANCEL_RUN

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        run = find(_runs(), pk=pk)
        status = STATUSES[run.state]
        if self.query.expected_status.upper() not in ("", status):
            raise Conflict(f"The execution is {status}, which is not expectedStatus. It was not cancelled.")
        cancel_run(actor=self.actor, run=run, comment="")
        return JsonResponse(documents.execution(run))


class Components(_Call):
    needs = Permission.VIEW_RUNS

    def get(self, request: HttpRequest) -> HttpResponse:
        if self.query.execution_id is None:
            raise Refusal("Say which execution, with execution_id.")
        return self.page(documents.components(find(_runs(), pk=self.query.execution_id)))


class Unknown(_Call):
    def _refuse(self, request: HttpRequest) -> HttpResponse:
        raise NotFound(
            "maskgov serves only login, logout, applications, masking-jobs, executions and execution-components, "
            "without a slash at the end."
        )

    get = post = put = delete = _refuse
