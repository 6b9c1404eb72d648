from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from governance.errors import Conflict, Forbidden, Refusal
from governance.services import save_user
from runs.lifecycle import approvals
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
        approvals.approve_run(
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
        approvals.reject_run(actor=world.officer, run=run, comment=" ")
    approvals.reject_run(actor=world.officer, run=run, comment="No.")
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


def test_a_pipeline_can_name_the_people_who_wrote_its_policy(world):
    job, by_mail = world.simple_job(), save_user(actor=None, username="ida", roles=["officer"], email="Ida@shop.test")
    edit = {"name": job.name, "tables": {"people.csv": {"id": "key", "email": "scramble"}}}
    assert world.apply(authors=["officer", "ida@shop.test", "later"], rulesets=[edit])["unknown_authors"] == ["later"]
    run = world.request(job)
    for author in (world.officer, by_mail, world.user("later", "officer")):
        with pytest.raises(Forbidden, match="edited"):
            world.approve(run, author)
    assert world.approve(run, world.user("other", "officer")).state == State.APPROVED


def test_a_source_can_require_two_officers(world):
    job, second = world.simple_job(), world.user("second", "officer")
    world.demand(job, officers=2)
    run = world.approve(world.request(job))
    with pytest.raises(Conflict, match="second officer"):
        world.approve(run)
    assert world.perform(run).state == State.PENDING_APPROVAL
    assert world.perform(world.approve(run, second)).state == State.SUCCEEDED


def test_a_request_made_just_before_a_second_officer_is_required_needs_one_too(world):
    job = world.simple_job()
    run = world.request(job)
    world.demand(job, officers=2)
    assert world.approve(run).state == State.PENDING_APPROVAL


def test_an_engineer_cannot_drop_the_second_officer_alone(world):
    job, second = world.simple_job(load="replace"), world.user("second", "officer")
    world.demand(job, officers=2)
    alias = world.job(job.source.url + "?encoding=utf-8", world.folder(), job.ruleset.tables)
    world.approve(world.approve(world.request(job)), second)
    assert world.request(alias).officers_needed == 2
    world.demand(job, officers=1)
    run = world.approve(world.request(job))
    assert run.state == State.PENDING_APPROVAL
    world.approve(run, second)
    assert world.approve(world.request(job)).state == State.APPROVED
