"""How far a run has come, and when each thing happened."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from runs.models import Run, State


@dataclass(frozen=True)
class Pace:
    rows: int
    expected: int
    per_second: int | None
    seconds_left: int | None
    """Of copying rows, from the source's own estimates. Checks and indexes come on top."""

    @property
    def time_left(self) -> str:
        seconds = self.seconds_left or 0
        return (
            f"{seconds / 3600:.1f} h"
            if seconds > 5400
            else f"{round(seconds / 60)} min"
            if seconds > 90
            else f"{seconds} s"
        )


def pace_of(run: Run) -> Pace:
    tables = [
        (t, part.plan_notes.get("row_estimates", {}).get(t["name"], 0)) for part in run.parts for t in part.tables
    ]
    rows = sum(table["rows"] for table, _ in tables)
    expected = sum(table["rows"] if table["done"] else max(estimate, table["rows"]) for table, estimate in tables)
    seconds = ((run.ended_at or timezone.now()) - run.started_at).total_seconds() if run.started_at else 0
    rate = rows / seconds if rows and seconds > 0 and not run.is_following else None
    is_copying = run.state == State.RUNNING and expected > rows
    return Pace(
        rows, expected, rate and round(rate), round((expected - rows) / rate) + 1 if rate and is_copying else None
    )


def timeline_of(run: Run) -> list[tuple[datetime, str]]:
    asker = f"the schedule of {run.task_name or 'a task'}" if run.is_scheduled else run.requested_by
    moments: list[tuple[datetime | None, str]] = [(run.requested_at, f"Requested by {asker}")]
    moments += [(decision.at, str(decision)) for decision in run.decisions.all()]
    moments += [(run.approved_at, "Covered by a standing approval")] if run.standing_approval_id else []
    moments += [(datetime.fromisoformat(retry["at"]), f"Interrupted: {retry['problems'][0]}") for retry in run.retries]
    moments += [
        (run.started_at, "Started again" if run.retries else "Started"),
        (run.ended_at, run.get_state_display()),
    ]
    moments += [(run.retry_at, "Will be tried again")] if run.state == State.APPROVED else []
    return sorted(((at, what) for at, what in moments if at), key=lambda moment: moment[0])


def bars_of(pipeline: Run) -> list[tuple[Run, list[tuple[str, int, int]]]]:
    """Each job, with the tone, start and width in thousandths of the time that it worked and waited."""
    start, end = pipeline.started_at or timezone.now(), pipeline.ended_at or timezone.now()

    def bar(tone: str, since: datetime, until: datetime) -> tuple[str, int, int]:
        left, right = (int(1000 * (at - start) / max(end - start, timedelta(seconds=1))) for at in (since, until))
        return tone, left, max(right - left, 4)

    def of(step: Run) -> Iterator[tuple[str, int, int]]:
        if step.started_at:
            tone = "bad" if step.state == State.FAILED else "good"
            yield bar(tone, step.started_at, step.checked_at or step.ended_at or end)
        if step.checked_at:
            yield bar("plain", step.checked_at, step.ended_at or end)

    return [(step, list(of(step))) for step in pipeline.parts]
