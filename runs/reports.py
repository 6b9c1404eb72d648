"""The inventory with its treatments, and the register of copies."""

from collections.abc import Iterator

from django import forms
from django.db.models import Max

from connections.models import Inventory
from connections.names import Place
from governance.reports.filters import ReportFilter
from governance.reports.report import Report, Row, in_words
from rules.discovery.drafts import Advice
from runs.models import Copy, Run
from runs.review.columns import OUTCOMES, tables_in_words

_NOT_PLANNED, _NO_ROWS = "In no approved plan", "Copied without rows"


class InventoryFilter(ReportFilter):
    outcome = forms.ChoiceField(
        required=False,
        choices=[
            ("", "Any"),
            *((words, words) for words in dict.fromkeys([*OUTCOMES.values(), "Computed", _NO_ROWS, _NOT_PLANNED])),
        ],
    )


def _inventory_rows(form: InventoryFilter) -> Iterator[Row]:
    wanted = form.given.get("outcome")
    return (row for row in _every_column(form) if wanted in (None, row[4]))


def _every_column(form: InventoryFilter) -> Iterator[Row]:
    involving = form.equal(
        "user", "requested_by__username", "decisions__officer__username", "parent__decisions__officer__username"
    )
    approved = (
        Run.objects.exclude(approved_at=None)
        .exclude(job=None)
        .filter(form.period("approved_at"), form.equal("source", "source__name"), involving)
    )
    latest = approved.order_by().values("job").annotate(last=Max("pk")).values("last")
    planned: set[tuple[str, Place]] = set()
    for run in (
        Run.objects.filter(pk__in=latest)
        .select_related("job", "source")
        .order_by("source__name", "job__name")
        .iterator(20)
    ):
        plan, approval = run.plan.content, f"{run.job}: run {run.pk}, {in_words(run.approved_at)}"
        for treated, table in zip(plan.tables, tables_in_words(plan), strict=True):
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
        source, advice = inventory.connection.name, Advice(inventory.connection)
        for place in advice.columns:
            if (source, place) not in planned:
                yield source, *place, label.label if (label := advice.info_type(place)) else "", _NOT_PLANNED, "", ""


INVENTORY = Report(
    name="inventory",
    title="Inventory and treatments",
    description=(
        "Every column of every source, as each job's last approved plan treats it. "
        "With dates or a user, the last such plan."
    ),
    columns={"Source": 8, "Table": 15, "Column": 13, "Holds": 12, "Outcome": 10, "Treatment": 30, "Approved plan": 18},
    filters=InventoryFilter,
    rows=_inventory_rows,
)


class CopiesFilter(ReportFilter):
    status = forms.ChoiceField(required=False, choices={"": "Any", **Copy.STATUSES})


def _copy_rows(form: CopiesFilter) -> Iterator[Row]:
    involving = form.equal("user", "run__requested_by__username", "destroyed_by__username")
    copies = Copy.objects.with_status(form.given.get("status", "")).filter(
        form.period("made_at"), form.equal("source", "run__source__name"), involving
    )
    for copy in copies.listed().order_by("run_id").iterator(500):
        destruction = (
            f"by {copy.destroyed_by}, {in_words(copy.destroyed_at)}: {copy.destruction_note}"
            if copy.destroyed_by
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
        )


COPIES = Report(
    name="copies",
    title="Register of copies",
    description="Where each copy lives, when it is due for deletion, and who recorded its destruction.",
    columns={
        "Run": 4,
        "Job": 11,
        "Source": 8,
        "Where": 22,
        "Recipient": 11,
        "Made": 11,
        "Due for deletion": 11,
        "Status": 9,
        "Destruction recorded": 20,
    },
    filters=CopiesFilter,
    rows=_copy_rows,
)
