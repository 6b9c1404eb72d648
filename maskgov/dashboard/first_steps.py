"""Lists the steps that a new installation shows until its first run is requested."""

from dataclasses import dataclass

from django.urls import reverse

from connections.models import Connection, Side
from governance.web.pages import url_of
from rules.models import Ruleset, Scan
from runs.models import Job


@dataclass(frozen=True)
class SetupStep:
    text: str
    url: str
    is_done: bool


def first_steps() -> list[SetupStep]:
    source = Connection.objects.filter(role=Side.SOURCE).first()
    job = Job.objects.first()
    add_connection = reverse("admin:connections_connection_add")
    add_job = reverse("admin:runs_job_add")
    ruleset = Ruleset.objects.only("pk").first()
    if ruleset:
        rules_page = url_of(ruleset)
    elif source:
        rules_page = url_of(source, "inventory")
    else:
        rules_page = reverse("admin:rules_ruleset_add")
    return [
        SetupStep("Add the source that you want to copy", f"{add_connection}?role=source", source is not None),
        SetupStep(
            "Find the personal data in it",
            url_of(source, "inventory") if source else add_connection,
            Scan.objects.exclude(scanned_at=None).exists() or Ruleset.objects.exclude(tables={}).exists(),
        ),
        SetupStep(
            "Add a target for the copy",
            f"{add_connection}?role=target",
            Connection.objects.filter(role=Side.TARGET).exists(),
        ),
        SetupStep("Give each column a rule", rules_page, Ruleset.objects.exclude(tables={}).exists()),
        SetupStep("Create a job", add_job, job is not None),
        SetupStep("Request a run, for an officer to approve", url_of(job) if job else add_job, is_done=False),
    ]
