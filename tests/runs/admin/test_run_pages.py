"""What a run's page, its evidence and its events say is true."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.formats import date_format

from governance.audit.wording import details_of
from governance.errors import Conflict
from governance.models import AuditEvent
from runs.evidence.document import blocks_of
from runs.evidence.pack import pack_of
from runs.lifecycle.copies import record_destruction, register_copy
from runs.lifecycle.revocation import revoke_approval
from runs.models import Copy, Evidence, Pause, Pipeline, Run, State, Stream


@pytest.fixture
def job(world):
    return world.simple_job(load="replace", retention_days=7)


@pytest.fixture
def page_of(web_as):
    return lambda run, user="officer": web_as(user).get(f"/admin/runs/run/{run.pk}/").text


def evidence_of(run):
    return str(list(blocks_of(pack_of(run))))


def as_stream(world, job, pause=""):
    run = world.approve(world.request(job))
    Run.objects.update(state=State.RUNNING, is_following=True, stream=Stream.objects.create(pause=pause))
    return Run.objects.get(pk=run.pk)


@pytest.mark.parametrize("days", [(30, None), (None, 30)])
def test_a_day_that_only_one_of_two_officers_chose_is_no_standing_approval(world, job, page_of, days):
    world.demand(job, officers=2)
    run = world.approve(world.request(job), days=days[0])
    world.perform(world.approve(run, world.user("second", "officer"), days=days[1]))
    for said in (page_of(run), evidence_of(run)):
        assert ("None was given" in said, "later runs until" in said) == (True, False)
    assert pack_of(run)["later_runs"] is None
    assert not any("until" in event.details for event in AuditEvent.objects.all())


def test_a_revocation_shows_although_the_evidence_was_sealed_before_it(world, job, page_of):
    runs = [world.perform(world.approve(world.request(job), days=3)), world.perform(world.request(job))]
    sealed = list(Evidence.objects.values_list("text"))
    assert "later runs until" in evidence_of(runs[0])
    revoke_approval(actor=world.officer, standing=runs[0].granted, comment="Contract ended.")
    for said in (*map(page_of, runs), *map(evidence_of, runs)):
        assert ("Contract ended." in said, "later runs until" in said) == (True, False)
    assert list(Evidence.objects.values_list("text")) == sealed


def test_the_last_day_is_shown_as_it_was_chosen(world, job, web_as, page_of, settings):
    settings.TIME_ZONE = "America/New_York"
    world.apply(tasks=[{"name": "t", "job": job.name, "cron": "0 2 * * *"}])
    run, day, client = world.request(job), timezone.localdate() + timedelta(days=15), web_as("officer")
    client.post(f"/admin/runs/run/{run.pk}/decide/", {"choice": "until", "until": day, "plan_digest": run.plan_id})
    world.perform(run)
    pages = [
        client.get(f"/admin/runs/{path}/").text for path in ("standingapproval", f"task/{job.tasks.get().pk}/change")
    ]
    event = AuditEvent.objects.get(action="standingapproval.granted")
    for said in (*pages, page_of(run), evidence_of(run), details_of(event)):
        assert re.search(f"until:? {date_format(day)}(?!,)", said)


@pytest.mark.parametrize("is_pipeline", [False, True])
def test_asking_ahead_again_copies_nothing(world, job, api_as, is_pipeline):
    world.apply(pipelines=[{"name": "all", "jobs": [job.name]}])
    work = Pipeline.objects.get() if is_pipeline else job
    ahead = world.approve(world.request(work, ahead_like=job.source.name), days=3)
    again = Run.objects.get(pk=api_as("engineer").post(f"/api/v1/runs/{ahead.pk}/again/").json()["id"])
    assert (again.state, again.notes.ahead_like) == (State.PENDING_APPROVAL, job.source.name)


@pytest.mark.parametrize("path", ["{}/", "mine/"])
def test_run_again_sent_twice_is_one_request(world, job, web_as, api_as, path):
    done, client = world.succeed(job), web_as("engineer")
    page = client.get("/admin/runs/run/" + path.format(done.pk)).text
    form = {"idempotency_key": re.search(r'name="idempotency_key" value="(.+?)"', page)[1]}
    for _ in range(2):
        client.post(f"/admin/runs/run/{done.pk}/again/", form)
        api_as("engineer").post(f"/api/v1/runs/{done.pk}/again/", headers={"Idempotency-Key": "mine"})
    assert Run.objects.count() == 3


def test_events_are_found_by_their_run_and_by_their_job(world, job, api_as, page_of):
    runs = [world.succeed(job), world.succeed(job), world.succeed(world.simple_job())]
    api_as("auditor").get(f"/api/v1/runs/{runs[0].pk}/evidence/")

    def found(subject):
        events = api_as("auditor").get("/api/v1/audit/events/", {"subject": subject}).json()["results"]
        return [(event["subject"], event["action"]) for event in events if event["subject"].startswith("run:")]

    own = [found(f"run:{run.pk}") for run in runs]
    assert [len(events) for events in own] == [5, 4, 4]
    assert sorted(found(job.name)) == sorted(found(f"run:{job.name}")) == sorted(own[0] + own[1])
    assert f'?subject=run:{runs[0].pk}"' in page_of(runs[0], "auditor")


def test_a_stream_whose_events_an_earlier_release_named_by_its_job_has_evidence_and_a_link(world, job, page_of):
    run = as_stream(world, job)
    AuditEvent.objects.filter(subject=f"run:{run.pk}").update(subject=f"run:{job.name}")
    assert f"?subject=run:{job.name}&" in page_of(run, "auditor")
    assert pack_of(run)["audit_event"]["sequence"] == AuditEvent.objects.get(action="run.approved").sequence


def test_someone_with_both_roles_can_cancel_their_own_request(world, job, page_of):
    both = world.user("both", "engineer", "officer")
    assert "Cancel this run" in page_of(world.request(job, both), both)


def test_ending_a_stream_asks_first(world, job, web_as):
    run, client = as_stream(world, job), web_as("engineer")
    assert "cannot be resumed" in client.post(f"/admin/runs/run/{run.pk}/cancel/").text
    assert Run.objects.get().cancelled_by is None
    client.post(f"/admin/runs/run/{run.pk}/cancel/", {"confirmed": ""})
    assert Run.objects.get().cancelled_by == world.engineer


def test_a_copy_that_a_stream_still_writes_to_is_not_recorded_as_destroyed(world, job):
    run = as_stream(world, job)
    register_copy(run)
    with pytest.raises(Conflict, match="End the stream first"):
        record_destruction(actor=world.officer, copy=run.copy, comment="Dropped.")


def test_a_paused_stream_is_nowhere_running(world, job, web_as):
    run = as_stream(world, job, Pause.ASKED)
    for path in ("", "runs/run/", "runs/run/mine/", f"runs/run/{run.pk}/", f"runs/job/{job.pk}/change/"):
        page = web_as("engineer").get(f"/admin/{path}").text
        assert ("badge paused" in page, "badge running" in page) == (True, False)


def test_the_page_says_what_became_of_the_copy(world, job, page_of):
    replaced, run = world.succeed(job), world.succeed(job)
    assert f"Replaced by run {run.pk}" in page_of(replaced)
    Copy.objects.update(due_at=timezone.now())
    assert "is overdue" in page_of(run)
    record_destruction(actor=world.officer, copy=run.copy, comment="Folder deleted.")
    assert ("is overdue" in page_of(run), "Folder deleted." in page_of(run)) == (False, True)
