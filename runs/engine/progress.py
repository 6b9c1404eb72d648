"""Holds the state that the engine shares with the thread that supervises it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field


class Stopped(Exception):
    """The run was told to stop."""


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass
class TableProgress:
    name: str
    rows: int = 0
    done: bool = False


@dataclass
class Progress:
    tables: list[TableProgress]
    stage: str = ""
    checks: list[Check] = field(default_factory=list)
    interruptions: list[Callable[[], None]] = field(default_factory=list)
    ticks: int = 0
    """This count grows as long as the engine gets from one batch or stage to the next."""
    _stop: threading.Event = field(default_factory=threading.Event)

    def enter(self, stage: str) -> None:
        self.raise_if_stopped()
        self.stage = stage

    def record(self, check: Check) -> None:
        """Record a check, in place of any earlier one with the same name."""
        self.checks = [*(other for other in self.checks if other.name != check.name), check]

    def raise_if_stopped(self) -> None:
        self.ticks += 1
        if self._stop.is_set():
            raise Stopped

    def wait(self, seconds: float) -> None:
        self._stop.wait(seconds)
        self.raise_if_stopped()

    def stop(self) -> None:
        """Tell the engine to stop. Repeat this until it ends: an interruption between two statements is lost."""
        self._stop.set()
        for interrupt in list(self.interruptions):
            interrupt()
