"""The `techniques` command prints the reference page of the techniques."""

from typing import Any

from django.core.management import BaseCommand

from masking.reference import reference_page


class Command(BaseCommand):
    help = "Prints the reference page of the techniques, from their declarations."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        self.stdout.write(reference_page(), ending="")
