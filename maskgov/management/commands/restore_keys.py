"""The `restore_keys` command adds the masking keys of a backup."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from maskgov.client.terminal import read_file
from maskgov.management import base
from rules.keys.backups import restore_keys


class Command(base.ActingCommand):
    help = "Adds the masking keys of a backup to this installation."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, username: str, **_: Any) -> None:
        for line in restore_keys(actor=self.actor(username), content=read_file(file), passphrase=base.passphrase()):
            self.stdout.write(line)
