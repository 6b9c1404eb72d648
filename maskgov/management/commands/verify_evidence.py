"""The `verify_evidence` command verifies a signed evidence pack or report."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from governance.audit import signatures
from governance.errors import Refusal
from runs.evidence.exports import verify_file


class Command(BaseCommand):
    help = "Verifies an evidence pack, as JSON or PDF, or a report's PDF. It needs no database."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--public-key", help="of the installation that made it; by default this one's")

    def handle(self, *, file: Path, public_key: str | None, **_: Any) -> None:
        key = public_key or signatures.public_key()
        try:
            verify_file(file.read_bytes(), key)
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
        except Refusal as refusal:
            raise CommandError(refusal) from None
        self.stdout.write(f"{file} is unchanged since it was signed with the key {key}")
