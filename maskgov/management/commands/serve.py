"""The `serve` command runs the web server, a worker and the scheduler."""

import socket
from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from governance.errors import Refusal
from governance.models import User
from governance.queues import queue_named
from maskgov.management import base
from maskgov.server import PARTS, ProcessSupervisor


class Command(base.Command):
    help = "Runs the web server, a Celery worker and the scheduler until it is stopped."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on")
        parser.add_argument("--only", action="append", choices=PARTS, help="run just this part; may repeat")
        parser.add_argument(
            "--queue", action="append", metavar="NAME", help="serve just this queue; may repeat, as with `default`"
        )

    def handle(self, *, host: str, port: int, only: list[str] | None, queue: list[str] | None, **_: Any) -> None:
        parts = only or PARTS
        try:
            queues = [
                queue_named(name) for typed in queue or () for name in typed.split(",")
            ] or settings.MASKGOV_QUEUES
        except ValueError as error:
            raise Refusal(str(error)) from None
        if not only and "" not in queues:
            raise Refusal("Nothing would serve the default queue. Add --only worker, or --queue default.")
        if "web" in parts:
            try:
                socket.create_server((host, port)).close()
            except (OSError, OverflowError):
                raise Refusal(
                    f"Cannot listen on {host}:{port}. If something else does, choose another --port."
                ) from None
        advice = "There are no users yet. Add one with: adduser NAME --role engineer"
        self.run(ProcessSupervisor(parts, host, port, queues, "" if User.objects.exists() else advice))

    def run(self, server: ProcessSupervisor) -> None:
        server.run_afresh()
