"""Switches off Django's `createsuperuser`, since maskgov has no superusers."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError


class Command(BaseCommand):
    help = "Not used: maskgov has roles instead of superusers, and audits every change to a user."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", nargs="?")

    def handle(self, *args: Any, **options: Any) -> None:
        raise CommandError("Use adduser NAME --role admin, with --reset for a user who exists.")
