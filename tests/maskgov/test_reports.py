import csv
import io
from datetime import timedelta

import pytest
from django.utils import timezone

from connections.services import check_connection
from governance.audit import health, signatures
from governance.models import AuditEvent
from governance.reports.pdf import is_signed_pdf
from governance.services import save_user
from runs.lifecycle.copies import record_destruction
from runs.models import Copy, Pipeline
from tests.support.pdf import text_of

TODAY = timezone.localdate()


@pytest.fixture
def fetch(api_as):
    client = api_as("auditor")
    return lambda path, **filters: client.get(f"/api/v1/{path}/", filters)


@pytest.fixture
def table(fetch):
    def rows(path, *columns, **filters):
        text = fetch(path, format="csv", **filters).getvalue().decode("utf-8-sig")
        return [tuple(row[column] for column in columns) for row in csv.DictReader(io.StringIO(text))]

    return rows


def test_the_trail_is_filtered_by_date_source_user_and_action(world, table):
    job = world.attempt(world.simple_job()).job
    world.attempt(world.simple_job())
    filters = {"source": job.source.name, "user": "officer", "action": "run", "since": TODAY, "until": TODAY}
    assert table("audit/export", "action", **filters) == [("run.approved",), ("checkpoint",)]
    yesterday = dict.fromkeys(["since", "until"], TODAY - timedelta(days=1))
    assert table("audit/export", "action", **filters | yesterday) == [("checkpoint",)]


@pytest.mark.parametrize(
    ("filters", "said"),
    [({"since": "soon"}, "since: Enter a valid date"), ({"usr": "x"}, "no filter usr"), ({"user": "x"}, "whole chain")],
)
def test_a_filter_that_cannot_apply_is_refused_not_ignored(fetch, filters, said):
    assert said in fetch("audit/export", **filters).json()["detail"]


def test_a_long_pdf_holds_every_row_and_is_signed(world, fetch):
    for number in range(150):
        world.user(f"zoë{number}", "auditor")
    world.simple_job(purpose="A row taller than a page.\n" * 70 + "w" * 150)
    content = fetch("audit/export", format="pdf").getvalue()
    text = text_of(content)
    assert all(f"user:zoë{number} " in text for number in range(150))
    assert text.count("taller") == 70
    assert "Page 6" in text
    assert f"Rows: {AuditEvent.objects.count()}." in text
    assert is_signed_pdf(content, signatures.public_key())


@pytest.mark.parametrize("report", ["audit/export", "reports/roles"])
def test_a_report_too_long_for_a_pdf_is_refused_unrecorded_and_offered_as_csv(world, fetch, monkeypatch, report):
    monkeypatch.setattr("governance.reports.report.MOST_PDF_ROWS", 2)
    for number in range(3):
        world.user(f"auditor{number}", "auditor")
    assert "at most 2 rows, and this report has more. Export it as CSV" in fetch(report, format="pdf").json()["detail"]
    assert not AuditEvent.objects.filter(action__endswith=".exported").exists()
    assert b"auditor2" in fetch(report, format="csv").getvalue()


def test_the_inventory_shows_approved_treatments_and_columns_without_one(world, table):
    job, unapproved = world.attempt(world.simple_job()).job, world.simple_job()
    check_connection(actor=world.engineer, connection=unapproved.source)
    world.apply(rulesets=[{"name": job.name, "tables": {"people.csv": {"id": "keep", "email": "keep"}}}])
    assert table("reports/inventory", "Column", "Holds", "Outcome", source=job.source.name) == [
        ("id", "", "Masked"),
        ("email", "e-mail addresses", "Masked"),
    ]
    assert table("reports/inventory", "Source", outcome="In no approved plan") == [(unapproved.source.name,)] * 2
    assert len(table("reports/inventory", "Column", user="officer")) == 2


def test_roles_now_and_in_a_period(world, table):
    save_user(actor=world.user("admin"), username="engineer", roles=["officer"])
    assert table("reports/roles", "Role", "Given by", user="engineer") == [("officer", "admin")]
    assert table("reports/roles", "User", role="engineer", since=TODAY) == [("engineer",)]
    assert table("reports/roles", "User", until=TODAY - timedelta(days=1)) == []


