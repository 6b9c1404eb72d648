"""After each fault the target is whole, the run's state is true, the trail verifies, and no original is left about."""

import hashlib
import signal
import tempfile
import threading
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import OperationalError
from django.utils import timezone

from runs.models import Run, State
from runs.workers import sweeper, worker
from tests.support.doomed_worker import perform_with
from tests.support.servers import wait_for

CANARY = "Zq7canary"
PEOPLE = f"""
CREATE FUNCTION admitted() RETURNS bool LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(7); SELECT true';
CREATE TABLE person (id int PRIMARY KEY, email text UNIQUE CHECK (admitted()), word varchar(20), note text);
INSERT INTO person SELECT n, '{CANARY}' || n || '@northmail.org', '{CANARY}', 'fine' FROM generate_series(1, 500) n;
"""
RULES = {"public.person": {"id": "key", "email": "email", "word": "scramble", "note": "keep"}}
OLD = "CREATE TABLE person AS SELECT 'old' AS note"


@pytest.fixture(autouse=True)
def _afterwards(world, settings, caplog, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield
    call_command("verify_audit")
    left = [caplog.text.encode(), *(record.getMessage().encode() for record in caplog.get_records("call"))]
    for path in [*Path(settings.MASKGOV_HOME).rglob("*"), *temporary.rglob("*"), settings.MASKGOV_CHECKPOINTS]:
        with suppress(OSError):
            left.append(path.read_bytes())
    assert CANARY.lower().encode() not in b"".join(left).lower()


def swept(run):
    def is_settled():
        Run.objects.update(heartbeat_at=timezone.now() - timedelta(minutes=5))
        sweeper.sweep()
        run.refresh_from_db()
        return run.state != State.RUNNING

    wait_for(is_settled, 20)
    return run.state


@pytest.mark.parametrize(
    "moment",
    [
        "Preparing the target",
        "Masking",
        "Building keys and indexes",
        "Putting the copy in place",
        "Running after_load",
        "commit",
        "committed",
    ],
)
def test_a_worker_is_killed(world, postgres, moment):
    target = postgres.target(OLD)
    job = world.job(postgres.database(PEOPLE), target, RULES, load="replace", after_load="SELECT 1")
    before, run = target.dump(), world.approve(world.request(job))

    died = perform_with(moment, run)

    assert (died.returncode, CANARY in died.stderr) == (-signal.SIGKILL, False)
    wait_for(lambda: target.value("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()") == 1)
    if moment == "committed":
        assert (swept(run), target.value("SELECT count(email) FROM person")) == (State.SUCCEEDED, 500)
    else:
        assert (swept(run), target.dump()) == (State.FAILED, before)


@pytest.mark.parametrize(
    ("fault", "state"), [("commit", "failed"), ("committed", "succeeded"), ("full disk", "failed")]
)
def test_a_worker_that_writes_files_is_killed_or_runs_out_of_room(world, fault, state):
    source = world.folder({"a.csv": "word,note\n" + f"{CANARY},{'long ' * 2000}\n" * (1500 if "disk" in fault else 1)})
    target = world.folder({"a.csv": "old"})
    run = world.approve(
        world.request(world.job(source, target, {"a.csv": {"word": "scramble", "note": "keep"}}, load="replace"))
    )

    assert CANARY not in perform_with(fault, run).stderr

    assert (swept(run), target.contents() == {"a.csv": b"old"}) == (state, state == "failed")
    assert "disk" not in fault or "Writing a.csv failed" in run.problems[0]


@pytest.mark.parametrize("moment", ["Building keys and indexes", "commit", "committed"])
def test_a_worker_that_writes_a_dump_is_killed(world, postgres, moment):
    folder = world.folder()
    job = world.job(postgres.database(PEOPLE), f"{folder.url}?format=pg_dump", RULES)
    name = world.succeed(job).dump.file
    before, run = folder.contents(), world.approve(world.request(job))

    assert perform_with(moment, run).returncode == -signal.SIGKILL

    if moment == "committed":
        assert (swept(run), list(folder.contents())) == (State.SUCCEEDED, [name])
        assert run.dump.sha256 == hashlib.sha256(folder.read(name)).hexdigest()
    else:
        assert (swept(run), folder.contents(), run.dump) == (State.FAILED, before, None)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_lost_connection_is_tried_again(world, postgres, side):
    ends = {"source": postgres.database(PEOPLE), "target": postgres.target(OLD)}
    target = ends["target"]
    before, run = target.dump(), world.approve(world.request(world.job(*ends.values(), RULES, load="replace")))
    others = (
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{ends[side].name}' AND "
        "application_name ~ 'maskgov'"
    )

    with target.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        (working := threading.Thread(target=worker.perform, args=[run.pk])).start()
        wait_for(lambda: target.value("SELECT count(*) FROM pg_locks WHERE objid = 7 AND NOT granted"))
        postgres.main.run(others)
    working.join()

    run.refresh_from_db()
    assert (run.state, target.dump()) == (State.APPROVED, before), run.problems
    Run.objects.update(retry_at=None)
    assert world.perform(run).state == State.SUCCEEDED


FULL = "CREATE FUNCTION room(text) RETURNS bool LANGUAGE plpgsql AS $$BEGIN RAISE disk_full USING MESSAGE = $1; END$$;"
OWN = "CREATE TABLE person (id int, email text, word {}, note text)"
CASE = {"technique": "case", "when": [{"if": "word = 'x'", "then": "keep"}]}


@pytest.mark.parametrize(
    ("change", "own", "rules", "said"),
    [
        ("UPDATE person SET note = email", OWN.format("text"), {}, "note holds"),
        ("", FULL + OWN.format("text CHECK (room(word))"), {"word": "keep"}, "disk is full"),
        ("", OWN.format("text UNIQUE"), {"word": "keep"}, "unique violation"),
        ("", OWN.format("text CHECK (word = '')"), {"word": "keep"}, "check violation"),
        ("", OWN.format("int"), {"word": "keep"}, "no number"),
        ("", OWN.format("varchar(3)"), {"word": "keep"}, "more than 3 characters"),
        ("", OWN.format("inet"), {"word": "keep"}, "does not fit"),
        ("", OWN.format("text"), {"word": CASE}, "public.person.word"),
        ("", OWN.format("text"), {"word": {"technique": "expression", "sql": "word || ''"}}, "unchanged"),
    ],
)
def test_a_failure_that_is_about_a_value_does_not_quote_it(world, postgres, change, own, rules, said):
    target = postgres.target(own)
    before, rules = target.dump(), {"public.person": RULES["public.person"] | rules}

    assert said in world.failure(postgres.database(PEOPLE + change), target, rules, load="append")
    assert target.dump() == before


def test_an_ending_that_could_not_be_recorded_is_settled_from_the_target(world, postgres, monkeypatch):
    run = world.approve(world.request(world.job(postgres.database(PEOPLE), postgres.target(), RULES)))

    def own_disk_is_full(*args, **kwargs):
        raise OperationalError("database or disk is full")

    monkeypatch.setattr(worker, "conclude", own_disk_is_full)

    assert (world.perform(run).state, swept(run)) == (State.RUNNING, State.SUCCEEDED)
