import json
import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from connections.stores.sql.postgres.transaction import TransactionWriter
from governance.audit import signatures
from governance.errors import Conflict, Forbidden, Refusal
from runs.evidence.exports import export_evidence, verify_file
from runs.lifecycle import run_requests
from runs.models import Pipeline, Run, State, Task
from runs.scheduling import firing
from runs.workers import worker
from tests.support.servers import wait_for

PEOPLE = "CREATE TABLE person AS SELECT 'ida.quill@northmail.org' AS email, 'fine' AS note"
RULES = {"public.person": {"email": "email", "note": "keep"}}


class Trio:
    def __init__(self, world, postgres, **options):
        self.world = world
        self.sources, self.targets = [postgres.database(PEOPLE) for _ in "abc"], [postgres.target() for _ in "abc"]
        self.jobs = [world.job(*ends, RULES, load="replace") for ends in zip(self.sources, self.targets, strict=True)]
        world.apply(pipelines=[{"name": "all", "jobs": [job.name for job in self.jobs], **options}])
        self.pipeline = Pipeline.objects.get()

    def approved(self, **options):
        return self.world.approve(self.world.request(self.pipeline), **options)

    @property
    def published(self):
        return [not target.is_empty() for target in self.targets]


@pytest.fixture
def trio(world, postgres):
    return Trio(world, postgres)


def states(run):
    return [step.state for step in run.parts]


def test_all_publish_with_one_worker_one_approval_and_one_evidence_pack(world, trio):
    run = world.finish(trio.approved())

    assert (run.state, trio.published, run.rows) == (State.SUCCEEDED, [True] * 3, 3)
    assert max(step.checked_at for step in run.parts) < min(step.ended_at for step in run.parts)
    for form in ("pdf", "json"):
        chunks = export_evidence(actor=world.officer, run=run, file_format=form).chunks
        verify_file(
            content := b"".join(c if isinstance(c, bytes) else c.encode() for c in chunks), signatures.public_key()
        )
    assert [step["job"] for step in json.loads(content)["steps"]] == [job.name for job in trio.jobs]


@pytest.mark.parametrize("leaking", [0, 2])
def test_one_failure_publishes_nothing(world, trio, leaking):
    trio.sources[leaking].run("UPDATE person SET note = email")

    run = world.finish(trio.approved())

    assert (run.state, trio.published) == (State.FAILED, [False] * 3)
    assert run.problems[0].startswith(f"{trio.jobs[leaking]}: public.person.note holds")
    assert sorted(states(run)) == [State.CANCELLED, State.CANCELLED, State.FAILED]


def test_cancelling_any_part_cancels_all(world, trio):
    run = world.perform(trio.approved())
    first = world.perform(run.parts[0])
    assert first.stage == "Waiting for the other jobs"

    run_requests.cancel_run(actor=world.engineer, run=first, comment="")

    assert (world.finish(run).state, states(run), trio.published) == (
        State.CANCELLED,
        [State.CANCELLED] * 3,
        [False] * 3,
    )


@pytest.mark.parametrize("can_be_finished", [True, False])
def test_a_crash_between_two_publishes_is_finished_or_reported(world, trio, monkeypatch, can_be_finished):
    publish, first = TransactionWriter.publish, threading.Lock()

    def crash_once(writer):
        if writer._session.info.dbname == trio.targets[1].name and first.acquire(blocking=False):
            raise SystemExit
        publish(writer)

    monkeypatch.setattr(TransactionWriter, "publish", crash_once)
    run = world.perform(trio.approved())
    for step in run.parts:
        world.perform(step)
    wait_for(lambda: State.RUNNING not in states(run))
    assert trio.published == [True, False, True]
    with pytest.raises(Conflict, match="being published"):
        run_requests.cancel_run(actor=world.engineer, run=run, comment="")
    if not can_be_finished:
        trio.sources[1].run("ALTER TABLE person ADD passport text")
    Run.objects.update(retry_at=None)

    world.finish(run)

    assert (run.state, trio.published[1]) == (State.SUCCEEDED if can_be_finished else State.FAILED, can_be_finished)
    one, two, three = trio.jobs
    assert can_be_finished or run.problems[0].startswith(
        f"Published: {one}, {three}. Not published, and as they were: {two}."
    )


