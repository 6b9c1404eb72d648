"""Approvals that end early, by an officer's word or with their masking key."""

import pytest
from django.utils import timezone

from governance.errors import Conflict
from rules.keys import services as keys
from rules.models import MaskingKey
from runs.lifecycle import run_requests
from runs.lifecycle.revocation import revoke_approval
from runs.models import Delivery, Pause, Pipeline, Run, StandingApproval, State, Stream
from runs.planning.context import PlanningContext
from runs.workers import sweeper
from runs.workers.streams import watch


@pytest.fixture
def job(world):
    return world.simple_job(load="replace")


def rotate(world):
    keys.rotate_key(actor=world.user("admin"), key=keys.key_in_use("default"))


def test_revoking_stops_all_of_the_plan_and_says_so_beforehand(world, job, api_as, web_as):
    once, first, second = (world.request(job) for _ in range(3))
    runs = [world.approve(once), world.approve(first, days=3), world.approve(second, days=9), world.request(job)]
    other = world.approve(world.request(world.simple_job()), days=3)
    path = f"/api/v1/standing-approvals/{first.granted.pk}/revoke/"
    assert api_as("officer").get(path).json() == {
        "approvals": [second.granted.pk, first.granted.pk],
        "stopped": [run.pk for run in reversed(runs)],
        "publishing": [],
        "remaining": [],
    }
    page = web_as("officer").get(f"/admin/runs/standingapproval/{first.granted.pk}/revoke/").text
    assert [f"{run}: " in page for run in (*runs, other)] == [True] * 4 + [False]

    api_as("officer").post(path, {"comment": "Contract ended."}, "application/json")

    assert {world.perform(run).state for run in runs} == {State.CANCELLED}
    assert world.request(job).state == State.PENDING_APPROVAL
    assert world.perform(other).state == State.SUCCEEDED


def test_the_requester_hears_who_revoked_and_why(world, job, settings, web_as):
    settings.MASKGOV_EMAIL_URL = "smtp://127.0.0.1:1"
    world.engineer.email = "engineer@example.org"
    world.engineer.save()
    run = world.approve(world.request(job), days=3)
    revoke_approval(actor=world.officer, standing=run.granted, comment="Contract ended.")
    told = Delivery.objects.filter(user=world.engineer).first().message["lines"]
    assert told == ["officer cancelled it.", "The approval of its plan was revoked: “Contract ended.”"]
    for path in (f"{run.pk}/", "mine/"):
        assert told[1] in web_as("engineer").get(f"/admin/runs/run/{path}").text


def test_a_run_that_is_publishing_is_not_said_to_be_stopped(world, job):
    run = world.approve(world.request(job), days=3)
    Run.objects.update(state=State.RUNNING, receipt={})
    done = revoke_approval(actor=world.officer, standing=run.granted, comment="")
    assert (done.stopped, done.publishing) == ([], [run])


def test_a_rotation_ends_requests_and_standing_approvals_at_once(world, job, web_as):
    world.apply(
        pipelines=[{"name": "all", "jobs": [job.name]}], tasks=[{"name": "t", "job": job.name, "cron": "0 2 * * *"}]
    )
    runs = [world.approve(world.request(work), days=3) for work in (job, Pipeline.objects.get())]
    runs.append(world.request(world.simple_job()))
    rotate(world)
    assert {Run.objects.get(pk=run.pk).state for run in runs} == {State.CANCELLED}
    assert not StandingApproval.objects.revocable().exists()
    assert "will wait for an officer" in web_as("engineer").get(f"/admin/runs/task/{job.tasks.get().pk}/change/").text
    assert world.request(job).refused is None


def test_a_rotation_pauses_a_stream_and_does_not_end_it_with_its_approval(world, job):
    run = world.approve(world.request(job), days=3)
    Run.objects.update(state=State.RUNNING, is_following=True, stream=Stream.objects.create())
    rotate(world)
    assert Stream.objects.get().pause == Pause.PLAN
    watch.watch(*watch.watched())
    run.refresh_from_db()
    assert (run.status, run.is_called_off) == ("paused", False)


def test_a_plan_that_was_being_made_during_a_rotation_is_not_requested(world, job):
    proposal = run_requests.preview_plan(actor=world.engineer, job=job)
    rotate(world)
    with pytest.raises(Conflict, match="rotated"):
        run_requests.open_request(world.engineer, proposal, run_requests.RunSpec(), PlanningContext())
    assert not Run.objects.exists()


def test_what_an_earlier_releases_rotation_left_is_ended_too(world, job):
    waiting = world.request(world.simple_job())
    world.perform(world.approve(world.request(job), days=3))
    MaskingKey.objects.update(retired_at=timezone.now())
    with pytest.raises(Conflict, match="rotated"):
        world.approve(waiting)
    sweeper.sweep()
    assert (Run.objects.get(pk=waiting.pk).state, StandingApproval.objects.in_force().count()) == (State.CANCELLED, 0)
