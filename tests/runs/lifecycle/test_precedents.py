"""What earlier and later decisions mean for a request."""

import pytest

from governance.errors import Conflict
from runs.lifecycle.approvals import reject_run
from runs.lifecycle.revocation import revoke_approval
from runs.models import Pipeline, Run, State, Stream


@pytest.fixture
def job(world):
    return world.simple_job(load="replace")


@pytest.fixture(params=["job", "pipeline"])
def work(request, world, job):
    world.apply(pipelines=[{"name": "all", "jobs": [job.name]}])
    return job if request.param == "job" else Pipeline.objects.get()


@pytest.fixture
def seen(web_as):
    """The officer's home page, and the run's."""
    client = web_as("officer")
    return lambda run: (client.get("/admin/").text, client.get(f"/admin/runs/run/{run.pk}/").text)


def mask_email(world, job, technique):
    world.apply(rulesets=[{"name": job.name, "tables": {"people.csv": {"id": "key", "email": technique}}}])


def reject(world, run):
    reject_run(actor=world.officer, run=run, comment="Not for a supplier.")


def test_a_request_after_a_rejection_shows_the_comment_and_what_changed_since(world, job, work, seen):
    reject(world, world.request(work))
    mask_email(world, job, "nullify")
    home, page = seen(world.request(work))
    assert ("After a rejection" in home, "First request" in home, "all of it is new" in page) == (True, False, False)
    assert page.count("Not for a supplier.") == 1
    assert '<th scope="row">people.csv.email' in page


@pytest.mark.parametrize(("how", "badge"), [("rejected", "Rejected before"), ("revoked", "Approval revoked")])
def test_a_refused_plan_that_is_asked_for_again_is_not_unchanged(world, work, seen, how, badge):
    first = world.approve(world.request(work), days=3 if how == "revoked" else None)
    if how == "revoked":
        revoke_approval(actor=world.officer, standing=first.granted, comment="Not for a supplier.")
    else:
        reject(world, world.request(work))
    run = world.request(work)
    home, page = seen(run)
    assert (badge in home, "Unchanged" in home, "notice success" in page) == (True, False, False)
    assert "which had this very plan" in page
    assert "Not for a supplier." in page
    world.approve(run)
    assert "Unchanged" in seen(world.request(work))[0]


def test_a_request_that_already_waits_learns_of_a_rejection(world, job, seen):
    first, twin = world.request(job), world.request(job)
    reject(world, first)
    assert "Not for a supplier." in seen(twin)[1]


def test_a_rejected_job_is_known_again_inside_a_pipeline(world, job, seen):
    reject(world, world.request(job))
    world.apply(pipelines=[{"name": "all", "jobs": [job.name]}])
    home, page = seen(world.request(Pipeline.objects.get()))
    assert ("After a rejection" in home, "Not for a supplier." in page) == (True, True)


def test_approving_another_plan_does_not_hide_that_this_one_was_rejected(world, job, seen):
    reject(world, world.request(job))
    mask_email(world, job, "nullify")
    world.approve(world.request(job))
    mask_email(world, job, "email")
    assert "Rejected before" in seen(world.request(job))[0]


def test_a_newer_approval_supersedes_a_waiting_request(world, job, work, seen):
    older = world.request(work)
    mask_email(world, job, "nullify")
    newer = world.approve(world.request(job))
    with pytest.raises(Conflict):
        world.approve(older)
    assert older.state == State.CANCELLED
    assert f"{newer} has superseded this request" in seen(older)[1]


def test_a_superseded_request_that_an_earlier_release_left_waiting_cannot_be_approved(world, job, seen):
    older = world.request(job)
    mask_email(world, job, "nullify")
    world.approve(world.request(job))
    Run.objects.filter(pk=older.pk).update(state=State.PENDING_APPROVAL)
    assert "Approve once" not in seen(older)[1]
    with pytest.raises(Conflict, match="superseded"):
        world.approve(older)


def test_an_approved_run_that_was_overtaken_does_not_undo_the_newer_copy(world, job):
    older = world.approve(world.request(job))
    mask_email(world, job, "nullify")
    world.succeed(job)
    assert "superseded" in world.perform(older).problems[0]


def test_a_stream_is_not_taken_over_by_an_older_plan(world, job):
    older, newer = (world.approve(world.request(job)) for _ in range(2))
    stream = Stream.objects.create()
    Run.objects.filter(pk=older.pk).update(plan_notes=older.plan_notes | {"continues": stream.pk})
    Run.objects.filter(pk=newer.pk).update(state=State.RUNNING, is_following=True, stream=stream)
    assert (world.perform(older).state, Run.objects.following().get()) == (State.CANCELLED, newer)


def test_a_newer_request_is_compared_with_the_approval_that_came_after_it(world, job):
    older = world.request(job)
    mask_email(world, job, "nullify")
    newer = world.request(job)
    world.approve(older)
    newer.refresh_from_db()
    assert (newer.state, newer.baseline) == (State.PENDING_APPROVAL, older)


def test_requests_for_other_copies_go_on_waiting(world, job):
    world.apply(connections=[{"name": "elsewhere", "role": "target", "url": world.folder().url}])
    here = job.target.name
    job = world.change(job, target="$to")
    others = [
        world.request(job, parameters={"to": "elsewhere"}),
        world.request(job, parameters={"to": here}, ahead_like=job.source.name),
    ]
    mask_email(world, job, "nullify")
    world.approve(world.request(job, parameters={"to": here}))
    assert [Run.objects.get(pk=run.pk).state for run in others] == [State.PENDING_APPROVAL] * 2
