"""What docs/deployment.md and docs/operating.md tell an operator, in real processes."""

import hashlib
import json
import re
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from runs.plan import Plan
from tests.support.servers import wait_for

PAGE = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
FIRST_RELEASE = Path(__file__).with_name("first_release")
PEOPLE = "id,email,born\n1001,ida.quill@northmail.org,1984-03-09\n"
RULES = {"people.csv": {"id": "key", "email": "email", "born": "date_shift"}}
# It ends without closing the database, so SQLite's latest changes are still in its log, as while maskgov runs.
COPY = """
import os
from maskgov.migrating import migrate
from tests.support.world import World
migrate()
World(None).mask({files!r} + "/in", {files!r} + "/out", {rules})
os._exit(0)
"""


def write_people(site):
    (site.files / "in").mkdir()
    (site.files / "in/people.csv").write_text(PEOPLE)


def follow_page(site, heading, database):
    """Of a section's second and third blocks, the one for this database."""
    section = re.search(rf"^### {heading}\n(.*?)^##", PAGE, re.DOTALL | re.MULTILINE)[1]
    first, for_sqlite, for_postgresql, *rest = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    script = [f'maskgov() {{ {shlex.join(site.command)} "$@"; }}\n', first]
    script += [for_sqlite if database == "sqlite" else for_postgresql, *rest]
    folders = {"BACKUP": str(site.folder / "the backup"), "KEYS": str(site.folder / "the keys")}
    done = subprocess.run(
        ["sh", "-ec", "".join(script)], env=site.environment | folders, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_restored_backup_masks_as_before(install, postgres, database):
    def new_database():
        return {"DATABASE_URL": postgres.target().url} if database == "postgresql" else {}

    def copy():
        done = site.manage("shell", "--command", COPY.format(files=str(site.files), rules=RULES))
        assert done.returncode == 0, done.stderr
        return (site.files / "out/people.csv").read_text()

    site = install(**new_database())
    write_people(site)
    masked = copy()
    follow_page(site, "Back up", database)
    shutil.rmtree(site.home)
    shutil.rmtree(site.files / "out")

    site.environment |= new_database()
    assert int(re.search(r"The chain is whole: (\d+) events", follow_page(site, "Restore", database))[1]) > 10
    assert copy() == masked
    assert "@example." in masked


def test_what_the_first_release_stored_opens_whole(install):
    """It has a finished run with a standing approval, and a waiting run whose source has an `env:` password."""
    keys = {
        f"MASKGOV_{name.upper()}_KEY": f"the-{name}-key-of-a-test-and-of-nothing-else" for name in ("master", "audit")
    }
    site = install(**keys, MASKGOV_REQUEST_DAYS="36500")
    site.home.mkdir()
    shutil.copy(FIRST_RELEASE / "checkpoints.jsonl", site.home)
    with closing(sqlite3.connect(site.home / "maskgov.sqlite3")) as database:
        database.executescript((FIRST_RELEASE / "database.sql").read_text())
        plans = dict(database.execute("SELECT digest, text FROM runs_frozenplan"))
    site.add_users("engineer", "officer", options=["--reset"]).start()

    waiting, done = site.call("engineer", "GET", "runs/")["results"]
    assert (waiting["state"], done["state"]) == ("pending_approval", "succeeded")
    assert {Plan.model_validate_json(text).digest for text in plans.values()} == set(plans)
    assert site.call("officer", "GET", "standing-approvals/1/")["plan_digest"] == done["plan_digest"]
    assert site.call("officer", "GET", "connections/shop/tie/")["secrets"] == []
    with closing(sqlite3.connect(site.home / "maskgov.sqlite3")) as database:
        unapproved = database.execute("SELECT author, approved_for FROM governance_edit").fetchall()
    assert unapproved == [("engineer", "[]")] * 5
    (site.folder / "evidence").write_text(json.dumps(site.call("officer", "GET", "runs/1/evidence/")))
    assert "is unchanged" in site.manage("verify_evidence", "evidence").stdout

    write_people(site)
    then, now = "file:///tmp/maskgov/files", site.files.as_uri()
    moved = [
        end | {"url": end["url"].replace(then, now)} for end in site.call("engineer", "GET", "policy/")["connections"]
    ]
    site.call("engineer", "POST", "policy/", {"connections": moved})
    again = site.ended(site.approve(site.call("engineer", "POST", "jobs/done/runs/")))
    text = site.call("engineer", "GET", f"plans/{again['plan_digest']}/")["text"]
    assert hashlib.sha256(text.replace(now, then).encode()).hexdigest() == done["plan_digest"]
    assert (site.files / "out/people.csv").read_text() == (FIRST_RELEASE / "people.csv").read_text()
    assert site.manage("verify_audit").returncode == 0


def test_readiness_names_the_missing_parts_and_every_part_logs_json(install):
    site = install(MASKGOV_LOG_FORMAT="json")
    site.launch("serve", f"--port={site.port}", "--only=web", "--only=scheduler")

    def failing():
        try:
            return site.http("GET", "/readyz")[1]["failing"]
        except OSError:
            return None

    wait_for(lambda: failing() == ["worker"])
    worker = site.add_worker()
    wait_for(lambda: failing() == [] and "is ready" in site.log.read_text())
    site.http("GET", "/healthz", headers={"X" * 9000: "too long for Gunicorn"})
    with closing(sqlite3.connect(site.home / "maskgov.sqlite3", isolation_level=None, timeout=60)) as database:
        database.execute("DELETE FROM django_migrations WHERE app = 'connections'")
    assert failing() == ["migrations"]
    (site.home / "queue/1_1.celery.msg").write_text(
        json.dumps(
            {"body": "{}", "content-type": "application/json", "properties": {"delivery_tag": "1", "delivery_info": {}}}
        )
    )
    wait_for(lambda: "celery.worker" in worker.log.read_text())
    for part in (site, worker):
        part.process.terminate()
    assert [part.process.wait(30) for part in (site, worker)] == [0, 0]
    entries = [json.loads(line) for part in (site, worker) for line in part.log.read_text().splitlines()]
    assert {"maskgov", "gunicorn", "celery"} <= {entry["logger"].partition(".")[0] for entry in entries}
