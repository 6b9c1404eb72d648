import pytest
from django.utils import timezone

from governance import queues
from governance.models import AuditEvent
from runs import tasks
from runs.lifecycle.copies import withdraw_copies
from runs.models import Copy, Job
from tests.support.sqlite import SqliteFile


@pytest.fixture
def dumped(world, postgres):
    source, folder = (
        postgres.database("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1001)"),
        world.folder(),
    )
    job = world.job(source, f"{folder.url}?format=sql", {"public.t": {"id": "key"}}, load="replace", retention_days=1)
    return world.succeed(job), folder


@pytest.fixture
def next_round(monkeypatch):
    """Each message goes straight to its task."""
    monkeypatch.setattr(queues, "send", lambda task, number, *_: getattr(tasks, task.rpartition(".")[2])(number))

    def deleting():
        Copy.objects.exclude(try_at=None).update(try_at=timezone.now())
        tasks.delete_due_dumps()

    return deleting


def test_only_a_dump_that_is_due_is_deleted(dumped, next_round, world):
    run, folder = dumped
    world.apply(jobs=[run.job.as_policy() | {"name": "other"}])
    other = world.succeed(Job.objects.get(name="other"))
    file = SqliteFile(world)
    database = world.mask(SqliteFile(world, "CREATE TABLE t (n)"), file, {"t": {"n": "keep"}})
    next_round()
    assert (folder.path / run.dump.file).exists()
    for due in (run, database):
        withdraw_copies(actor=world.officer, run=due, comment="A rule was wrong.")
    next_round()
    assert [path.name for path in folder.path.glob("[!.]*")] == [other.dump.file]
    assert [one.copy.status for one in (run, other, database)] == ["destroyed", "kept", "overdue"]
    assert file.path.exists()
    event = AuditEvent.objects.get(action="copy.destroyed")
    assert (event.subject, event.actor, event.door) == (f"copy:{run.pk}", "", "worker")


def test_a_dump_that_has_changed_stays_and_the_register_says_so(dumped, next_round, web_as):
    run, folder = dumped
    folder.write(run.dump.file, "Somebody's own work.")
    Copy.objects.update(due_at=timezone.now())
    next_round()
    assert folder.read(run.dump.file) == b"Somebody's own work."
    assert (run.copy.status, run.copy.try_at) == ("overdue", None)
    assert "maskgov deleted nothing" in web_as("auditor").get("/admin/runs/copy/").text


def test_a_place_that_is_down_is_tried_again(dumped, next_round):
    run, folder = dumped
    away = folder.path.rename(folder.path.with_name("away"))
    Copy.objects.update(due_at=timezone.now())
    next_round()
    next_round()
    assert "will try again" in run.copy.deletion_problem
    assert AuditEvent.objects.filter(action="copy.not_deleted").count() == 1
    away.rename(folder.path)
    next_round()
    assert run.copy.status == "destroyed"
