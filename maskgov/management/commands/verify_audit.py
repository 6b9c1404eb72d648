"""The `verify_audit` command verifies the audit trail or an export of it."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from governance.audit import signatures
from governance.audit.verification import verify_export, verify_stored
from governance.errors import Refusal
from maskgov.management import base


class Command(base.Command):
    help = "Verifies the stored audit trail, or a JSONL export of it, and names the first bad event."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("export", nargs="?", type=Path)
        parser.add_argument("--public-key", help="verify another installation's export, with the key that it shows")

    def handle(self, *, export: Path | None, public_key: str | None, **_: Any) -> None:
        if public_key and not export:
            raise Refusal("--public-key goes with an export.")
        try:
            if export:
                with export.open(encoding="utf-8-sig", errors="replace") as lines:
                    count = verify_export(lines, public_key=public_key)
            else:
                count = verify_stored()
        except OSError as error:
            raise Refusal(f"Cannot read {error.filename}: {error.strerror}.") from None
        self.stdout.write(f"The chain is whole: {count:,} events. Public key: {public_key or signatures.public_key()}")
