"""Reads Prometheus' metrics from the database at each scrape, so that every web process gives the same ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any

from django.db.models import Count, F, Max, Min, Q, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from connections.models import Connection
from governance import queues
from governance.models import Pulse
from runs.models import Delivery, Run, State, Stream

_BUCKET_SECONDS = (1, 10, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)


def exposition() -> bytes:
    return generate_latest(_Collector())


class _Collector(Collector):
    def collect(self) -> Iterable[Metric]:
        return [*_runs(), _durations(), *_jobs(), *_streams(), *_services()]


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"maskgov_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _age(moment: datetime | None) -> float:
    return max((timezone.now() - moment).total_seconds(), 0) if moment else 0


def _runs() -> Iterator[Metric]:
    runs = Run.objects.requested().order_by()
    counts = dict(runs.values_list("state").annotate(Count("pk")))
    yield _gauge("runs", "Runs by state. A pipeline counts once.", "state", dict.fromkeys(State.values, 0) | counts)
    since = {
        State.PENDING_APPROVAL: Min("requested_at"),
        State.APPROVED: Min(Coalesce("retry_at", "approved_at")),
    }
    ages = {state.value: _age(Run.objects.filter(state=state).aggregate(at=at)["at"]) for state, at in since.items()}
    yield _gauge("oldest_waiting_seconds", "The longest wait for an officer, or for a worker.", "state", ages)


def _durations() -> Metric:
    copies = Run.objects.filter(state=State.SUCCEEDED, pipeline=None, is_following=False)
    within = {str(float(most)): Count("pk", filter=Q(took__lte=timedelta(seconds=most))) for most in _BUCKET_SECONDS}
    found = copies.annotate(took=F("ended_at") - F("started_at")).aggregate(
        **within, all=Count("pk"), total=Sum("took", default=timedelta())
    )
    return HistogramMetricFamily(
        "maskgov_run_duration_seconds",
        "How long successful copies took.",
        buckets=[*((most, found[most]) for most in within), ("+Inf", found["all"])],
        sum_value=found["total"].total_seconds(),
    )


def _jobs() -> Iterator[Metric]:
    copies = Run.objects.filter(pipeline=None, is_following=False).order_by()
    latest = copies.filter(state=State.SUCCEEDED).values("job").annotate(last=Max("pk")).values("last")
    rows, took, ended, running = (dict[str, float]() for _ in range(4))
    shown: Any = ("job__name", "tables", "started_at", "ended_at")
    for name, tables, start, end in copies.filter(pk__in=latest).values_list(*shown):
        rows[name] = sum(table["rows"] for table in tables)
        took[name] = (end - start).total_seconds()
        ended[name] = end.timestamp()
    for name, tables in copies.filter(state=State.RUNNING).values_list("job__name", "tables"):
        running[name] = running.get(name, 0) + sum(table["rows"] for table in tables)
    # Prometheus keeps the label `job` for itself.
    yield _gauge("last_success_rows", "Rows in a job's latest copy.", "name", rows)
    yield _gauge("last_success_duration_seconds", "How long a job's latest copy took.", "name", took)
    yield _gauge("last_success_timestamp_seconds", "When a job's latest copy was published.", "name", ended)
    yield _gauge("running_rows", "Rows that a job's running copies have done so far.", "name", running)


def _streams() -> Iterator[Metric]:
    by_job = defaultdict[str, list[Stream]](list)
    for stream in Stream.objects.filter(runs__in=Run.objects.following()).annotate(job=F("runs__job__name")):
        by_job[stream.job].append(stream)
    for name, meaning, attribute in (
        ("lag_seconds", "How far a stream's target may be behind.", "present_lag"),
        ("retained_bytes", "The log that the source keeps for a stream.", "retained"),
    ):
        figures = {job: max(map(attrgetter(attribute), streams)) for job, streams in by_job.items()}
        yield _gauge(f"stream_{name}", meaning, "name", figures)
    paused = {job: sum(bool(stream.pause) for stream in streams) for job, streams in by_job.items()}
    yield _gauge("stream_paused", "Not 0 while a stream is paused.", "name", paused)
    stalled = {job: sum(stream.is_stalled for stream in streams) for job, streams in by_job.items()}
    yield _gauge("stream_stalled", "Not 0 while a stream that is not paused does not get on.", "name", stalled)


def _services() -> Iterator[Metric]:
    failed = Delivery.objects.filter(delivered_at=None).exclude(problem="")
    counts = {"retrying": failed.exclude(try_at=None).count(), "given_up": failed.filter(try_at=None).count()}
    yield _gauge("failed_deliveries", "Mail and webhook messages that have not arrived.", "state", counts)
    pulses = dict(Pulse.objects.values_list("name", "at"))
    in_use = {"", *Connection.objects.values_list("queue", flat=True)}
    parts = [queues.SCHEDULER, queues.SWEEP, *map(queues.worker_of, sorted(in_use))]
    ages = {part: _age(pulses[part]) if part in pulses else float("inf") for part in parts}
    yield _gauge("pulse_age_seconds", "Since a part last showed that it runs. Above 30, it is down.", "part", ages)
