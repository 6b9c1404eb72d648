"""What the home page shows."""

from dataclasses import dataclass
from typing import Any

from django.urls import reverse

from connections.models import Connection, Inventory, Side
from governance.models import User
from governance.pages import url_of
from governance.roles import Permission, may
from rules.models import Ruleset
from runs.models import Job, Run, State
from runs.sweeper import can_take_work


@dataclass(frozen=True)
class Step:
    text: str
    url: str
    is_done: bool


def dashboard(user: User) -> dict[str, Any]:
    if not may(user, Permission.VIEW_RUNS):
        return {}
    runs = Run.objects.listed()
    return {
        "steps": [] if runs.exists() else _first_steps(),
        "waiting": runs.filter(state=State.PENDING_APPROVAL).order_by("id")[:50],
        "recent": runs.exclude(state=State.PENDING_APPROVAL)[:10],
        "lacks_worker": not can_take_work(),
    }


def _first_steps() -> list[Step]:
    source, job = Connection.objects.filter(role=Side.SOURCE).first(), Job.objects.first()
    add_connection, add_job = reverse("admin:connections_connection_add"), reverse("admin:runs_job_add")
    ruleset = Ruleset.objects.only("pk").first()
    return [
        Step("Add the source that you want to copy", f"{add_connection}?role=source", source is not None),
        Step(
            "Test it, which reads its inventory",
            url_of(source) if source else add_connection,
            Inventory.objects.exists(),
        ),
        Step(
            "Add a target for the copy",
            f"{add_connection}?role=target",
            Connection.objects.filter(role=Side.TARGET).exists(),
        ),
        Step(
            "Give each column a rule",
            url_of(ruleset)
            if ruleset
            else reverse("admin:rules_ruleset_add") + (f"?source={source.pk}" if source else ""),
            Ruleset.objects.exclude(tables={}).exists(),
        ),
        Step("Create a job", add_job, job is not None),
        Step("Request a run, for an officer to approve", url_of(job) if job else add_job, is_done=False),
    ]
