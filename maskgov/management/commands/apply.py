"""The `apply` command applies a policy document."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from maskgov.client.terminal import read_file
from maskgov.management import base
from maskgov.policy import apply_policy

_WORDING = {
    "unknown_authors": "named as an author, but no user has this name or e-mail address yet",
    "cannot_run": "cannot run as it is; its page says why",
}


class Command(base.ActingCommand):
    help = "Applies a policy document, YAML or JSON: all of it or none."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, username: str, **_: Any) -> None:
        content = read_file(file)
        for outcome, labels in apply_policy(actor=self.actor(username), content=content).items():
            for label in labels:
                self.stdout.write(f"{label}: {_WORDING.get(outcome, outcome)}")
