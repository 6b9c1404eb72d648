"""Describes how a stream is doing."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from django.template.defaultfilters import filesizeformat
from django.utils import timezone

from runs.models import Run, State, Stream
from runs.models.streams import STALL_AFTER


@dataclass(frozen=True)
class Sparkline:
    title: str
    highest: str
    points: str
    """These are the points of an SVG polyline, in a box of 1000 by 100."""


def phase_of(run: Run) -> str:
    if run.state != State.RUNNING:
        return "ended" if run.ended_at else "copying"
    if not run.is_following or not run.stream:
        return "copying"
    if run.stream.pause:
        return "paused"
    return "stalled" if run.stream.is_stalled else "following"


def lag_of(run: Run, stream: Stream) -> float:
    return stream.present_lag if run.is_following and run.state == State.RUNNING else stream.lag


def stall_in_words(run: Run) -> str:
    if not run.heartbeat_at or run.heartbeat_at < timezone.now() - STALL_AFTER:
        return "No worker has the stream. See that one is running, on the queue of its connections if they have one."
    if run.stage.startswith("Trying again"):
        return run.stage
    return f"Its worker waits for the target or the source ({run.stage}). Look for a lock or a long transaction there."


def stream_facts(run: Run) -> dict[str, Any] | None:
    """Return the facts of a run's stream. Its counts start at the first copy, and so span all its plans."""
    if not (stream := run.stream):
        return None
    return {
        "name": stream.name,
        "phase": phase_of(run),
        "position": stream.bookmark.get("position", ""),
        "counts": stream.counts,
        "lag_milliseconds": round(1000 * lag_of(run, stream)),
        "retained_bytes": stream.retained,
    }


def sparklines_of(samples: list[list[float]]) -> list[Sparkline]:
    """Draw a stream's samples, each of which is a time, the changes so far, the lag and the retained bytes."""
    steps = [(old, new) for old, new in pairwise(samples) if new[0] > old[0]]
    if len(steps) < 2:
        return []
    times = [new[0] for _, new in steps]

    def sparkline(title: str, values: list[float], highest: str) -> Sparkline:
        top = max(values) or 1
        span = times[-1] - times[0]
        points = (
            f"{1000 * (at - times[0]) / span:.0f},{98 - 96 * v / top:.0f}" for at, v in zip(times, values, strict=True)
        )
        return Sparkline(title, highest, " ".join(points))

    rates = [max(new[1] - old[1], 0) / (new[0] - old[0]) for old, new in steps]
    lags = [new[2] for _, new in steps]
    retained = [new[3] for _, new in steps]
    return [
        sparkline("Changes a second", rates, f"{max(rates):,.0f}"),
        sparkline("Lag", lags, f"{max(lags):.1f} s"),
        sparkline("Retained log", retained, filesizeformat(max(retained))),
    ]
