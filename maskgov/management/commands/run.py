from argparse import ArgumentParser
from typing import Any

from governance.api import find
from maskgov.management import base
from runs.models import Job
from runs.services import request_run


class Command(base.ActingCommand):
    help = "Requests a run of a job."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("job")
        parser.add_argument("--wait", action="store_true", help="follow it through approval to its end")

    def handle(self, *, job: str, wait: bool, username: str, **_: Any) -> None:
        run = request_run(actor=self.actor(username), job=find(Job, name=job))
        for warning in run.notes.warnings:
            self.stdout.write(f"Note: {warning}")
        self.stdout.write(f"{run} is waiting for approval. An officer can approve it in the admin, or with:")
        self.stdout.write(f"  approve {run.pk} --digest {run.plan_id} --as OFFICER")
        self.stdout.flush()
        if wait:
            self.follow(run)
