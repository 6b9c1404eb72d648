from argparse import ArgumentParser
from typing import Any

from governance.api import find
from maskgov.management import base
from runs.models import Run
from runs.services import approve_run


class Command(base.ActingCommand):
    help = "Approves a run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("run", type=int)
        parser.add_argument(
            "--digest", help="of the plan that you reviewed; by default the run's own, which never changes"
        )
        parser.add_argument("--comment", default="")
        parser.add_argument("--wait", action="store_true", help="follow it to its end")

    def handle(self, *, run: int, digest: str | None, comment: str, wait: bool, username: str, **_: Any) -> None:
        found = find(Run, pk=run)
        approve_run(actor=self.actor(username), run=found, plan_digest=digest or found.plan_id, comment=comment)
        self.stdout.write(f"{found} of {found.job} is approved, with plan {found.plan_id}.")
        if wait:
            self.follow(found)
