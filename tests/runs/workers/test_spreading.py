"""One run on several workers, with PostgreSQL and Redis."""

import re

import pytest

from tests.support.servers import redis_server, wait_for

# About 250 MB on disk and so several chunks, in few bytes of text. The gate lets the test hold every chunk up.
WIDE = """
CREATE FUNCTION admitted() RETURNS bool LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(7); SELECT true';
CREATE TABLE person (id int PRIMARY KEY, email text, note text) WITH (fillfactor = 10);
INSERT INTO person SELECT n, 'ida.quill' || n || '@northmail.org', repeat('word ', 100) FROM generate_series(1,
    30000) n;
ALTER TABLE person ADD CHECK (admitted())
"""
RULES = {"public.person": {"id": "key", "email": "email", "note": "keep"}}
WAITING = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted"
CONTENT = "SELECT count(*), md5(string_agg(p::text, '' ORDER BY id)) FROM person p"


@pytest.fixture
def cluster(install, postgres):
    with redis_server() as broker:
        own = postgres.target()
        site = install(DATABASE_URL=own.url, CELERY_BROKER_URL=broker, MASKGOV_HEARTBEAT_TIMEOUT_SECONDS="12")
        site.add_users("engineer", "officer").start()
        yield site, own


def test_three_workers_of_which_one_is_killed_give_what_one_gives(cluster, postgres):
    site, own = cluster
    source, alone, shared = postgres.database(WIDE), postgres.target(), postgres.target()
    assert site.ended(site.approve(site.request("alone", source.url, alone.url, RULES)))["state"] == "succeeded"
    run = site.request("shared", source.url, shared.url, RULES)
    policy = site.call("engineer", "GET", "policy/")
    site.call("engineer", "POST", "policy/", {"connections": [c | {"most_readers": 20} for c in policy["connections"]]})

    with shared.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        site.approve(run)
        own_lanes = wait_for(
            lambda: shared.value(WAITING) and own.value("SELECT count(*) FROM runs_chunk WHERE holder = 'own'")
        )
        helped = "SELECT count(*) FROM runs_chunk WHERE heartbeat_at IS NOT NULL"
        doomed = site.add_worker()
        wait_for(lambda: own.value(helped) == 1 and shared.value(WAITING) > own_lanes)
        survivor = site.add_worker()
        wait_for(lambda: own.value(helped) == 2)
        doomed.kill()

    ended = site.ended(run)
    assert (ended["state"], ended["tables"][0]["rows"]) == ("succeeded", 30000), ended["error"]
    assert shared.rows(CONTENT) == alone.rows(CONTENT)
    assert re.search(r"Did chunk \d+ of Run 2", survivor.log.read_text())
    assert "Searched all 30,000 cells" in ended["checks"][2]["detail"]
    assert own.value("SELECT count(*) FROM runs_chunk") == 0


def test_a_run_whose_own_worker_is_killed_is_done_again(cluster, postgres):
    site, own = cluster
    source, target = postgres.database(WIDE), postgres.target()
    with target.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        run = site.approve(site.request("shared", source.url, target.url, RULES))
        wait_for(lambda: target.value(WAITING))
        survivor = site.add_worker()
        wait_for(lambda: own.value("SELECT count(*) FROM runs_chunk WHERE heartbeat_at IS NOT NULL"))
        site.workers.remove(survivor)
        site.kill()
        site.workers.append(survivor)
    own.run("UPDATE runs_run SET heartbeat_at = heartbeat_at - interval '1 minute'")

    ended = site.start().ended(run)
    assert (ended["state"], len(ended["retries"])) == ("succeeded", 1), ended["error"]
    assert target.value("SELECT count(DISTINCT id) FROM person WHERE email NOT LIKE 'ida.quill%'") == 30000
    assert target.value("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'maskgov%'") == 0
    assert site.manage("verify_audit").returncode == 0