def test_the_register_follows_each_copy_to_its_end(world, table):
    job = world.simple_job(load="replace", retention_days=30, recipient="=QA")
    _, last, other = world.attempt(job), world.attempt(job), world.attempt(world.simple_job(retention_days=1))
    assert (last.copy.due_at - last.copy.made_at).days == 30
    Copy.objects.filter(run=other).update(due_at=timezone.now())
    record_destruction(actor=world.engineer, copy=last.copy, comment="Folder deleted.")
    assert table("reports/copies", "Recipient", "Status") == [
        ("'=QA", f"Replaced by run {last.pk}"),
        ("'=QA", "Destroyed"),
        ("", "Overdue"),
    ]
    assert table("reports/copies", "Destruction recorded", status="destroyed")[0][0].startswith("by engineer")


def test_a_copy_is_not_replaced_while_one_of_its_tables_is_left(world):
    source, target = world.folder({"a.csv": "n\n", "b.csv": "n\n"}), world.folder()
    rules = dict.fromkeys(["a.csv", "b.csv"], "empty")
    world.mask(source, target, rules)
    world.mask(source, target, rules, tables=["a.csv"], load="replace")
    assert Copy.objects.live().count() == 2


@pytest.mark.parametrize("name", ["inventory", "roles", "copies"])
def test_each_report_has_a_pdf_and_its_export_is_audited(world, fetch, name):
    world.attempt(world.simple_job())
    assert "End of the report" in text_of(fetch(f"reports/{name}", format="pdf").getvalue())
    assert AuditEvent.objects.first().subject == f"report:{name}"


def test_a_long_chain_is_verified_by_a_worker_and_the_page_says_so(world, web_as, monkeypatch):
    monkeypatch.setattr(health, "MOST_EVENTS_AT_ONCE", 1)
    client = web_as("auditor")
    assert b"A worker is verifying it now" in client.get("/admin/governance/auditevent/").content
    AuditEvent.objects.filter(pk=2).update(actor="x")
    health.verify_and_remember()
    assert b"does not verify. Event 2" in client.get("/admin/governance/auditevent/").content


def test_the_inventory_has_each_source_and_table_that_a_job_has_copied(world, table):
    files = {"a.csv": "n\n1\n", "b.csv": "n\n1\n"}
    job = world.job(world.folder(files), world.folder(), {name: {"n": "keep"} for name in files}, load="replace")
    other = world.discover(world.folder(files)).source
    sources = job.source.name, other.name
    job = world.change(job, source="$from", tables=["$table"])
    for source, name in ((sources[0], "a.csv"), (sources[1], "a.csv"), (sources[1], "b.csv"), (sources[1], "a.csv")):
        world.succeed(job, parameters={"from": source, "table": name})
    assert sorted(table("reports/inventory", "Source", "Table", "Outcome")) == [
        (sources[0], "a.csv", "Kept"),
        (sources[1], "a.csv", "Kept"),
        (sources[1], "b.csv", "Kept"),
    ]


def test_filters_ignore_letter_case_and_a_user_is_also_an_approver(world, table):
    job, zoe = world.simple_job(load="replace"), world.user("zoë", "officer")
    world.perform(world.approve(world.request(job), zoe, days=7))
    world.perform(world.request(job))
    world.apply(pipelines=[{"name": "all", "jobs": [world.simple_job().name]}])
    world.finish(world.approve(world.request(Pipeline.objects.get()), zoe))
    world.attempt(world.simple_job())
    assert table("reports/copies", "Requested by", "Approved by", user="ZOË") == [("engineer", "zoë")] * 3
    assert len(table("reports/copies", "Run", source=job.source.name.upper(), status="Replaced")) == 1
    assert len(table("reports/inventory", "Column", user="Zoë", outcome="masked")) == 4
    assert table("reports/roles", "User", user="ZOË", role="Officer") == [("zoë",)]
    filters = {"user": "ZOË", "action": "Run.Approved", "subject": job.name.upper()}
    assert table("audit/export", "action", **filters) == [("run.approved",), ("checkpoint",)]


@pytest.mark.parametrize("page", ["reports/copies", "governance/auditevent"])
def test_a_period_that_ends_before_it_begins_is_refused(fetch, web_as, page):
    period = {"since": TODAY, "until": TODAY - timedelta(days=1)}
    assert "ends before it begins" in fetch("reports/copies", **period).json()["detail"]
    shown = web_as("auditor").get(f"/admin/{page}/", period).text
    assert "ends before it begins" in shown
    assert "Nothing matches" not in shown
    assert "0 events" not in shown
