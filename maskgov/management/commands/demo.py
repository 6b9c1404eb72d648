"""The `demo` command serves a separate installation with invented data."""

from datetime import timedelta
from importlib.resources import files
from string import Template
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.utils import timezone

from connections.models import Connection
from connections.services import check_connection
from governance.models import User
from governance.roles import Role
from governance.services import random_password, save_user
from governance.signin.tokens import issue_token
from maskgov.demo.sample_data import write_call_centre, write_shop, write_staff
from maskgov.management import base
from maskgov.management.commands import serve
from maskgov.policy import apply_policy
from maskgov.server import ProcessSupervisor
from rules.discovery.services import perform_scan, request_scan
from runs.lifecycle.approvals import approve_run
from runs.lifecycle.run_requests import RunSpec, request_run
from runs.models import Job, Run, State


class Command(serve.Command):
    help = "Serves a separate installation with invented data, a user for each role, and two runs."

    def handle(self, **options: Any) -> None:
        self._files = settings.MASKGOV_FILE_ROOTS[0]
        self._passwords = {role: random_password() for role in Role.values}
        users = {
            role: save_user(
                actor=None, username=role, roles=[role], password=password, may_preview=role == Role.ENGINEER
            )
            for role, password in self._passwords.items()
        }
        if not Job.objects.exists():
            write_shop(self._files / "shop")
            write_call_centre(self._files / "call-centre")
            write_staff(self._files / "staff.db")
            policy = Template(files("maskgov.demo").joinpath("policy.yaml").read_text()).substitute(
                files=self._files.as_uri(), path=quote(str(self._files))
            )
            apply_policy(actor=users["engineer"], content=policy.encode())
            perform_scan(request_scan(actor=None, source=Connection.objects.get(name="shop")).pk)
            for source in Connection.objects.filter(name__in=["call-centre", "staff"]):
                check_connection(actor=None, connection=source)
            run = request_run(actor=users["engineer"], job=Job.objects.get(name="refresh-testing"))
            approve_run(
                actor=users["officer"],
                run=run,
                plan_digest=run.plan_id,
                comment="Fine for this release.",
                until=timezone.now() + timedelta(days=10),
            )
        self._engineer: User = users["engineer"]
        self._recipients_token = issue_token(user=users["recipient"], name="made by the demo", days=1)[1]
        super().handle(**options)

    def run(self, server: ProcessSupervisor) -> None:
        server.run(self._announce)

    def _announce(self, address: str) -> bool:
        if Run.objects.filter(state__in=[State.APPROVED, State.RUNNING]).exists():
            return False
        waiting = Job.objects.filter(name="share-with-analytics").first()
        if waiting and not waiting.runs.exists():
            request_run(actor=self._engineer, job=waiting, spec=RunSpec(ticket="DATA-142"))
        self.stdout.write(f"\nThe demo is ready at {address}\n\n  User      Password")
        for role, password in self._passwords.items():
            self.stdout.write(f"  {role:<9} {password}")
        self.stdout.write(
            "\nLog in as officer to review the run that is waiting, or as engineer to preview the job redact-calls"
            "\nor request copy-staff, which masks an SQLite database, or subset-for-laptop, which copies one customer"
            "\nin ten with their orders."
            "\nThe invented sources and their masked copies "
            f"are in {self._files}"
        )
        self.stdout.write(
            "\nTo get a database onto a laptop, request rota-for-laptop as engineer, and approve it as officer."
            "\nThe recipient then finds it on My copies, and in another terminal this makes rota.db:\n"
            f"\n  MASKGOV_TOKEN={self._recipients_token} \\"
            f"\n    {base.program()} pull rota-for-laptop sqlite:///rota.db --url {address}\n\n"
        )
        self.stdout.write("Press Ctrl-C to stop.")
        self.stdout.flush()
        return True
