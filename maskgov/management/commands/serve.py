import socket
from argparse import ArgumentParser
from typing import Any

from django.utils import timezone

from governance.errors import Refusal
from governance.models import User
from maskgov.management import base
from maskgov.server import PARTS, supervise
from runs.models import Pulse


class Command(base.Command):
    help = "Runs the web server, a Celery worker and the scheduler until it is stopped."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on")
        parser.add_argument("--only", action="append", choices=PARTS, help="run just this part; may repeat")

    def handle(self, *, host: str, port: int, only: list[str] | None, **_: Any) -> None:
        self._parts, self._host, self._port = only or PARTS, host, port
        self._started, self._is_announced = timezone.now(), False
        if "web" in self._parts:
            try:
                socket.create_server((host, port)).close()
            except (OSError, OverflowError):
                raise Refusal(
                    f"Cannot listen on {host}:{port}. If something else does, choose another --port."
                ) from None
        if failed := supervise(self._parts, f"{host}:{port}", each_tick=self._announce_once_ready):
            raise Refusal(f"The {failed} could not start. Its own message is above.")

    def _announce_once_ready(self) -> None:
        if self._is_announced or not self.is_ready():
            return
        try:
            socket.create_connection((self._host, self._port), timeout=1).close()
        except OSError:
            return
        self._is_announced = True
        self.announce(f"http://{self._host}:{self._port}/")
        self.stdout.flush()

    def is_ready(self) -> bool:
        return "web" in self._parts and Pulse.objects.filter(at__gte=self._started).exists()

    def announce(self, address: str) -> None:
        self.stdout.write(f"maskgov is ready at {address}")
        if not User.objects.exists():
            self.stdout.write("There are no users yet. Add one with: adduser NAME --role engineer")
