"""The `approve` command approves a run."""

from argparse import ArgumentParser
from datetime import date
from typing import Any

from governance.reports.filters import end_of
from governance.web.shortcuts import find
from maskgov.management import base
from runs.lifecycle.approvals import approve_run
from runs.models import Run
from runs.review.decisions import outcome_in_words


class Command(base.ActingCommand):
    help = "Approves a run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("run", type=int)
        parser.add_argument(
            "--digest", help="of the plan that you reviewed; by default the run's own, which never changes"
        )
        parser.add_argument("--comment", default="")
        parser.add_argument(
            "--until", type=date.fromisoformat, metavar="YYYY-MM-DD", help="the last day of a standing approval"
        )
        parser.add_argument("--wait", action="store_true", help="follow it to its end")

    def handle(
        self, *, run: int, digest: str | None, comment: str, until: date | None, wait: bool, username: str, **_: Any
    ) -> None:
        found = find(Run.objects.all(), pk=run)
        approve_run(
            actor=self.actor(username),
            run=found,
            plan_digest=digest or found.plan_id,
            comment=comment,
            until=end_of(until) if until else None,
        )
        self.stdout.write(
            f"You approved {found} of {found.name}, with plan {found.plan_id}. "
            f"It is now {found.get_state_display().lower()}. {outcome_in_words(found)}".strip()
        )
        if wait:
            self.follow(found)
