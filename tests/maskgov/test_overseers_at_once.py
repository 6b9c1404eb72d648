"""The officer's and the auditor's pages, with PostgreSQL as maskgov's own database and Redis as the broker.

SQLite lets one transaction write at a time. Here only maskgov's own locks keep two people apart.
"""

import csv
import itertools
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.maskgov.test_serve import HELD_UP, IS_WAITING, RULES
from tests.support.browser import chromium, fill, follow, press
from tests.support.installation import PASSWORD, Installation
from tests.support.receivers import http_server
from tests.support.servers import redis_server, wait_for

WAITING_PAGES = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'web' AND wait_event_type = 'Lock'"""
NUMBERS = itertools.count()


class Office:
    """One installation, and a browser in which each person is logged in. Each test has jobs of its own."""

    def __init__(self, site, own, postgres, hook, visitors):
        self.site = site
        self.own = own
        self.postgres = postgres
        self.hook = hook
        self.officer = visitors.log_in(site.url, "officer")
        self.second = visitors.log_in(site.url, "second")
        self.auditor = visitors.log_in(site.url, "auditor")

    def request(self, **demands):
        """Return the first run of a new job, and its target."""
        name = f"job{next(NUMBERS)}"
        source = self.postgres.database(HELD_UP)
        target = self.postgres.target()
        policy = {
            "connections": [
                {"name": f"{name}-source", "role": "source", "url": source.url, **demands},
                {"name": f"{name}-target", "role": "target", "url": target.url},
            ],
            "rulesets": [{"name": name, "tables": RULES}],
            "jobs": [
                {
                    "name": name,
                    "ruleset": name,
                    "source": f"{name}-source",
                    "target": f"{name}-target",
                    "load": "replace",
                }
            ],
        }
        self.site.call("engineer", "POST", "policy/", policy)
        return self.request_again({"job": name}), target

    def request_again(self, run):
        return self.site.call("engineer", "POST", f"jobs/{run['job']}/runs/")

    def actions(self, run):
        """Count the run's events by their action."""
        return Counter(self.own.column(f"SELECT action FROM governance_auditevent WHERE subject = 'run:{run['id']}'"))

    def news(self, run):
        messages = [json.loads(body) for _, _, body in self.hook.received]
        return [message["event"] for message in messages if message["run"] == run["id"]]

    @contextmanager
    def at_once(self):
        """Hold the chain's lock, so that every action is under way before any has changed anything."""
        with ExitStack() as answers, self.own.connect() as holder, holder.transaction():
            holder.execute("SELECT FROM governance_chain FOR UPDATE")
            yield Queue(self, answers)


class Queue:
    """Each method returns once its action waits for the lock, so the actions get it in the order given."""

    def __init__(self, office, answers):
        self._office = office
        self._answers = answers

    def press(self, page, name):
        self._answers.enter_context(page.expect_navigation())
        with self._joining():
            page.get_by_role("button", name=name, exact=True).evaluate("b => { setTimeout(() => b.click()) }")

    def post(self, user, path):
        thread = self._answers.enter_context(ThreadPoolExecutor(1))
        with self._joining():
            return thread.submit(self._office.site.call, user, "POST", path, {})

    @contextmanager
    def _joining(self):
        waiting = self._office.own.value(WAITING_PAGES)
        yield
        wait_for(lambda: self._office.own.value(WAITING_PAGES) > waiting)


@pytest.fixture(scope="module")
def shared_office(tmp_path_factory, postgres):
    own = postgres.target()
    with redis_server() as broker, http_server() as hook, chromium() as visitors, ExitStack() as stack:
        site = Installation(
            tmp_path_factory.mktemp("installation"),
            DATABASE_URL=own.url,
            CELERY_BROKER_URL=broker,
            MASKGOV_WEBHOOK_HOSTS="127.0.0.1",
            PGAPPNAME="web",
            no_proxy="127.0.0.1",
        )
        stack.callback(site.kill)
        site.add_users("engineer", "officer", "auditor")
        added = site.manage("adduser", "second", "--role=officer", "--password-stdin", given=PASSWORD)
        assert added.returncode == 0, added.stderr
        site.add_worker(PGAPPNAME="worker")
        site.start("serve", "--only=web", "--only=scheduler")
        site.call("engineer", "POST", "policy/", {"webhooks": [{"name": "news", "url": hook.url, "secret": "s"}]})
        yield Office(site, own, postgres, hook, visitors), visitors


