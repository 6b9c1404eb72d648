"""Defines the query parameters by which the API's lists are filtered."""

from typing import Any

from django.db.models import Q, QuerySet
from django_filters import rest_framework as filters

from runs.models import Copy, CopyQuerySet, StandingQuerySet, State


def _name_of(relation: str, field: str = "name") -> filters.CharFilter:
    return filters.CharFilter(f"{relation}__{field}")


def _run_number() -> filters.NumberFilter:
    return filters.NumberFilter("run_id", min_value=0, max_value=2**63 - 1)


class JobFilter(filters.FilterSet):
    source = _name_of("source")
    target = _name_of("target")
    ruleset = _name_of("ruleset")


class RunFilter(filters.FilterSet):
    job = _name_of("job")
    source = _name_of("source")
    target = _name_of("target")
    task = filters.CharFilter(method="by_task")
    pipeline = _name_of("pipeline")
    requested_by = _name_of("requested_by", "username")
    state = filters.MultipleChoiceFilter(choices=State.choices, distinct=False)
    plan_digest = filters.CharFilter("plan_id")
    ticket = filters.CharFilter()
    requested = filters.IsoDateTimeFromToRangeFilter("requested_at")

    def by_task(self, runs: QuerySet[Any], name: str, task: str) -> QuerySet[Any]:
        return runs.filter(Q(task__name=task) | Q(deleted_task=task))


class PlanFilter(filters.FilterSet):
    job = filters.CharFilter("runs__job__name", distinct=True)


class DecisionFilter(filters.FilterSet):
    run = _run_number()
    approved = filters.BooleanFilter()
    officer = _name_of("officer", "username")


class StandingApprovalFilter(filters.FilterSet):
    job = _name_of("run__job")
    source = _name_of("run__source")
    in_force = filters.BooleanFilter(method="by_force")

    def by_force(self, approvals: StandingQuerySet, name: str, wanted: bool) -> QuerySet[Any]:
        return approvals.in_force() if wanted else approvals.exclude(pk__in=approvals.in_force())


class CopyFilter(filters.FilterSet):
    job = _name_of("run__job")
    source = _name_of("run__source")
    target = _name_of("run__target")
    run = _run_number()
    holder = _name_of("holder", "username")
    status = filters.ChoiceFilter(choices=list(Copy.STATUSES.items()), method="by_status")

    def by_status(self, copies: CopyQuerySet, name: str, status: str) -> QuerySet[Any]:
        return copies.with_status(status)
