"""The `apply` command applies a policy to this installation. `maskgov.client.apply` does so on another."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from maskgov.client import apply as apply_command
from maskgov.client.terminal import read_file
from maskgov.management import base
from maskgov.policy import apply_policy


class Command(base.ActingCommand):
    help = "Applies a policy document, all of it or none: here, or with --url on another server."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        apply_command.add_arguments(parser)

    def handle(self, *, file: Path, username: str, **_: Any) -> None:
        outcomes = apply_policy(actor=self.actor(username), content=read_file(file))
        for line in apply_command.in_words(outcomes):
            self.stdout.write(line)
