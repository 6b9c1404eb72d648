"""Serves My copies, the one page that a recipient sees."""

import shlex
from dataclasses import dataclass, field
from uuid import UUID, uuid4

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from governance.audit import signatures
from governance.errors import Conflict, NotFound
from governance.models import User
from governance.roles import Permission, may, require
from governance.web.pages import page_of, reporting
from governance.web.shortcuts import actor_of, download, find, idempotency_key_of
from runs.models import Job, Run, State
from runs.recipients import fresh_runs, holdings, offers
from runs.recipients.downloads import download_offer

_DATABASE_URLS = {
    "postgresql": "postgresql://localhost/dev",
    "mysql": "mysql://root@localhost/dev",
    "sqlite": "sqlite:////home/you/dev.db",
}


@dataclass(frozen=True)
class JobCard:
    name: str
    offer: offers.Offer | None
    problem: str
    command: str
    last_run: Run | None
    may_ask_afresh: bool
    idempotency_key: UUID = field(default_factory=uuid4)

    @property
    def example_url(self) -> str:
        return _DATABASE_URLS[self.offer.dump.dialect] if self.offer else ""

    @property
    def is_running(self) -> bool:
        return bool(self.last_run and self.last_run.is_under_way)

    @property
    def has_failed(self) -> bool:
        return bool(self.last_run and self.last_run.state in (State.FAILED, State.CANCELLED))


def _card(user: User, job: Job, server: str) -> JobCard:
    offer = offers.latest_offer_or_reason(user, job)
    options = shlex.join(["--url", server, "--public-key", signatures.public_key()])
    return JobCard(
        name=job.name,
        offer=None if isinstance(offer, str) else offer,
        problem=offer if isinstance(offer, str) else "",
        command=f'maskgov pull {shlex.quote(job.name)} "$DATABASE_URL" {options}',
        last_run=fresh_runs.runs_naming(user, job).only("state").first(),
        may_ask_afresh=fresh_runs.covered_parameters(user, job) is not None,
    )


@require_GET
def page(request: HttpRequest) -> HttpResponse:
    user = actor_of(request)
    held = holdings.held_by(user).listed().live().order_by("made_at")
    server = settings.MASKGOV_URL or request.build_absolute_uri("/").rstrip("/")
    jobs = offers.jobs_naming(user) if may(user, Permission.FETCH_COPY) else ()
    cards = [_card(user, job, server) for job in jobs]
    shown = {"cards": cards, "is_running": any(card.is_running for card in cards), "page": page_of(request, held, 50)}
    return render(request, "admin/runs/copy/mine.html", {"title": "My copies", **shown})


@require_POST
def download_copy(request: HttpRequest) -> HttpResponseBase:
    require(request.user, Permission.FETCH_COPY)
    with reporting(request):
        run_id = request.POST.get("run", "")
        if not (run_id.isascii() and run_id.isdigit() and len(run_id) < 19):
            raise NotFound("The form named no run. Try again.")
        export = download_offer(
            actor=actor_of(request),
            job_name=request.POST.get("job", ""),
            run_id=int(run_id),
            idempotency_key=idempotency_key_of(request),
        )
        return download(export)
    return redirect("admin:my_copies")


@require_POST
def fresh(request: HttpRequest) -> HttpResponse:
    spec = fresh_runs.FreshRunSpec(idempotency_key=idempotency_key_of(request))
    with reporting(request):
        run = fresh_runs.request_fresh_run(actor=actor_of(request), job_name=request.POST.get("job", ""), spec=spec)
        if not run.is_under_way:
            raise Conflict(f"That button has started run {run.pk} already, which has ended. Ask again for another.")
    return redirect("admin:my_copies")


@require_POST
def destroyed(request: HttpRequest) -> HttpResponse:
    with reporting(request):
        held = find(holdings.held_by(actor_of(request)), pk=request.POST.get("copy", ""))
        holdings.record_destroyed(held=held, comment="")
        messages.success(request, f"{held} is recorded as {held.status}.")
    return redirect("admin:my_copies")
