"""The `import_rules` command drafts a ruleset from another product's file."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from governance.errors import validating
from maskgov.client.terminal import read_file
from maskgov.management import base
from rules.importers.service import IMPORTERS, ImportSpec, import_ruleset


class Command(base.ActingCommand):
    help = "Makes a draft ruleset from another product's file, and lists what it could not translate."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("product", choices=IMPORTERS)
        parser.add_argument("file", type=Path)
        parser.add_argument("--name", required=True, help="of the new ruleset")
        parser.add_argument("--source", help="the connection whose tables the file is about")

    def handle(self, *, product: str, file: Path, name: str, source: str | None, username: str, **_: Any) -> None:
        with validating():
            spec = ImportSpec.model_validate({"name": name, "product": product, "source": source})
        ruleset, untranslated = import_ruleset(actor=self.actor(username), spec=spec, content=read_file(file))
        self.stdout.write(f"Made the ruleset {ruleset}. Rules: {sum(map(len, ruleset.tables.values()))}.")
        for line in untranslated:
            self.stdout.write(f"Not translated: {line}")
