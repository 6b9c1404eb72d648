"""However a run ends, its state is true and the target is whole."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from connections.stores.files.writer import FileWriter
from connections.stores.sql.postgres.restore.writer import SchemaWriter
from governance.errors import Conflict, Refusal
from governance.models import AuditEvent
from masking.techniques import TECHNIQUES
from runs.engine.masker import Masker
from runs.lifecycle import run_requests
from runs.lifecycle.states import move
from runs.models import Run, State
from runs.workers import supervision, sweeper, worker

RULES = {"public.t": {"n": "key"}}


@pytest.fixture(params=["postgres", "csv"])
def case(request, world, postgres):
    """An approved run, the class that writes its target, and a way to ask whether that has changed."""
    if request.param == "csv":
        target = world.folder({"t.csv": "old"})
        job, writer, look = (
            world.job(world.folder({"t.csv": "n\n1\n"}), target, {"t.csv": {"n": "key"}}, load="replace"),
            FileWriter,
            target.contents,
        )
    else:
        target = postgres.target("CREATE TABLE t AS SELECT 'old' AS n")
        job, writer, look = (
            world.job(postgres.database("CREATE TABLE t AS SELECT 1 AS n"), target, RULES, load="replace"),
            SchemaWriter,
            target.dump,
        )
    before = look()
    return world.approve(world.request(job)), writer, lambda: look() != before


def around(monkeypatch, owner, name, *, before=lambda: None, after=lambda: None):
    real = getattr(owner, name)

    def wrapped(*arguments):
        before()
        result = real(*arguments)
        after()
        return result

    monkeypatch.setattr(owner, name, wrapped)


def lose_connection():
    raise Refusal("The connection was lost.")


def fall_silent():
    Run.objects.update(heartbeat_at=timezone.now() - timedelta(minutes=5))


def test_a_cancellation_at_the_last_moment_wins(world, case, monkeypatch):
    run, writer, has_changed = case
    around(
        monkeypatch, writer, "receipt", after=lambda: run_requests.cancel_run(actor=world.engineer, run=run, comment="")
    )
    assert (world.perform(run).state, has_changed()) == (State.CANCELLED, False)


def test_a_cancellation_while_publishing_is_refused(world, case, monkeypatch):
    run, writer, has_changed = case

    def cancel():
        with pytest.raises(Conflict, match="being published"):
            run_requests.cancel_run(actor=world.engineer, run=run, comment="")

    around(monkeypatch, writer, "publish", before=cancel)
    assert (world.perform(run).state, has_changed()) == (State.SUCCEEDED, True)


@pytest.mark.parametrize(("moment", "state"), [("before", State.FAILED), ("after", State.SUCCEEDED)])
@pytest.mark.parametrize("worker_dies", [False, True])
def test_the_target_is_asked_whether_a_broken_publish_took_effect(world, case, monkeypatch, moment, state, worker_dies):
    run, writer, has_changed = case
    around(monkeypatch, writer, "publish", **{moment: lose_connection})
    if worker_dies:
        monkeypatch.setattr(worker, "ask_target", lambda *_: None)
        assert world.perform(run).state == State.RUNNING
    else:
        world.perform(run)
    fall_silent()
    sweeper.sweep()
    run.refresh_from_db()
    assert (run.state, has_changed()) == (state, state == State.SUCCEEDED)


def test_a_worker_that_was_given_up_cannot_publish(world, case, monkeypatch):
    run, writer, has_changed = case
    monkeypatch.setattr(supervision, "HEARTBEAT_SECONDS", 600)
    around(monkeypatch, writer, "receipt", after=lambda: (fall_silent(), sweeper.sweep()))
    assert (world.perform(run).state, has_changed()) == (State.FAILED, False)


def test_lost_rows_fail_the_check(world, case, monkeypatch):
    run, _, has_changed = case
    real = Masker.encode
    monkeypatch.setattr(Masker, "encode", lambda *given: replace(done := real(*given), cells=done.cells.head(0)))
    assert "1 row was read, but the target holds 0" in world.perform(run).problems[0]
    assert not has_changed()


def test_a_technique_that_masks_nothing_fails_the_check(world, case, monkeypatch):
    run, _, has_changed = case
    monkeypatch.setitem(TECHNIQUES, "key", replace(TECHNIQUES["key"], mask=lambda values, *_: values))
    assert "1 of 1 value came through unchanged" in world.perform(run).problems[0]
    assert not has_changed()


def test_an_unexpected_error_is_recorded_by_its_class_alone(world, case, monkeypatch):
    run, _, has_changed = case
    monkeypatch.setitem(TECHNIQUES, "key", replace(TECHNIQUES["key"], mask=lambda *_: int("Can" + "ary")))
    assert "failed unexpectedly (ValueError)" in world.perform(run).problems[0]
    assert "Canary" not in str([*Run.objects.values(), *AuditEvent.objects.values()])
    assert not has_changed()


def test_a_redelivered_message_does_nothing(world):
    run = world.attempt(world.simple_job(load="replace"))
    events = AuditEvent.objects.count()
    assert world.perform(run).state == State.SUCCEEDED
    assert AuditEvent.objects.count() == events


def test_a_run_waits_while_another_writes_its_target(world, monkeypatch):
    job = world.simple_job(load="replace")
    first, second = world.approve(world.request(job)), world.approve(world.request(job))
    move(first, State.APPROVED, State.RUNNING)
    assert world.perform(second).state == State.APPROVED
    sent = []
    monkeypatch.setattr(sweeper, "enqueue", sent.append)
    sweeper.sweep()
    assert sent == []
    fall_silent()
    sweeper.sweep()
    assert sent == [second.pk]


def test_an_unanswered_request_expires(world):
    run = world.request(world.simple_job())
    Run.objects.update(requested_at=timezone.now() - timedelta(days=15))
    sweeper.sweep()
    with pytest.raises(Conflict):
        world.approve(run)
    assert Run.objects.get().state == State.EXPIRED


def test_a_cancelled_request_never_runs(world):
    run = world.approve(world.request(world.simple_job()))
    run_requests.cancel_run(actor=world.engineer, run=run, comment="Wrong job.")
    assert world.perform(run).state == State.CANCELLED
