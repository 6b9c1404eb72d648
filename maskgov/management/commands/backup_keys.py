"""The `backup_keys` command writes the masking keys to an encrypted file."""

import os
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Any

from governance.errors import Refusal
from maskgov.management import base
from rules.keys.backups import back_up_keys


class Command(base.ActingCommand):
    help = "Writes every masking key to a new file, encrypted under a passphrase."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, username: str, **_: Any) -> None:
        content = back_up_keys(actor=self.actor(username), passphrase=base.passphrase(twice=True))
        try:
            with open(file, "xb", opener=partial(os.open, mode=0o600)) as opened:
                opened.write(content)
        except OSError as error:
            raise Refusal(f"Cannot write {file}: {error.strerror}. Give the name of a new file.") from None
        self.stdout.write(f"Wrote {file}. Keep it apart from its passphrase.")
