import threading

import pytest
from django.db import connection as own_database

from connections import remote_calls
from connections.catalogue import Selection, selection
from connections.models import RemoteCall
from connections.opening import answer_here, probe, read_catalogue
from connections.stores.files.folder_store import FolderStore
from governance import queues
from governance.audit.chain import audited
from governance.errors import Refusal
from governance.models import Pulse
from governance.web.pages import url_of
from runs.lifecycle.dispatch import enqueue
from runs.lifecycle.run_requests import cancel_run
from runs.models import Firing, Pipeline, Run, Task
from runs.recipients.downloads import download_file
from runs.scheduling import firing
from tests.support.forms import Tab
from tests.support.streams import Live
from tests.support.trails import address, event
from tests.support.world import kept


def move(world, connection, queue):
    world.apply(connections=[connection.as_policy() | {"queue": queue}])
    connection.refresh_from_db()


@pytest.fixture
def worker(world, settings, monkeypatch):
    """Answers each remote call at once, in another thread, as a process that serves the queue."""

    def perform(call_id):
        settings.MASKGOV_QUEUES = ["dmz"]
        remote_calls.perform(call_id, answer_here)
        settings.MASKGOV_QUEUES = [""]
        own_database.close()

    def send_task(task, args, **_):
        if task == "connections.tasks.run_errand":
            (thread := threading.Thread(target=perform, args=args)).start()
            thread.join()

    monkeypatch.setattr(queues.current_app, "send_task", send_task)
    queues.beat(queues.worker_of("dmz"))


@pytest.mark.parametrize(
    "selected", [selection([]), selection(["b*"]), Selection.only(["a.csv"]), Selection.all_but(["a.csv"])]
)
def test_a_remote_catalogue_is_the_one_that_the_store_gives(world, worker, selected):
    files = {"a.csv": "id\n1\n", "b.csv": "name,born\nIda,1990-01-02\n", "broken.parquet": "no"}
    source = world.job(world.folder(files), world.folder(), {}).source
    near = read_catalogue(source, selected)
    move(world, source, "dmz")
    assert read_catalogue(source, selected) == near
    assert not RemoteCall.objects.exists()


def test_the_pages_validate_and_request_a_job_on_a_queue(world, worker, web_as):
    job, client = world.simple_job(), web_as("engineer")
    move(world, job.source, "dmz")
    assert "Tables found: 1" in Tab(client, url_of(job.source), "fingerprint").send(**{"try": ""}).text
    assert "people.csv" in client.post(f"/admin/runs/job/{job.pk}/request/", {"action": "validate"}).text
    client.post(f"/admin/runs/job/{job.pk}/request/", {"action": "request"})
    run = Run.objects.get()
    Pulse.objects.all().delete()
    world.approve(run)
    assert "No worker of the queue dmz is running" in client.get(url_of(run)).text


def planned_near_and_far(world, settings, job):
    """Return the job's runs as a worker of the queue would request them, and as a web server does."""
    settings.MASKGOV_QUEUES = ["dmz"]
    near = world.request(job)
    cancel_run(actor=world.engineer, run=near, comment="")
    settings.MASKGOV_QUEUES = [""]
    return near, world.request(job)


def test_a_table_is_added_to_a_stream_on_a_queue(world, worker, settings, postgres):
    source = postgres.database("CREATE TABLE tag (id int PRIMARY KEY); CREATE PUBLICATION maskgov FOR ALL TABLES")
    source.run("CREATE TABLE pet (id int PRIMARY KEY); CREATE TABLE own (id int PRIMARY KEY)")
    target = postgres.database("CREATE TABLE own (id int)")
    rules = {f"public.{name}": kept("id") for name in ("tag", "pet", "own")}
    job = world.job(source, target, rules, follow={}, tables=["public.tag"])
    move(world, job.target, "dmz")
    run = world.approve(world.request(job))
    settings.MASKGOV_QUEUES = ["dmz"]
    assert world.perform(run).is_following
    settings.MASKGOV_QUEUES = [""]

    assert "already has public.own" in world.refused(world.change(job, tables=["public.tag", "public.own"]))
    assert world.request(world.change(job, tables=["public.tag", "public.pet"])).notes.continues == run.stream_id


def test_another_tools_trail_on_a_queue_keeps_its_match_on_and_its_doubts(world, worker, settings, postgres):
    trail = world.folder({"1.json": event("r", None, {"ID": 1, "PAID": "BNI="})})
    rules = {"HR.PARTY": kept("ID", "PAID")}
    job = world.job(address(trail), postgres.database(), rules, follow={}, match_on="ID")
    move(world, job.source, "dmz")
    near, far = planned_near_and_far(world, settings, job)
    assert far.plan.content.follow.keys == {"HR.PARTY": ("ID",)}
    assert far.plan_id == near.plan_id

    numbers = postgres.database("CREATE SCHEMA hr; CREATE TABLE hr.party (id int PRIMARY KEY, paid numeric)")
    job = world.job(address(trail), numbers, rules, follow={}, load="truncate")
    move(world, job.source, "dmz")
    assert "may be Base64" in world.refused(job)


