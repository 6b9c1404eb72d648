"""Lays out when each thing happened in a run."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.utils import timezone

from runs.models import Run, State


def timeline_of(run: Run) -> list[tuple[datetime, str]]:
    asker = f"the schedule of {run.task_name or 'a task'}" if run.is_scheduled else run.requested_by
    moments: list[tuple[datetime | None, str]] = [(run.requested_at, f"Requested by {asker}")]
    moments += [(decision.at, str(decision)) for decision in run.decisions.all()]
    if run.standing_approval_id:
        moments.append((run.approved_at, "Covered by a standing approval"))
    moments += [(datetime.fromisoformat(retry["at"]), f"Interrupted: {retry['problems'][0]}") for retry in run.retries]
    moments += [
        (run.started_at, "Started again" if run.retries else "Started"),
        (run.ended_at, run.get_state_display()),
    ]
    if run.state == State.APPROVED:
        moments.append((run.retry_at, "Will be tried again"))
    return sorted(((at, what) for at, what in moments if at), key=lambda moment: moment[0])


def bars_of(pipeline: Run) -> list[tuple[Run, list[tuple[str, int, int]]]]:
    """Return each job's run with bars for the time that it worked and the time that it waited.

    A bar is a tone, a start and a width. The last two are in thousandths of the pipeline's time.
    """
    start = pipeline.started_at or timezone.now()
    end = pipeline.ended_at or timezone.now()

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
