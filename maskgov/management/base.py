"""What maskgov's commands share."""

import os
import time
from argparse import ArgumentParser
from getpass import getpass
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from tqdm import tqdm

from governance.documents import LARGEST_DOCUMENT
from governance.errors import Refusal
from governance.models import User
from runs.models import Run, State
from runs.sweeper import can_take_work


def read_file(path: Path) -> bytes:
    """One byte more than any reader takes, so that each can refuse a larger file."""
    try:
        with path.open("rb") as opened:
            return opened.read(LARGEST_DOCUMENT + 1)
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from None


def passphrase(*, twice: bool = False) -> str:
    if given := os.environ.get("MASKGOV_BACKUP_PASSPHRASE"):
        return given
    typed = getpass("Passphrase: ")
    if twice and getpass("Again: ") != typed:
        raise Refusal("The two passphrases differ. Try again.")
    return typed


class Command(BaseCommand):
    requires_system_checks = []

    def execute(self, *args: Any, **options: Any) -> Any:
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0)
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(
                "".join(f"\n- {problem}" for problem in refusal.problems) if refusal.problems[1:] else refusal
            ) from None


class ActingCommand(Command):
    """Acts in a user's name. The audit trail shows that it came from the server's shell."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--as", dest="username", required=True, metavar="USER", help="who is doing this")

    def actor(self, username: str) -> User:
        if user := User.objects.filter(username=username, is_active=True).first():
            return user
        raise Refusal(f"There is no active user {username}. Add one with adduser.")

    def follow(self, run: Run) -> None:
        """Show progress until the run ends. Fail unless it succeeds."""
        if not can_take_work():
            self.stderr.write("No worker is running. Start one with serve; this command will wait.")
        with tqdm(total=sum(run.notes.row_estimates.values()) or None, unit=" rows", disable=None) as bar:
            while run.is_under_way:
                time.sleep(0.2)
                run.refresh_from_db()
                bar.set_description(run.stage or run.get_state_display(), refresh=False)
                rows = sum(table["rows"] for table in run.tables)
                bar.total = max(bar.total or 0, rows) if run.is_under_way else rows
                bar.update(rows - bar.n)
        for check in run.checks:
            self.stdout.write(f"{'passed' if check['passed'] else 'FAILED'}  {check['name']}: {check['detail']}")
        if run.state != State.SUCCEEDED:
            raise Refusal(f"{run}: {run.get_state_display().lower()}.", *run.problems)
        self.stdout.write(f"{run} succeeded.")