def test_a_signed_trail_on_a_queue_is_planned_as_it_is_nearby(world, worker, settings, postgres):
    source = postgres.database("CREATE TABLE tag (id int PRIMARY KEY); CREATE PUBLICATION maskgov FOR ALL TABLES")
    written = world.folder()
    Live(world, source, address(written), {"public.tag": kept("id")}, fresh=None, content=None).cancel()
    shipped = world.folder({name: content for name, content in written.contents().items() if content})
    job = world.job(address(shipped), postgres.database(), {}, follow={})
    move(world, job.source, "dmz")
    near, far = planned_near_and_far(world, settings, job)
    assert far.plan_id == near.plan_id


def test_a_copy_on_a_queue_is_not_downloaded(world, settings):
    job = world.simple_job()
    move(world, job.target, "dmz")
    settings.MASKGOV_QUEUES = ["dmz"]
    run = world.succeed(job)
    settings.MASKGOV_QUEUES = [""]
    with pytest.raises(Refusal, match=f"Only workers of the queue dmz can reach {job.target}"):
        download_file(actor=world.engineer, run=run, name="people.csv")


def test_an_unexpected_error_comes_back_without_its_text(world, worker, monkeypatch):
    source = world.simple_job().source
    monkeypatch.setattr(FolderStore, "probe", lambda *_, **__: int("Ida Quill"))
    move(world, source, "dmz")
    with pytest.raises(Refusal, match=r"^A worker of the queue dmz failed unexpectedly \(ValueError\). See its log.$"):
        probe(source, as_target=False)


def test_no_worker_is_a_passing_refusal_and_is_never_awaited_under_the_lock(world, monkeypatch):
    monkeypatch.setattr(remote_calls, "WORKER_SECONDS", 0)
    move(world, source := world.simple_job().source, "dmz")
    with pytest.raises(Refusal, match="--queue dmz") as refused:
        probe(source, as_target=False)
    assert (refused.value.is_transient, RemoteCall.objects.count()) == (True, 0)
    with audited(), pytest.raises(RuntimeError, match="audit lock"):
        probe(source, as_target=False)


def test_a_job_on_two_queues_is_refused(world):
    job = world.simple_job()
    move(world, job.source, "east")
    move(world, job.target, "west")
    assert f"different queues: {job.source} on east, {job.target} on west" in world.refused(job)


def test_a_queue_stays_until_it_is_taken_away(world, web_as):
    source = world.simple_job().source
    with pytest.raises(Refusal, match="A queue's name has"):
        move(world, source, "a/b")
    page, client = f"/admin/connections/connection/{source.pk}/change/", web_as("engineer")
    typed = {"address": source.url, "officers": 1, "most_readers": 4}
    assert "A queue&#x27;s name has" in client.post(page, typed | {"queue": "a b"}).text
    client.post(page, typed | {"queue": "DMZ"})
    world.apply(connections=[{"name": source.name, "role": "source", "url": source.url}])
    assert world.connection(source.name).as_policy()["queue"] == "dmz"
    move(world, source, "default")
    assert "queue" not in source.as_policy()


def test_a_bucket_on_a_queue_is_held_to_its_workers_roots(world, worker):
    url = "s3://dummy@exports/in?endpoint=http://127.0.0.1:1"
    world.apply(connections=[{"name": "far", "role": "source", "url": url, "password": "dummy", "queue": "dmz"}])
    with pytest.raises(Refusal, match="MASKGOV_FILE_ROOTS"):
        probe(world.connection("far"), as_target=False)


def test_each_piece_of_work_is_sent_to_its_own_queue(world, settings, monkeypatch):
    near, far, sent = world.simple_job(), world.simple_job(), []
    move(world, far.target, "dmz")
    world.apply(
        pipelines=[{"name": "both", "jobs": [near.name, far.name]}],
        tasks=[{"name": "nightly", "pipeline": "both", "cron": "0 2 * * *"}],
    )
    settings.MASKGOV_QUEUES = ["dmz"]
    run = world.request(Pipeline.objects.get())
    due = Firing.objects.create(task=Task.objects.get(), due_at=run.requested_at, outcome="due")
    monkeypatch.setattr(queues.current_app, "send_task", lambda task, queue, **_: sent.append(queue))

    def queues_sent_to():
        sent.clear()
        for one in (run, *run.parts):
            enqueue(one.pk, "help_run")
        firing.enqueue(due.pk)
        return sent

    assert queues_sent_to() == ["celery", "celery", "celery"]
    queues.beat(queues.worker_of("dmz"))
    assert queues_sent_to() == ["celery", "celery", "maskgov.dmz", "maskgov.dmz"]


def test_an_approval_does_not_follow_a_connection_to_another_queue(world, settings):
    job, settings.MASKGOV_QUEUES = world.simple_job(), ["", "dmz"]
    run = world.approve(world.request(job), days=7)
    move(world, job.target, "dmz")
    assert "has changed since the plan was made" in world.perform(run).problems[0]
    assert world.request(job).state == "pending_approval"