@pytest.fixture
def office(shared_office):
    """A deadlock or a 500 would be logged, wherever it struck."""
    office, visitors = shared_office
    logs = {part.log: len(part.log.read_text()) for part in (office.site, *office.site.workers)}
    visitors.errors.clear()
    yield office
    assert visitors.errors == []
    for log, start in logs.items():
        assert " ERROR " not in log.read_text()[start:]


def open_run(run, *pages):
    for page in pages:
        page.goto(f"/admin/runs/run/{run['id']}/")


def open_revocation(run, *pages):
    for page in pages:
        page.goto("/admin/runs/standingapproval/")
        follow(page, f"Revoke the approval of {run['job']}, as in run {run['id']}")


def approve(office, run, button="Approve once"):
    open_run(run, office.officer)
    press(office.officer, button)


def save(page, button, path):
    with page.expect_download() as download:
        page.get_by_role("button", name=button, exact=True).click()
    download.value.save_as(path)
    return path


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@contextmanager
def held_up(target):
    """Keep a run from loading its rows into this target."""
    with target.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        yield


def test_two_approvals_at_once_make_one_copy(office):
    run, target = office.request()
    open_run(run, office.officer, office.second)
    with office.at_once() as queue:
        queue.press(office.officer, "Approve once")
        queue.press(office.second, "Approve until that day")
    expect(office.second.get_by_role("alert")).to_contain_text("no longer waiting")
    expect(office.officer.locator("#state")).to_have_text("Succeeded")
    assert office.actions(run) == dict.fromkeys(["run.requested", "run.approved", "run.running", "run.succeeded"], 1)
    assert "@example." in target.value("SELECT email FROM t")
    assert office.request_again(run)["state"] == "pending_approval"
    wait_for(lambda: "succeeded" in office.news(run))
    assert office.news(run) == ["approval_needed", "decided", "succeeded"]


def test_both_approvals_count_where_two_are_needed(office):
    run, _ = office.request(officers=2)
    open_run(run, office.officer, office.second)
    with office.at_once() as queue:
        queue.press(office.officer, "Approve until that day")
        queue.press(office.second, "Approve until that day")
    assert office.site.ended(run)["state"] == "succeeded"
    actions = office.actions(run)
    assert (actions["run.endorsed"], actions["run.approved"], actions["run.running"]) == (1, 1, 1)
    office.auditor.goto("/admin/runs/standingapproval/")
    expect(office.auditor.get_by_role("row", name=f"{run['job']} ")).to_contain_text("officer and second")


@pytest.mark.parametrize(
    ("first", "last", "state"), [("Approve once", "Reject", "succeeded"), ("Reject", "Approve once", "rejected")]
)
def test_of_an_approval_and_a_rejection_only_the_first_counts(office, first, last, state):
    run, target = office.request()
    open_run(run, office.officer, office.second)
    for page in (office.officer, office.second):
        fill(page, comment="I have read it.")
    with office.at_once() as queue:
        queue.press(office.officer, first)
        queue.press(office.second, last)
    assert office.site.ended(run)["state"] == state
    expect(office.second.locator("#state")).to_have_text(state.capitalize())
    expect(office.second.get_by_role("alert")).to_contain_text("your decision was not recorded")
    assert target.is_empty() == (state == "rejected")
    assert office.own.value(f"SELECT count(*) FROM runs_decision WHERE run_id = {run['id']}") == 1


def test_a_cancellation_just_after_the_approval_beats_the_worker(office):
    run, target = office.request()
    open_run(run, office.officer)
    with office.at_once() as queue:
        queue.press(office.officer, "Approve once")
        cancelled = queue.post("engineer", f"runs/{run['id']}/cancel/")
    assert cancelled.result()["state"] == "cancelled"
    assert office.actions(run) == dict.fromkeys(["run.requested", "run.approved", "run.cancelled"], 1)
    assert target.is_empty()


def test_cancelling_and_revoking_at_once_stop_a_running_copy(office):
    run, target = office.request()
    with held_up(target):
        approve(office, run, "Approve until that day")
        wait_for(lambda: target.value(IS_WAITING))
        open_run(run, office.officer)
        open_revocation(run, office.second)
        with office.at_once() as queue:
            queue.press(office.officer, "Cancel this run")
            queue.press(office.second, "Revoke")
        expect(office.second.get_by_role("status")).to_contain_text("Revoked")
        ended = office.site.ended(run)
    assert (ended["state"], ended["cancelled_by"]) == ("cancelled", "officer")
    assert office.actions(run)["run.cancelled"] == 1
    assert target.is_empty()
    assert office.request_again(run)["state"] == "pending_approval"