def test_in_turn_a_job_starts_once_the_one_before_is_checked(world, postgres):
    run = world.perform(Trio(world, postgres, in_turn=True).approved())

    assert not worker.perform(run.parts[1].pk)
    assert world.finish(run).state == State.SUCCEEDED


def test_a_pipeline_takes_all_its_targets_at_once(world, trio):
    world.apply(pipelines=[{"name": "backwards", "jobs": [job.name for job in reversed(trio.jobs)]}])
    run, other = world.perform(trio.approved()), world.approve(world.request(Pipeline.objects.get(name="backwards")))
    single = world.approve(world.request(trio.jobs[2]))

    assert [world.perform(waiting).state for waiting in (other, single)] == [State.APPROVED] * 2
    assert [world.finish(each).state for each in (run, other, single)] == [State.SUCCEEDED] * 3


def test_a_job_is_not_approved_alone_and_no_author_approves(world, trio):
    both = world.user("both", "engineer", "officer")
    world.apply(both, jobs=[trio.jobs[1].as_policy() | {"purpose": "Edited."}])
    run = world.request(trio.pipeline)

    with pytest.raises(Conflict, match=f"Decide on run {run.pk}"):
        world.approve(run.parts[0])
    with pytest.raises(Forbidden):
        world.approve(run, both)
    assert not worker.perform(run.parts[0].pk)


def test_a_schedule_runs_it_under_a_standing_approval_until_a_job_changes(world, trio):
    world.apply(tasks=[{"name": "nightly", "pipeline": "all", "cron": "0 2 * * *"}])
    world.finish(trio.approved(days=7))

    def fire(minutes):
        Task.objects.update(due_at=timezone.now() - timedelta(minutes=minutes))
        firing.fire(*firing.note_due())
        return Run.objects.requested().first()

    assert world.finish(fire(2)).state == State.SUCCEEDED
    trio.sources[2].run("ALTER TABLE person ADD phone text")
    waiting = fire(1)
    assert waiting.state == State.PENDING_APPROVAL
    assert "phone" in waiting.parts[2].notes.suggested["public.person"]


def test_values_are_fixed_for_a_job_or_asked_once_for_all(world):
    source, targets = world.folder({"a.csv": "n\n1\n", "b.csv": "n\n2\n"}), [world.folder(), world.folder()]
    world.apply(
        connections=[
            {"name": name, "role": "target" if name != "in" else "source", "url": place.url}
            for name, place in zip(["in", "x", "y"], [source, *targets], strict=True)
        ],
        rulesets=[{"name": "r", "tables": {"a.csv": {"n": "key"}, "b.csv": {"n": "key"}}}],
        jobs=[{"name": "any", "source": "$from", "target": "$to", "tables": ["$table"], "ruleset": "r"}],
    )

    def pipeline(second_target):
        steps = [{"to": "x", "table": "a.csv"}, {"to": second_target, "table": "b.csv"}]
        world.apply(pipelines=[{"name": "two", "jobs": [{"job": "any", "parameters": values} for values in steps]}])
        return Pipeline.objects.get()

    assert "write to one target" in world.refused(pipeline("x"), parameters={"from": "in"})
    assert "The parameter from is missing" in world.refused(pipeline("y"))
    run = world.finish(world.approve(world.request(pipeline("y"), parameters={"from": "in"})))
    assert (run.state, [list(target.contents()) for target in targets]) == (State.SUCCEEDED, [["a.csv"], ["b.csv"]])
    with pytest.raises(Refusal, match="Job gone: There is no such job"):
        world.apply(pipelines=[{"name": "two", "jobs": ["gone"]}])
