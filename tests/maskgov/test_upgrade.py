"""What format version 1 stored: a discovered source, a ruleset of many techniques, and two runs with their copy."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from runs.plan import Plan

STORED = Path(__file__).with_name("release_1")
KEYS = {f"MASKGOV_{name.upper()}_KEY": f"the-{name}-key-of-a-test-and-of-nothing-else" for name in ("master", "audit")}


def test_an_unchanged_job_keeps_its_digest_and_its_results(install):
    site = install(**KEYS)
    site.home.mkdir()
    shutil.copy(STORED / "checkpoints.jsonl", site.home)
    with closing(sqlite3.connect(site.home / "maskgov.sqlite3")) as database:
        database.executescript((STORED / "database.sql").read_text())
        [(digest, text)] = database.execute("SELECT digest, text FROM runs_frozenplan")
    assert Plan.model_validate_json(text).digest == digest
    site.add_users("engineer", "officer", options=["--reset"]).start()

    register = site.call("officer", "GET", "copies/")["results"]
    assert [(copy["run"], copy["status"], copy["replaced_by"]) for copy in register] == [
        (2, "kept", None),
        (1, "replaced", 2),
    ]
    assert site.call("officer", "GET", "copies/1/")["made_at"].startswith("2026-12-31T11:27:24.391009")
    assert site.call("engineer", "GET", "connections/in/draft/")["tables"]["people.csv"]["email"] == "email"
    (site.folder / "evidence").write_text(json.dumps(site.call("officer", "GET", "runs/1/evidence/")))
    assert "is unchanged" in site.manage("verify_evidence", "evidence").stdout

    # The folders have moved. Through the API, that would also end the scan.
    shutil.copytree(STORED / "in", site.files / "in")
    (site.files / "out").mkdir()
    then, now = "file:///tmp/maskgov/files", site.files.as_uri()
    with closing(sqlite3.connect(site.home / "maskgov.sqlite3")) as database, database:
        database.execute("UPDATE connections_connection SET url = replace(url, ?, ?)", (then, now))
    again = site.ended(site.approve(site.call("engineer", "POST", "jobs/people/runs/")))
    text = site.call("engineer", "GET", f"plans/{again['plan_digest']}/")["text"]
    assert hashlib.sha256(text.replace(now, then).encode()).hexdigest() == digest
    assert (site.files / "out/people.csv").read_text() == (STORED / "people.csv").read_text()
    assert site.manage("verify_audit").returncode == 0
