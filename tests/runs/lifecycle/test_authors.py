"""An edit counts for each job until that job is approved."""

import pytest

from governance.errors import Forbidden
from runs.evidence.pack import pack_of
from runs.models import Job, Pipeline, State


@pytest.fixture
def both(world):
    return world.user("both", "engineer", "officer")


@pytest.fixture
def jobs(world, both):
    """Two jobs whose shared ruleset has just been weakened."""
    first = world.simple_job(load="replace")
    world.apply(
        connections=[{"name": "elsewhere", "role": "target", "url": world.folder().url}],
        jobs=[first.as_policy() | {"name": "second", "target": "elsewhere"}],
    )
    world.apply(both, rulesets=[{"name": first.name, "tables": {"people.csv": {"id": "keep", "email": "email"}}}])
    return first, Job.objects.get(name="second")


def test_approving_one_job_does_not_vouch_for_another(world, both, jobs):
    world.approve(world.request(jobs[0]))
    run = world.request(jobs[1])
    with pytest.raises(Forbidden, match="edited"):
        world.approve(run, both)
    assert "both" in pack_of(world.perform(world.approve(run)))["authors"]
    assert [world.request(job).notes.authors for job in jobs] == [(), ()]


def test_a_later_edit_counts_again(world, both, jobs):
    world.approve(world.request(jobs[0]))
    world.apply(both, rulesets=[{"name": jobs[0].name, "tables": {"people.csv": {"id": "key", "email": "email"}}}])
    assert world.request(jobs[0]).notes.authors == ("both",)


def test_a_pipeline_counts_the_authors_of_each_job_and_its_approval_vouches_for_each(world, both, jobs):
    world.apply(pipelines=[{"name": "all", "jobs": [job.name for job in jobs]}])
    world.approve(world.request(jobs[0]))
    run = world.request(Pipeline.objects.get())
    with pytest.raises(Forbidden, match="edited"):
        world.approve(run, both)
    world.approve(run)
    for work in (jobs[1], Pipeline.objects.get()):
        assert world.approve(world.request(work), both).state == State.APPROVED
