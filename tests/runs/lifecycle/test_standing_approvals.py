from datetime import timedelta

import pytest
from django.utils import timezone

from governance.errors import Conflict, Refusal
from governance.models import AuditEvent
from runs.lifecycle.revocation import revoke_approval
from runs.models import StandingApproval, State


@pytest.fixture
def job(world):
    job = world.simple_job(load="replace")
    world.perform(world.approve(world.request(job), days=7))
    return job


def test_it_covers_later_runs_of_the_same_plan(world, job):
    run = world.request(job)
    assert AuditEvent.objects.first().details["officers"] == ["officer"]
    assert world.perform(run).state == State.SUCCEEDED


@pytest.mark.parametrize("change", [{"purpose": "Another"}, {"recipient": "A supplier"}, {"retention_days": 900}])
def test_any_change_asks_again(world, job, change):
    world.apply(jobs=[job.as_policy() | change])
    assert world.request(job).state == State.PENDING_APPROVAL


def test_it_does_not_cover_its_own_officers_request(world, job):
    world.officer.roles.append("engineer")
    assert world.request(job, world.officer).state == State.PENDING_APPROVAL


def test_it_ends_even_for_a_run_that_is_already_queued(world, job):
    queued = world.request(job)
    StandingApproval.objects.update(until=timezone.now() - timedelta(seconds=1))
    assert "ended before the run could start" in world.perform(queued).problems[0]
    assert world.request(job).state == State.PENDING_APPROVAL


def test_revoking_stops_queued_runs_and_later_ones(world, job):
    queued, standing = world.request(job), StandingApproval.objects.get()
    revoke_approval(actor=world.officer, standing=standing, comment="Contract ended.")
    assert (world.perform(queued).state, world.request(job).state) == (State.CANCELLED, State.PENDING_APPROVAL)
    with pytest.raises(Conflict):
        revoke_approval(actor=world.officer, standing=standing, comment="")


@pytest.mark.parametrize("days", [-1, 400])
def test_it_must_end_within_a_year(world, days):
    with pytest.raises(Refusal, match="within a year"):
        world.approve(world.request(world.simple_job()), days=days)


@pytest.mark.parametrize(("second_days", "standing_days"), [(3, [3]), (None, [])])
def test_of_two_officers_the_more_careful_one_counts(world, second_days, standing_days):
    job = world.simple_job()
    world.demand(job, officers=2)
    world.approve(world.approve(world.request(job), days=30), world.user("second", "officer"), days=second_days)
    assert [(found.until - timezone.now()).days + 1 for found in StandingApproval.objects.all()] == standing_days
