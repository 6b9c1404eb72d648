"""Defines two reports: the inventory with its treatments, and the register of copies."""

from collections.abc import Iterator

from django.db.models import Max, Q, QuerySet

from connections.models import Inventory
from connections.names import Place
from governance.reports.filters import Choice, ReportFilter
from governance.reports.report import Report, Row, in_words
from rules.discovery.drafts import Advice
from runs.models import Copy, Decision, Job, Run
from runs.models.jobs import ParameterKind
from runs.review.columns import OUTCOMES, tables_in_words

_NOT_PLANNED = "In no approved plan"
_NO_ROWS = "Copied without rows"
_TO_DECIDING_RUN = ("", "parent__", "standing_approval__run__", "parent__standing_approval__run__")


def _involving(form: ReportFilter, to_run: str = "") -> Q:
    """Match the runs that the user requested or approved, also through a pipeline or a standing approval."""
    if "user" not in form.given:
        return Q()
    approved = Decision.objects.filter(form.equal("user", "officer__username"), approved=True).values("run")
    deciding = Q(*((f"{to_run}{path}pk__in", approved) for path in _TO_DECIDING_RUN), _connector=Q.OR)
    return form.equal("user", f"{to_run}requested_by__username") | deciding


class InventoryFilter(ReportFilter):
    outcome = Choice({words: words for words in (*OUTCOMES.values(), "Computed", _NO_ROWS, _NOT_PLANNED)})


def _inventory_rows(form: InventoryFilter) -> Iterator[Row]:
    wanted = form.given.get("outcome")
    return (row for row in _every_column(form) if wanted in (None, row[4]))


def _latest(approved: QuerySet[Run]) -> Iterator[Run]:
    """Yield each job's last plan for each source, and then its earlier ones if each request chooses its tables."""
    choosing = {
        job.pk
        for job in Job.objects.select_related("mask_rules")
        if {ParameterKind.TABLE, ParameterKind.TABLES} & set(job.parameters.values())
    }
    plans = approved.values_list("job", "source", "plan").annotate(last=Max("pk"), at=Max("approved_at"))
    seen = set()
    for job, source, _, last, _ in plans.order_by("source__name", "job__name", "-at", "-last"):
        if job in choosing or (job, source) not in seen:
            seen.add((job, source))
            yield Run.objects.select_related("job", "source", "plan").get(pk=last)


def _every_column(form: InventoryFilter) -> Iterator[Row]:
    approved = (
        Run.objects.exclude(approved_at=None)
        .exclude(job=None)
        .filter(form.period("approved_at"), form.equal("source", "source__name"), _involving(form))
    )
    planned: set[tuple[str, Place]] = set()
    listed = set()
    for run in _latest(approved):
        plan = run.plan.content
        approval = f"{run.job}: run {run.pk}, {in_words(run.approved_at)}"
        for treated, table in zip(plan.tables, tables_in_words(plan), strict=True):
            if (run.job_id, run.source_id, table.name) in listed:
                continue
            listed.add((run.job_id, run.source_id, table.name))
            planned |= {(run.source_name, Place(table.name, column.name)) for column in treated.table.columns}
            for found in table.columns:
                yield run.source_name, table.name, found.name, found.holds, found.outcome, found.sentence, approval
            for column in treated.table.columns if treated.empty else ():
                yield run.source_name, table.name, column.name, "", _NO_ROWS, "", approval
    if form.given.keys() & {"since", "until", "user"}:
        return
    for inventory in (
        Inventory.objects.filter(form.equal("source", "connection__name")).select_related("connection").iterator(20)
    ):
        source = inventory.connection.name
        advice = Advice(inventory.connection)
        for place in advice.columns:
            if (source, place) not in planned:
                info_type = advice.info_type(place)
                yield source, *place, info_type.label if info_type else "", _NOT_PLANNED, "", ""


INVENTORY = Report(
    name="inventory",
    title="Inventory and treatments",
    description=(
        "Every column of every source, as each job's last approved plan for that source treats it. "
        "With dates or a user, the last such plan."
    ),
    columns={"Source": 8, "Table": 15, "Column": 13, "Holds": 12, "Outcome": 10, "Treatment": 30, "Approved plan": 18},
    filters=InventoryFilter,
    rows=_inventory_rows,
)


class CopiesFilter(ReportFilter):
    status = Choice(Copy.STATUSES)


def _copy_rows(form: CopiesFilter) -> Iterator[Row]:
    involving = _involving(form, "run__")
    involving |= form.equal("user", "destroyed_by__username") | form.equal("user", "holder__username")
    copies = Copy.objects.with_status(form.given.get("status", "")).filter(
        form.period("made_at"), form.equal("source", "run__source__name"), involving
    )
    deciding = (f"run__{path}decisions__officer" for path in _TO_DECIDING_RUN)
    for copy in copies.listed().prefetch_related(*deciding).order_by("run_id", "made_at").iterator(500):
        approvers = " and ".join(str(decision.officer) for decision in copy.run.deciding_run.decisions.all())
        destruction = (
            f"by {copy.destroyed_by or 'maskgov'}, {in_words(copy.destroyed_at)}: {copy.destruction_note}"
            if copy.destroyed_at
            else ""
        )
        yield (
            copy.run_id,
            copy.run.job,
            copy.run.source,
            copy.location,
            copy.recipient,
            copy.made_at,
            copy.due_at,
            copy.status_in_words,
            destruction,
            copy.run.requested_by,
            approvers,
            copy.holder,
        )


COPIES = Report(
    name="copies",
    title="Register of copies",
    description="Where each copy lives, when it is due, and who requested, approved, holds and destroyed it.",
    columns={
        "Run": 6,
        "Job": 11,
        "Source": 11,
        "Where": 22,
        "Recipient": 11,
        "Made": 11,
        "Due for deletion": 11,
        "Status": 9,
        "Destruction recorded": 18,
        "Requested by": 11,
        "Approved by": 11,
        "Holder": 11,
    },
    filters=CopiesFilter,
    rows=_copy_rows,
)
