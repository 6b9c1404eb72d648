"""Charts as tables of bars, which read as well aloud as they look."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

from django.db.models import Count, Max
from django.db.models.functions import TruncDate
from django.utils import formats, timezone

from governance.reports.filters import start_of
from runs.models import Run, State

_WEEKS, _MOST_SOURCES = 8, 12


@dataclass(frozen=True)
class Series:
    label: str
    tone: str


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    series: list[Series]
    counts: dict[str, list[int]]

    @property
    def bars(self) -> list[tuple[str, str, list[tuple[Series, int, int]]]]:
        """Each label, its figures in words, and its segments with their start and width in thousandths."""
        longest, bars = max(map(sum, self.counts.values()), default=0) or 1, []
        for label, counts in self.counts.items():
            edges = [1000 * sum(counts[:number]) // longest for number in range(len(counts) + 1)]
            segments = [
                (series, start, end - start) for series, (start, end) in zip(self.series, pairwise(edges), strict=True)
            ]
            words = ", ".join(
                f"{count:,} {series.label}" for series, count in zip(self.series, counts, strict=True) if count
            )
            bars.append((label, words or "none", segments))
        return bars


def runs_by_week() -> Chart:
    today = timezone.localdate()
    mondays = [today - timedelta(days=today.weekday(), weeks=back) for back in reversed(range(_WEEKS))]
    ended = Run.objects.requested().filter(ended_at__gte=start_of(mondays[0])).annotate(day=TruncDate("ended_at"))
    weeks: Counter[tuple[object, int]] = Counter()
    for day, state, count in ended.order_by().values_list("day", "state").annotate(count=Count("pk")):
        weeks[day - timedelta(days=day.weekday()), {State.SUCCEEDED: 0, State.FAILED: 1}.get(state, 2)] += count
    series = [Series("succeeded", "good"), Series("failed", "bad"), Series("not run", "plain")]
    counts = {formats.date_format(monday, "j M"): [weeks[monday, number] for number in range(3)] for monday in mondays}
    return Chart("Runs by week", "Not run: rejected, expired or cancelled.", series, counts)


def sensitive_by_source() -> Chart:
    approved = Run.objects.exclude(approved_at=None).exclude(job=None)
    latest = approved.order_by().values("job").annotate(last=Max("pk")).values("last")
    counts: dict[str, list[int]] = {}
    runs = Run.objects.filter(pk__in=latest).order_by("-sensitive_kept", "-sensitive_masked")
    for source, masked, kept in runs.values_list("source__name", "sensitive_masked", "sensitive_kept"):
        if len(counts) < _MOST_SOURCES:
            counts.setdefault(source, [masked, kept])
    note = "From each source's approved plan that keeps the most." if counts else "No plan has been approved yet."
    return Chart("Sensitive columns by source", note, [Series("masked", "good"), Series("kept", "wary")], counts)
