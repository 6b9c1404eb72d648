import json

import pytest

from governance.errors import Forbidden
from governance.models import User
from governance.services import save_user
from runs.evidence.pack import pack_of
from runs.lifecycle.copies import withdraw_copies
from runs.models import Run
from runs.review.changes import between


def test_a_plan_refuses_whoever_could_not_pull(laptop, world):
    save_user(actor=None, username="eli", roles=["recipient"], is_active=False)
    said = world.refused(world.change(laptop.job, recipients=["Dana", "eli", "engineer"]))
    assert "Dana has no account" in said
    assert "eli is switched off" in said
    assert "engineer lacks the recipient role" in said
    assert "as one file" in world.refused(world.simple_job(recipients=["dana"]))
    assert "does not make afresh" in world.refused(world.change(laptop.job, load="append"))


def test_the_officer_and_the_evidence_show_who_may_pull(laptop, world, web_as):
    assert pack_of(laptop.run)["recipients"] == ["dana"]
    wider = world.request(world.change(laptop.job, recipients=["eli", "dana", "eli"]))
    [change] = between(laptop.run, wider)
    assert (wider.state, change.before, change.now, change.exposes_more) == (
        "pending_approval",
        "dana",
        "dana, eli",
        True,
    )
    assert "<dt>Users who may pull it</dt><dd>dana, eli" in web_as("officer").get(f"/admin/runs/run/{wider.pk}/").text
    assert "<div>dana, eli</div>" in web_as("officer").get(f"/admin/runs/job/{wider.job_id}/change/").text
    assert laptop.call("GET", "my-copies/JOB/", who="eli").status_code == 404
    world.approve(wider)
    assert "no copy for you yet" in laptop.call("GET", "my-copies/JOB/", who="eli").text
    assert "recipients" not in json.loads(world.request(world.change(laptop.job, recipients=[])).plan.text)


def test_an_officer_cannot_approve_a_plan_that_names_them(laptop, world):
    both = world.user("omar", "officer", "recipient")
    with pytest.raises(Forbidden, match="names you as a recipient"):
        world.approve(world.request(world.change(laptop.job, recipients=["omar"])), both)


def test_a_new_account_does_not_inherit_by_its_name(laptop, world, api_as):
    User.objects.filter(username="dana").update(username="dana-left")
    newcomer = api_as(world.user("dana", "recipient"))
    assert newcomer.get(f"/api/v1/my-copies/{laptop.job}/").status_code == 404
    again = world.request(laptop.job)
    assert (again.plan_id, again.state) == (laptop.run.plan_id, "pending_approval")


def test_a_fresh_run_starts_once_under_the_standing_approval(laptop, world):
    first, twin = (laptop.call("POST", "my-copies/JOB/runs/", {"idempotency_key": key}).json() for key in "ab")
    assert first == twin == {"id": first["id"], "state": "approved"}
    fresh = world.perform(Run.objects.get(pk=first["id"]))
    assert (fresh.plan_id, fresh.requested_by) == (laptop.run.plan_id, laptop.dana)
    done = {"id": fresh.pk, "state": "succeeded"}
    assert laptop.call("GET", f"my-copies/JOB/runs/{fresh.pk}/").json() == done
    assert laptop.call("POST", "my-copies/JOB/runs/", {"idempotency_key": "a"}).json() == done
    assert laptop.call("GET", "my-copies/JOB/").json()["run"] == fresh.pk


def test_a_fresh_run_keeps_the_parameters_of_the_latest_copy(laptop, world):
    job = world.change(laptop.job, target="$to")
    world.perform(world.approve(world.request(job, parameters={"to": laptop.job.target.name}), days=1))
    fresh = Run.objects.get(pk=laptop.call("POST", "my-copies/JOB/runs/", {}).json()["id"])
    assert (fresh.state, fresh.terms.parameters) == ("approved", {"to": laptop.job.target.name})


def test_a_fresh_run_never_waits_for_an_officer_nor_shows_the_set_up(laptop, world):
    def refusal():
        answer = laptop.call("POST", "my-copies/JOB/runs/", {})
        assert (answer.status_code, Run.objects.count()) == (409, 1)
        return answer.json()["detail"]

    world.change(laptop.job, retention_days=900)
    assert "has changed since its standing approval" in refusal()
    laptop.source.run("ALTER TABLE person ADD diagnosis TEXT")
    assert refusal() == f"{laptop.job} cannot be run now. Ask an engineer, who sees the cause by requesting a run."
    withdraw_copies(actor=world.officer, run=laptop.run, comment="A rule was wrong.")
    assert "No standing approval" in refusal()
