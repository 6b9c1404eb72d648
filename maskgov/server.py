"""Runs the web server, a worker and the scheduler as children, and keeps them running."""

import logging
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from django.conf import settings

logger = logging.getLogger(__name__)

PARTS = ["web", "worker", "scheduler"]
_SPARE_THREADS = 6
_SETTLED_SECONDS = 20
_MOST_FALSE_STARTS = 3
_PATIENCE_SECONDS = 20


def command_for(part: str, address: str) -> list[str]:
    celery = [sys.executable, "-m", "celery", "--quiet", "--app=maskgov.celery"]
    # Threads, not forks: Polars hangs in a child whose parent has used it.
    threads = ["--pool=threads", f"--concurrency={settings.MASKGOV_RUNS_AT_ONCE + _SPARE_THREADS}"]
    web = ["--threads=8", "--timeout=120", "--graceful-timeout=2", "--log-level=warning", "--no-control-socket"]
    return {
        "web": [sys.executable, "-m", "gunicorn", f"--bind={address}", *web, "maskgov.wsgi"],
        "worker": [*celery, "worker", *threads, "--without-gossip", "--without-mingle", "--without-heartbeat"],
        "scheduler": [*celery, "beat", "--scheduler=celery.beat:Scheduler"],
    }[part]


def supervise(parts: Iterable[str], address: str, *, each_tick: Callable[[], None]) -> str | None:
    """Until SIGTERM or Ctrl-C. Return the name of a part that could not start."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())

    def start(part: str) -> tuple[subprocess.Popen[bytes], float]:
        return subprocess.Popen(command_for(part, address), cwd=Path(__file__).parent.parent), time.monotonic()

    children = {part: start(part) for part in parts}
    false_starts = dict.fromkeys(children, 0)
    try:
        while not stopping.wait(0.2):
            for part, (child, started) in children.items():
                if child.poll() is None or stopping.is_set():
                    continue
                false_starts[part] = false_starts[part] + 1 if time.monotonic() - started < _SETTLED_SECONDS else 0
                if false_starts[part] == _MOST_FALSE_STARTS:
                    return part
                logger.warning("The %s ended with status %s, and is being started again.", part, child.returncode)
                children[part] = start(part)
            each_tick()
        return None
    finally:
        _stop([child for child, _ in children.values()])


def _stop(children: list[subprocess.Popen[bytes]]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for child in children:
        try:
            child.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            child.kill()
