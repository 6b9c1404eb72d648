"""Runs the web server, a worker and the scheduler as children, and keeps them running."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn

from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, connection
from django.utils import timezone

from governance import logs, queues

logger = logging.getLogger("maskgov.server")

PARTS = ["web", "worker", "scheduler"]
_SPARE_THREADS = 6
_SETTLED_SECONDS = 20
_MOST_FALSE_STARTS = 3
_STOP_SECONDS = 20
_CODE = Path(__file__).parent.parent


@dataclass(frozen=True)
class ProcessSupervisor:
    parts: list[str]
    host: str
    port: int
    queues: list[str]
    advice: str = ""

    @property
    def _environment(self) -> dict[str, str]:
        return {
            "MALLOC_ARENA_MAX": "1",  # or glibc keeps each thread's freed arrays apart, which takes 350 MB more
            # Each batch reuses the last one's memory, which glibc and Polars would otherwise hand back to the kernel.
            "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
            "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
            "_RJEM_MALLOC_CONF": "dirty_decay_ms:2000",
            **os.environ,
            "MASKGOV_HOME": str(settings.MASKGOV_HOME),
            "MASKGOV_QUEUES": ",".join(queue or queues.DEFAULT for queue in self.queues),
        }

    def _command_for(self, part: str) -> list[str]:
        celery = ["celery", "--quiet"]
        # Threads, not forks: Polars hangs in a child whose parent has used it.
        threads = ["--pool=threads", f"--concurrency={settings.MASKGOV_RUNS_AT_ONCE + _SPARE_THREADS}"]
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        served = f"--queues={','.join(map(queues.in_broker, self.queues))}"
        return {
            "web": ["gunicorn", f"--bind={self.host}:{self.port}", "--config=python:maskgov.gunicorn", "maskgov.wsgi"],
            "worker": [*celery, "--app=maskgov.celery", "worker", served, *threads, *alone],
            "scheduler": [*celery, "--app=maskgov.scheduler", "beat", "--scheduler=maskgov.scheduler:Scheduler"],
        }[part]

    def run_afresh(self) -> NoReturn:
        """Replace this process with a fresh one, because this one has loaded all of maskgov in order to migrate."""
        connection.close()
        os.chdir(_CODE)
        command = [sys.executable, "-m", "maskgov.server", json.dumps(asdict(self))]
        os.execve(sys.executable, command, self._environment)  # noqa: S606

    def announce(self, address: str) -> bool:
        for line in filter(None, [f"maskgov is ready at {address}", self.advice]):
            if settings.MASKGOV_LOG_FORMAT == "json":
                logger.info(line)
            else:
                print(line, flush=True)
        return True

    def run(self, announce: Callable[[str], bool]) -> None:
        """Keep the children running until SIGTERM or Ctrl-C.

        Once they are ready, `announce` is called with the address until it returns True.
        """
        stopping = threading.Event()
        began = timezone.now()
        is_announced = "web" not in self.parts
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: stopping.set())

        def start(part: str) -> tuple[subprocess.Popen[bytes], float]:
            command = [sys.executable, "-m", *self._command_for(part)]
            # Logs go to standard error. The output has only Celery's farewell, which is in neither format.
            child = subprocess.Popen(command, cwd=_CODE, env=self._environment, stdout=subprocess.DEVNULL)
            return child, time.monotonic()

        def is_ready() -> bool:
            try:
                socket.create_connection((self.host, self.port), timeout=1).close()
                return queues.has_pulse(queues.SWEEP, since=began)
            except (OSError, DatabaseError):
                return False
            finally:
                connection.close()

        children = {part: start(part) for part in self.parts}
        false_starts = dict.fromkeys(children, 0)
        try:
            while not stopping.wait(0.2):
                for part, (child, started) in children.items():
                    if child.poll() is None or stopping.is_set():
                        continue
                    false_starts[part] = false_starts[part] + 1 if time.monotonic() - started < _SETTLED_SECONDS else 0
                    if false_starts[part] == _MOST_FALSE_STARTS:
                        logger.error("The %s could not start. Its own message is above.", part)
                        raise SystemExit(1)
                    logger.warning("The %s ended with status %s, and is being started again.", part, child.returncode)
                    children[part] = start(part)
                is_announced = is_announced or (is_ready() and announce(f"http://{self.host}:{self.port}/"))
        finally:
            _stop([child for child, _ in children.values()])


def _stop(children: list[subprocess.Popen[bytes]]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for child in children:
        try:
            child.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            child.kill()


if __name__ == "__main__":
    apps.populate([])
    logs.configure(settings.LOGGING)
    server = ProcessSupervisor(**json.loads(sys.argv[1]))
    server.run(server.announce)
