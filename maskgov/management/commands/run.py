from argparse import ArgumentParser
from typing import Any

from governance.doors import find
from governance.errors import validating
from maskgov.management import base
from runs.models import Job, State
from runs.services import RunSpec, request_run


class Command(base.ActingCommand):
    help = "Requests a run of a job."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("job")
        parser.add_argument("--ticket", default="", help="shown to the approver")
        parser.add_argument("--idempotency-key", default="", help="asking again with the same key gives the same run")
        parser.add_argument("--wait", action="store_true", help="follow it through approval to its end")

    def handle(self, *, job: str, ticket: str, idempotency_key: str, wait: bool, username: str, **_: Any) -> None:
        with validating():
            spec = RunSpec(ticket=ticket, idempotency_key=idempotency_key)
        run = request_run(spec=spec, actor=self.actor(username), job=find(Job.objects.all(), name=job))
        for warning in run.notes.warnings:
            self.stdout.write(f"Note: {warning}")
        if run.state == State.PENDING_APPROVAL:
            self.stdout.write(f"{run} is waiting for approval. An officer can approve it in the admin, or with:")
            self.stdout.write(f"  approve {run.pk} --digest {run.plan_id} --as OFFICER")
        else:
            self.stdout.write(f"{run}: {run.get_state_display().lower()}.")
        self.stdout.flush()
        if wait:
            self.follow(run)
