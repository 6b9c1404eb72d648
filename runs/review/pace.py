"""Works out how far a run has come, and how long it may still take."""

from dataclasses import dataclass

from django.utils import timezone

from runs.models import Run, State


@dataclass(frozen=True)
class Pace:
    rows: int
    expected: int
    per_second: int | None
    seconds_left: int | None
    """This covers copying the rows, by the source's own estimates. Checks and indexes come on top."""

    @property
    def time_left(self) -> str:
        return duration_in_words(self.seconds_left or 0)


def duration_in_words(seconds: int) -> str:
    if seconds > 2 * 86400:
        return f"{round(seconds / 86400):,} days"
    if seconds > 5400:
        return f"{seconds / 3600:.1f} h"
    if seconds > 90:
        return f"{round(seconds / 60)} min"
    return f"{seconds} s"


def pace_of(run: Run) -> Pace:
    tables = [
        (t, part.plan_notes.get("row_estimates", {}).get(t["name"], 0)) for part in run.parts for t in part.tables
    ]
    rows = sum(table["rows"] for table, _ in tables)
    expected = sum(table["rows"] if table["done"] else max(estimate, table["rows"]) for table, estimate in tables)
    seconds = ((run.ended_at or timezone.now()) - run.started_at).total_seconds() if run.started_at else 0
    rate = rows / seconds if rows and seconds > 0 and not run.is_following else None
    is_copying = run.state == State.RUNNING and expected > rows
    per_second = round(rate) if rate else None
    seconds_left = round((expected - rows) / rate) + 1 if rate and is_copying else None
    return Pace(rows, expected, per_second, seconds_left)
