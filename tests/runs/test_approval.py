from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from governance.errors import Conflict, Forbidden, Refusal
from runs import services
from runs.models import FrozenPlan, Run, State


@pytest.fixture
def both(world):
    return world.user("both", "engineer", "officer")


def edit_rules(world, job, actor, table="people.csv", email="scramble"):
    world.apply(actor, rulesets=[{"name": job.name, "tables": {table: {"id": "key", "email": email}}}])


def test_the_requester_cannot_approve(world, both):
    with pytest.raises(Forbidden, match="requested"):
        world.approve(world.request(world.simple_job(), both), both)


@pytest.mark.parametrize("edited", ["rules", "job", "source", "target"])
def test_an_author_cannot_approve_until_someone_else_has(world, both, edited):
    job = world.simple_job(load="replace")
    if edited == "rules":
        edit_rules(world, job, both)
    elif edited == "job":
        world.apply(both, jobs=[job.as_policy() | {"purpose": "Mine"}])
    else:
        connection_ = getattr(job, edited)
        world.apply(both, connections=[connection_.as_policy() | {"url": connection_.url + "?encoding=utf-8"}])
    run = world.request(job)
    with pytest.raises(Forbidden, match="edited"):
        world.approve(run, both)
    world.approve(run)
    assert world.approve(world.request(job), both).state == State.APPROVED


def test_applying_a_policy_unchanged_makes_nobody_an_author(world, both):
    job = world.simple_job()
    edit_rules(world, job, both, email="email")
    assert world.approve(world.request(job), both).state == State.APPROVED


def test_approving_an_older_plan_does_not_vouch_for_a_later_edit(world, both):
    job = world.simple_job()
    older = world.request(job)
    edit_rules(world, job, both)
    world.approve(older)
    with pytest.raises(Forbidden):
        world.approve(world.request(job), both)


def test_approving_one_table_does_not_vouch_for_anothers_rules(world, both):
    source = world.folder(dict.fromkeys(["a.csv", "b.csv"], "id,email\n"))
    job = world.job(source, world.folder(), {"a.csv": "empty"}, tables=["a.csv"])
    edit_rules(world, job, both, table="b.csv")
    world.approve(world.request(job))
    world.apply(jobs=[job.as_policy() | {"tables": []}])
    with pytest.raises(Forbidden):
        world.approve(world.request(job), both)


def test_another_digest_is_not_approved(world):
    with pytest.raises(Conflict):
        services.approve_run(
            actor=world.officer, run=world.request(world.simple_job()), plan_digest="0" * 64, comment=""
        )


def test_of_officers_who_decide_at_once_one_wins(world):
    run = world.request(world.simple_job())

    def approve(officer):
        try:
            return bool(world.approve(Run.objects.get(pk=run.pk), officer))
        except Conflict:
            return False
        finally:
            connection.close()

    officers = [world.user(f"officer{n}", "officer") for n in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(approve, officers)) == run.decisions.count() == 1


def test_rejecting_needs_a_comment(world):
    run = world.request(world.simple_job())
    with pytest.raises(Refusal, match="comment"):
        services.reject_run(actor=world.officer, run=run, comment=" ")
    services.reject_run(actor=world.officer, run=run, comment="No.")
    assert world.perform(run).state == State.REJECTED


def test_nothing_runs_without_approval(world):
    run = world.request(world.simple_job())
    assert world.perform(run).state == State.PENDING_APPROVAL
    Run.objects.update(state=State.APPROVED)
    assert world.perform(run).problems == ["No approval of this plan is on record."]


def test_the_approved_rules_run_whatever_was_edited_since(world):
    source, target = world.folder({"people.csv": "id,email\n1,ida@northmail.org\n"}), world.folder()
    job = world.job(source, target, {"people.csv": {"id": "key", "email": "email"}})
    run = world.request(job)
    edit_rules(world, job, world.engineer, email="keep")
    assert world.perform(world.approve(run)).state == State.SUCCEEDED
    assert b"@example." in target.read("people.csv")


def test_a_target_that_was_pointed_elsewhere_fails_the_run(world):
    job, elsewhere = world.simple_job(), world.folder()
    run = world.approve(world.request(job))
    world.apply(connections=[job.target.as_policy() | {"url": elsewhere.url}])
    assert "has changed since the plan was made" in world.perform(run).problems[0]
    assert elsewhere.contents() == {}


def test_a_plan_that_was_tampered_with_does_not_run(world):
    run = world.approve(world.request(world.simple_job()))
    FrozenPlan.objects.update(text=run.plan.text.replace('"technique":"email"', '"technique":"keep"'))
    assert "does not match its digest" in world.perform(run).problems[0]


def test_the_officer_is_told_of_a_keys_first_source_and_of_what_changed(world):
    source = world.folder({"a.csv": "n\n1\n"})
    job = world.job(source, world.folder(), {"a.csv": {"n": "key", "m": "keep"}}, load="replace")
    assert "for the first time" in world.attempt(job).notes.warnings[0]
    source.write("a.csv", "n,m\n1,2\n")
    assert world.request(job).notes.warnings[0] == "Since this job was last approved: column a.csv.m is new."
