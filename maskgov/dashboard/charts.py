"""Builds the home page's charts as tables of bars, which a screen reader can read too."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice, pairwise

from django.db.models import Count, Max
from django.db.models.functions import TruncDate
from django.utils import formats, timezone

from governance.reports.filters import start_of
from rules.discovery.plan_checks import keeps_unexamined
from runs.models import Run, State

_WEEKS = 8
_MOST_SOURCES = 12


@dataclass(frozen=True)
class Series:
    label: str
    tone: str


@dataclass(frozen=True)
class BarChart:
    title: str
    note: str
    series: list[Series]
    counts: dict[str, list[int]]
    remarks: dict[str, str] = field(default_factory=dict)

    @property
    def bars(self) -> list[tuple[str, str, list[tuple[Series, int, int]]]]:
        """Return each bar's label, its figures in words, and its segments with their start and width in thousandths."""
        longest = max(map(sum, self.counts.values()), default=0) or 1
        bars = []
        for label, counts in self.counts.items():
            edges = [1000 * sum(counts[:number]) // longest for number in range(len(counts) + 1)]
            segments = [
                (series, start, end - start) for series, (start, end) in zip(self.series, pairwise(edges), strict=True)
            ]
            words = ", ".join(
                f"{count:,} {series.label}" for series, count in zip(self.series, counts, strict=True) if count
            )
            remarked = "; ".join(filter(None, [words, self.remarks.get(label)]))
            bars.append((label, remarked or "none", segments))
        return bars


def runs_by_week() -> BarChart:
    today = timezone.localdate()
    mondays = [today - timedelta(days=today.weekday(), weeks=back) for back in reversed(range(_WEEKS))]
    ended = Run.objects.requested().filter(ended_at__gte=start_of(mondays[0])).annotate(day=TruncDate("ended_at"))
    weeks: Counter[tuple[object, int]] = Counter()
    for day, state, count in ended.order_by().values_list("day", "state").annotate(count=Count("pk")):
        weeks[day - timedelta(days=day.weekday()), {State.SUCCEEDED: 0, State.FAILED: 1}.get(state, 2)] += count
    series = [Series("succeeded", "good"), Series("failed", "bad"), Series("not run", "plain")]
    counts = {formats.date_format(monday, "j M"): [weeks[monday, number] for number in range(3)] for monday in mondays}
    return BarChart("Runs by week", "Not run: rejected, expired or cancelled.", series, counts)


def sensitive_by_source() -> BarChart:
    approved = Run.objects.exclude(approved_at=None).exclude(job=None)
    latest = approved.order_by().values("job", "source").annotate(last=Max("pk")).values("last")
    runs = Run.objects.filter(pk__in=latest).order_by("-sensitive_kept", "-sensitive_masked")
    figures = runs.values_list("source__name", "sensitive_masked", "sensitive_kept", "plan_notes__warnings")
    counts: dict[str, list[int]] = {}
    remarks = {}
    for source, masked, kept, warnings in figures:
        counts.setdefault(source, [masked, kept])
        if keeps_unexamined(warnings or ()):
            remarks[source] = "keeps columns that discovery has not seen"
    note = "From each source's approved plan that keeps the most." if counts else "No plan has been approved yet."
    if len(counts) > _MOST_SOURCES:
        note += f" These are the first {_MOST_SOURCES} of {len(counts):,} sources: the inventory report has them all."
    series = [Series("masked", "good"), Series("kept", "wary")]
    return BarChart("Sensitive columns by source", note, series, dict(islice(counts.items(), _MOST_SOURCES)), remarks)
