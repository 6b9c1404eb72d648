"""maskgov's own disk has no room left."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.utils import timezone

from governance import disk
from governance.models import Pulse
from maskgov import api
from runs.models import Run, State
from runs.workers import sweeper, worker


def fill_a_database(*_, **__):
    with connection.wrap_database_errors, closing(sqlite3.connect(":memory:")) as small:
        small.executescript("PRAGMA max_page_count = 2; CREATE TABLE t AS SELECT zeroblob(100000)")


def fill_a_file(*_, **__):
    Path("/dev/full").write_text("x")


@pytest.mark.parametrize("fill", [fill_a_database, fill_a_file])
def test_the_api_names_the_cause(api_as, monkeypatch, fill):
    client = api_as("engineer")
    client.raise_request_exception = False
    monkeypatch.setattr(api, "apply_policy", fill)
    answer = client.post("/api/v1/policy/", "jobs: []", content_type="application/yaml")
    assert (answer.status_code, answer.json()["problems"]) == (507, [disk.FULL])


def test_a_page_names_the_cause(web_as, monkeypatch):
    client = web_as("engineer")
    client.raise_request_exception = False
    monkeypatch.setattr("connections.admin.wanted_ties", fill_a_database)
    answer = client.get("/admin/connections/connection/")
    assert answer.status_code == 507
    assert "is full. Make room there" in answer.text


def test_a_run_names_the_cause_once_there_is_room(world, monkeypatch):
    tries = iter([fill_a_database, worker.conclude])
    monkeypatch.setattr(worker, "open_for", fill_a_database)
    monkeypatch.setattr(worker, "conclude", lambda *args, **kwargs: next(tries)(*args, **kwargs))
    run = world.attempt(world.simple_job())
    assert [retry["problems"] for retry in run.retries] == [[disk.FULL]]


def test_a_worker_that_could_not_write_is_not_taken_for_dead_at_once(world):
    run, long_ago = world.approve(world.request(world.simple_job())), timezone.now() - timedelta(minutes=5)
    sweeper.queues.beat(sweeper.queues.SWEEP)
    Pulse.objects.update(at=long_ago)
    Run.objects.update(state=State.RUNNING, heartbeat_at=long_ago)
    states = []
    for _ in range(2):
        sweeper.sweep()
        states.append(Run.objects.get(pk=run.pk).state)
    assert states == [State.RUNNING, State.FAILED]