def test_a_request_that_is_being_planned_during_two_revocations_asks_again(office):
    run, _ = office.request()
    approve(office, run, "Approve until that day")
    assert office.site.ended(run)["state"] == "succeeded"
    open_revocation(run, office.officer, office.second)
    with office.at_once() as queue:
        requested = queue.post("engineer", f"jobs/{run['job']}/runs/")
        queue.press(office.officer, "Revoke")
        queue.press(office.second, "Revoke")
    expect(office.officer.get_by_role("status")).to_contain_text("Revoked")
    expect(office.second.get_by_role("alert")).to_contain_text("ended already")
    assert requested.result()["state"] == "pending_approval"


def test_the_trail_exports_and_verifies_while_events_are_written(office, tmp_path):
    site, auditor = office.site, office.auditor
    run, _ = office.request()
    is_done = threading.Event()

    def write_events(name):
        for number in itertools.count():
            rules = {"public.t": {f"column{number}": "keep"}}
            site.call("engineer", "POST", "policy/", {"rulesets": [{"name": name, "tables": rules}]})
            if is_done.wait(0.1):
                return

    with ThreadPoolExecutor() as crowd:
        writers = [crowd.submit(write_events, f"busy{number}") for number in range(3)]
        try:
            approve(office, run)
            auditor.goto("/admin/governance/auditevent/")
            for _ in range(2):
                press(auditor, "Verify again")
                expect(auditor.locator("#verdict")).to_contain_text("The chain verifies")
            chain = save(auditor, "Export the whole chain", tmp_path / "chain")
            table = read_csv(save(auditor, "Export as CSV", tmp_path / "table"))
        finally:
            is_done.set()
    assert [writer.exception() for writer in writers] == [None] * 3
    assert site.ended(run)["state"] == "succeeded"

    *events, checkpoint = table
    assert [int(event["sequence"]) for event in events] == list(range(1, len(events) + 1))
    assert (events[-1]["action"], checkpoint["action"]) == ("audit.exported", "checkpoint")
    assert {f"ruleset:busy{number}" for number in range(3)} <= {event["subject"] for event in events}
    verified = site.manage("verify_audit", chain)
    assert verified.returncode == 0, verified.stderr


def test_the_reports_filter_and_export(office, tmp_path):
    auditor = office.auditor
    run, _ = office.request()
    other, _ = office.request()
    approve(office, run)
    open_run(other, office.second)
    press(office.second, "Approve once")
    assert [office.site.ended(each)["state"] for each in (run, other)] == ["succeeded"] * 2
    source = f"{run['job']}-source"
    today = datetime.now(UTC).date()

    def found(path, **filters):
        """Return the rows that the page shows, having checked that its export has as many."""
        auditor.goto(path)
        fill(auditor, **filters)
        press(auditor, "Filter")
        rows = auditor.locator("tbody tr").all_inner_texts()
        exported = read_csv(save(auditor, "Export as CSV", tmp_path / "report"))
        assert len([row for row in exported if row.get("action") != "checkpoint"]) == len(rows)
        return rows

    for report in ("inventory", "copies"):
        path = f"/admin/reports/{report}/"
        (row,) = found(path, source=source.upper(), user="OFFICER", to=str(today + timedelta(days=1)))
        assert run["job"] in row
        assert found(path, source=source, user="second") == []
        assert found(path, source=source, to=str(today - timedelta(days=2))) == []
    assert [row.split()[0] for row in found("/admin/reports/roles/", role="officer")] == ["officer", "second"]

    trail = "/admin/governance/auditevent/"
    assert len(found(trail, subject=f"run:{run['id']}")) == 4
    (row,) = found(trail, subject=other["job"].upper(), action="RUN", user="Second")
    assert "run.approved" in row
    assert found(trail, action="run", containing="100%_\\") == []


@pytest.mark.parametrize("path", ["reports/inventory", "reports/copies", "reports/roles", "governance/auditevent"])
def test_no_filter_sends_postgresql_what_it_cannot_take(office, path):
    texts = dict.fromkeys(["source", "user", "action", "subject", "text", "status", "outcome", "role"], "a\0b")
    for filters in (
        texts,
        {"since": "0001-01-01", "until": "9999-12-31", "page": "9" * 30, "subject": "run:" + "9" * 30},
    ):
        assert office.auditor.goto(f"/admin/{path}/?{urlencode(filters)}").status == 200
