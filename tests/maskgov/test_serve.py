"""Real processes: the commands, a killed worker, and the set-up for many machines."""

import sqlite3
import stat
import subprocess
from contextlib import closing

import psycopg
import pytest

from tests.support.servers import redis_server, wait_for

HELD_UP = """CREATE TABLE t AS SELECT 'ida.quill@northmail.org' AS email;
    CREATE FUNCTION admitted() RETURNS bool LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(7); SELECT true';
    ALTER TABLE t ADD CHECK (admitted())"""
RULES = {"public.t": {"email": "email"}}
IS_WAITING = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted"


def test_the_commands_take_a_policy_file_to_a_copy(install):
    site = install().add_users("engineer", "officer").start()
    (site.files / "in").mkdir()
    (site.files / "in/a.csv").write_text("email\nida.quill@northmail.org\n")
    (site.folder / "policy.yaml").write_text(f"""
        connections: [{{name: in, role: source, url: {site.files}/in}}, {{name: out, role: target,
        url: {site.files}/out}}]
        rulesets: [{{name: r, tables: {{a.csv: {{email: email}}}}}}]
        jobs: [{{name: j, source: in, target: out, ruleset: r}}]""")
    assert "You need the engineer role" in site.manage("apply", "policy.yaml", "--as=officer").stderr
    assert "job j: changed" in site.manage("apply", "policy.yaml", "--as=engineer").stdout
    command = [*site.command, "run", "j", "--wait", "--as=engineer"]
    with subprocess.Popen(command, env=site.environment, stdout=subprocess.PIPE, text=True) as waiting:
        assert any("waiting for approval" in line for line in waiting.stdout)
        assert "not the plan" in site.manage("approve", 1, "--digest=0", "--as=officer").stderr
        assert site.manage("approve", 1, "--as=officer").returncode == 0
        assert "passed  Leak scan" in waiting.stdout.read()
    assert waiting.returncode == 0
    assert "@example." in (site.files / "out/a.csv").read_text()
    assert "already has a.csv" in site.manage("run", "j", "--as=engineer").stderr
    assert "Cannot listen" in site.manage("serve", f"--port={site.port}").stderr
    assert stat.S_IMODE((site.home / "keys/master.key").stat().st_mode) == 0o600

    with closing(sqlite3.connect(site.home / "maskgov.sqlite3", isolation_level=None)) as database:
        assert database.execute("SELECT door FROM governance_auditevent WHERE action = 'run.approved'").fetchall() == [
            ("shell",)
        ]
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            database.execute("DELETE FROM governance_auditevent")
        assert site.manage("verify_audit").returncode == 0
        database.executescript(
            "DROP TRIGGER audit_no_update; UPDATE governance_auditevent SET actor = 'x' WHERE sequence = 5"
        )
    broken = site.manage("verify_audit")
    assert (broken.returncode, "Event 5" in broken.stderr) == (1, True)


@pytest.mark.parametrize(("how", "said"), [("kill", "The worker died"), ("terminate", "The worker was stopped")])
def test_a_run_that_loses_its_worker_fails_and_leaves_the_target(install, postgres, how, said):
    site = install(MASKGOV_HEARTBEAT_TIMEOUT_SECONDS="10").add_users("engineer", "officer").start()
    source, target = postgres.database(HELD_UP), postgres.target("CREATE TABLE t AS SELECT 'old' AS note")
    run = site.request("j", source.url, target.url, RULES, load="replace")
    with target.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(7)")
        site.approve(run)
        wait_for(lambda: target.value(IS_WAITING))
        site.kill() if how == "kill" else site.process.terminate()
        site.process.wait(30)
    site.start()
    assert said in site.ended(run)["error"]
    assert target.rows("TABLE t") == [("old",)]
    assert site.ended(site.approve(site.call("engineer", "POST", "jobs/j/runs/")))["state"] == "succeeded"


def test_a_run_approved_while_no_worker_ran_starts_although_its_message_is_lost(install, postgres):
    site = install().add_users("engineer", "officer").start()
    run = site.request("j", postgres.database(HELD_UP).url, postgres.target().url, RULES)
    site.kill()
    assert site.manage("approve", run["id"], "--as=officer").returncode == 0
    messages = list((site.home / "queue").glob("*.msg"))
    assert messages
    for message in messages:
        message.unlink()
    assert site.start().ended(run)["state"] == "succeeded"


def test_postgresql_and_redis_take_the_place_of_sqlite_and_the_folder(install, postgres):
    own = postgres.target()
    with redis_server() as broker:
        site = install(DATABASE_URL=own.url, CELERY_BROKER_URL=broker).add_users("engineer", "officer").start()
        run = site.approve(site.request("j", postgres.database(HELD_UP).url, postgres.target().url, RULES))
        assert site.ended(run)["state"] == "succeeded"
        with pytest.raises(AssertionError, match="maskgov's own database"):
            site.request("own", own.url.replace("127.0.0.1", "localhost"), postgres.target().url, {})
    assert site.manage("verify_audit").returncode == 0
    assert not {"maskgov.sqlite3", "queue"} & {path.name for path in site.home.iterdir()}
    with pytest.raises(psycopg.errors.RaiseException, match="append-only"):
        own.run("TRUNCATE governance_auditevent")
