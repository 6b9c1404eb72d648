"""Provides the base classes of maskgov's commands."""

import os
import shlex
import shutil
import sys
from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from governance import disk
from governance.errors import Refusal
from governance.models import User
from maskgov.client.run import follow
from maskgov.migrating import migrate
from runs.api.serializers import RunSerializer
from runs.models import Run
from runs.workers.sweeper import can_take_work


def program() -> str:
    """Return the words that start maskgov in the user's shell, for commands that they are to paste."""
    if sys.argv[0].endswith(".py"):
        return shlex.join([sys.executable, sys.argv[0]])
    return "maskgov" if shutil.which("maskgov") else shlex.quote(sys.argv[0])


def passphrase(*, twice: bool = False) -> str:
    if given := os.environ.get("MASKGOV_BACKUP_PASSPHRASE"):
        return given
    typed = getpass("Passphrase: ")
    if twice and getpass("Again: ") != typed:
        raise Refusal("The two passphrases differ. Try again.")
    return typed


class Command(BaseCommand):
    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            migrate()
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(
                "".join(f"\n- {problem}" for problem in refusal.problems) if refusal.problems[1:] else refusal
            ) from None
        except (DatabaseError, OSError) as error:
            if disk.is_full_disk(error):
                raise CommandError(disk.FULL) from None
            raise


class ActingCommand(Command):
    """This command acts in a user's name. The audit trail shows that it came from the server's shell."""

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
        follow(lambda: RunSerializer(Run.objects.get(pk=run.pk)).data, self.stdout.write, pause=0.2)
