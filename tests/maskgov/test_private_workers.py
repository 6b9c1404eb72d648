"""Connections on a queue, in real processes. Only the private worker has the password and the folder."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.installation import Installation
from tests.support.servers import PASSWORD, redis_server, wait_for

ORIGINAL = "ida.quill@northmail.org"
SHOP = f"""CREATE TABLE person (id int PRIMARY KEY, email text); INSERT INTO person VALUES (1001, '{ORIGINAL}');
    CREATE TABLE unwanted (note text); CREATE PUBLICATION maskgov FOR TABLE person;
    CREATE FUNCTION admitted() RETURNS bool LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(7); SELECT true';
    ALTER TABLE person ADD CHECK (admitted())"""
RULES = {"public.person": {"id": "key", "email": "email"}}
IS_WAITING = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted"
NO_WORKER = "No worker of the queue dmz is running."


def add_private_worker(site, postgres):
    (site.folder / "inside").mkdir(exist_ok=True)
    return site.add_worker(
        "--queue=dmz",
        MASKGOV_SECRET_SHOP=PASSWORD,
        MASKGOV_TIES=f"env:MASKGOV_SECRET_SHOP=127.0.0.1:{postgres.port}",
        MASKGOV_FILE_ROOTS=str(site.folder / "inside"),
    )


def stored(site, statement, *values):
    with closing(sqlite3.connect(site.home / "maskgov.sqlite3", isolation_level=None, timeout=60)) as database:
        return database.execute(statement, values).fetchall()


def long_ago():
    return f"{datetime.now(UTC) - timedelta(minutes=1):%F %T}"


def has_worker(site):
    return stored(site, "SELECT 1 FROM governance_pulse WHERE name = 'worker:dmz'")


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    made = Installation(tmp_path_factory.mktemp("private"))
    try:
        add_private_worker(made.add_users("engineer", "officer").start(), postgres)
        wait_for(lambda: has_worker(made))
        yield made
    finally:
        made.kill()


def private(place):
    if isinstance(place, str):
        return {"url": place, "queue": "dmz"}
    return {"url": place.url.replace(f":{PASSWORD}", ""), "password": "env:MASKGOV_SECRET_SHOP", "queue": "DMZ "}


def add_job(site, name, source, target, rules=RULES, **job):
    ends = {"source": f"{name}-source", "target": f"{name}-target"}
    connections = [{"name": ends[role], "role": role} | end for role, end in (("source", source), ("target", target))]
    policy = {
        "connections": connections,
        "rulesets": [{"name": name, "tables": rules}],
        "jobs": [{"name": name, "ruleset": name, "tables": list(rules), **ends, **job}],
    }
    site.call("engineer", "POST", "policy/", policy)


def start(site, name):
    return site.approve(site.call("engineer", "POST", f"jobs/{name}/runs/"))


def test_a_private_database_is_tested_scanned_planned_and_copied_but_not_previewed(site, postgres):
    source, target = postgres.database(SHOP), postgres.target()
    add_job(site, "shop", private(source), private(target))
    assert site.call("engineer", "GET", "connections/shop-source/")["queue"] == "dmz"
    assert "Tables found: 2" in site.call("engineer", "POST", "connections/shop-source/test/")["detail"]
    run = site.ended(start(site, "shop"))
    assert (run["state"], [table["name"] for table in run["tables"]]) == ("succeeded", ["public.person"])
    assert "@example." in target.value("SELECT email FROM person")
    assert "Run 1 of shop: succeeded" not in site.log.read_text()
    with pytest.raises(AssertionError, match="The target already has"):
        start(site, "shop")
    with pytest.raises(AssertionError, match="Only workers of the queue dmz can reach shop-source"):
        site.call("officer", "POST", "preview/", {"run": run["id"], "table": "public.person"})

    site.call("engineer", "POST", "connections/shop-source/discover/")
    wait_for(lambda: "EMAIL" in str(site.call("engineer", "GET", "connections/shop-source/inventory/")))
    assert stored(site, "SELECT * FROM connections_errand") == []
    assert not [secret for secret in (ORIGINAL, PASSWORD) if secret.encode() in site.everything_stored()]

    site.call("engineer", "POST", "connections/", {"name": "open", "role": "source"} | private(source) | {"queue": ""})
    with pytest.raises(AssertionError, match="is not tied"):
        site.call("engineer", "POST", "connections/open/test/")


def test_a_private_worker_keeps_to_its_own_folders(site):
    inside = site.folder / "inside"
    (inside / "in").mkdir()
    (inside / "in/a.csv").write_text(f"email\n{ORIGINAL}\n")
    (inside / "in/b.csv").write_text("note\nunwanted\n")
    add_job(site, "files", private(f"{inside}/in"), private(f"{inside}/out"), {"a.csv": {"email": "email"}})
    site.ended(start(site, "files"))
    assert [(path.name, "@example." in path.read_text()) for path in inside.glob("out/*.csv")] == [("a.csv", True)]
    site.call("engineer", "POST", "connections/", {"name": "outside", "role": "source"} | private(str(site.files)))
    with pytest.raises(AssertionError, match=f"must be inside {inside}"):
        site.call("engineer", "POST", "connections/outside/test/")


def test_a_private_stream_is_followed_watched_and_released(site, postgres):
    source, target = postgres.database(SHOP), postgres.database()
    add_job(site, "stream", private(source), private(target), follow={})
    run = start(site, "stream")
    wait_for(lambda: stored(site, "SELECT 1 FROM runs_stream WHERE filled_id IS NOT NULL"))
    source.run("INSERT INTO person VALUES (1002, 'bo.reed@northmail.org')")
    wait_for(lambda: target.value("SELECT count(*) FROM person WHERE email LIKE '%@example.%'") == 2)
    wait_for(lambda: stored(site, "SELECT 1 FROM runs_stream WHERE samples != '[]'"))
    metrics = site.call("engineer", "GET", "metrics/").decode()
    assert 'maskgov_stream_retained_bytes{name="stream"}' in metrics
    site.call("engineer", "POST", f"runs/{run['id']}/cancel/", {"comment": ""})
    wait_for(lambda: not source.value("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"))


def test_a_schedule_is_planned_where_its_dictionary_can_be_read(site, postgres):
    source = postgres.database(f"{SHOP}; INSERT INTO unwanted VALUES ('ash@example.org'), ('elm@example.org')")
    rules = {"public.person": {"id": "key", "email": {"technique": "substitute", "dictionary": "trees"}}}
    words = {"name": "words", "role": "source"} | private(source)
    trees = {"name": "trees", "connection": "words", "table": "public.unwanted"}
    site.call("engineer", "POST", "policy/", {"connections": [words], "dictionaries": [trees]})
    add_job(site, "nightly", private(source), private(postgres.target()), rules)
    with pytest.raises(AssertionError, match="Dictionary trees: Only workers of the queue dmz can reach words"):
        start(site, "nightly")
    site.call("engineer", "POST", "tasks/", {"name": "nightly", "job": "nightly", "cron": "0 2 1 1 *"})
    stored(site, "UPDATE runs_task SET due_at = ?", long_ago())
    outcome = wait_for(lambda: stored(site, "SELECT outcome, problems FROM runs_firing WHERE outcome != 'due'"))
    assert outcome == [("waiting", "[]")]


def test_without_its_worker_a_run_says_so_and_the_next_worker_clears_up(site, postgres):
    source, target, later = postgres.database(SHOP), postgres.target(), postgres.target()
    add_job(site, "lost", private(source), private(target))
    add_job(site, "later", private(source), {"url": later.url})
    waiting = site.call("engineer", "POST", "jobs/later/runs/")
    with target.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        lost = start(site, "lost")
        wait_for(lambda: target.value(IS_WAITING))
        site.workers[-1].kill()
    stored(site, "DELETE FROM governance_pulse WHERE name = 'worker:dmz'")
    stored(site, "UPDATE runs_run SET heartbeat_at = ? WHERE id = ?", long_ago(), lost["id"])
    assert site.look_at(site.approve(waiting))["stage"] == NO_WORKER
    with pytest.raises(AssertionError, match=f"{NO_WORKER} Start one"):
        site.call("engineer", "POST", "connections/lost-source/test/")
    wait_for(lambda: NO_WORKER in site.look_at(lost)["stage"])
    assert not list((site.home / "queue").glob("*.dmz.msg"))

    add_private_worker(site, postgres)
    assert "The worker died" in site.ended(lost)["error"]
    assert target.is_empty()
    assert site.ended(waiting)["state"] == "succeeded"
    assert site.manage("verify_audit").returncode == 0


def test_a_queue_works_with_postgresql_and_redis(install, postgres):
    with redis_server() as broker:
        own = postgres.target()
        site = install(DATABASE_URL=own.url, CELERY_BROKER_URL=broker).add_users("engineer", "officer")
        add_private_worker(site, postgres)
        site.start()
        wait_for(lambda: own.value("SELECT count(*) FROM governance_pulse WHERE name = 'worker:dmz'"))
        add_job(site, "shop", private(postgres.database(SHOP)), private(postgres.target()))
        assert site.ended(start(site, "shop"))["state"] == "succeeded"
        assert site.http("GET", "/readyz") == (200, {"status": "ready", "failing": []})
        assert b'maskgov_run_duration_seconds_bucket{le="60.0"} 1.0' in site.call("engineer", "GET", "metrics/")
    assert site.http("GET", "/readyz") == (503, {"status": "not ready", "failing": ["broker"]})
    with pytest.raises(AssertionError, match="The broker does not answer"):
        site.call("engineer", "POST", "connections/shop-source/test/")
    postgres.drop(own)
    assert "database" in site.http("GET", "/readyz")[1]["failing"]
    assert site.http("GET", "/healthz") == (503, {"status": "no database"})
