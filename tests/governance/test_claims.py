"""What is done without the audit chain's lock stays correct when many do it at once."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("own", ["sqlite", "postgresql"])
def test_simultaneous_guesses_and_claims_keep_their_limits(install, request, own):
    environment = {}
    if own == "postgresql":
        environment["DATABASE_URL"] = request.getfixturevalue("postgres").target().url
    site = install(**environment).add_users("auditor")

    done = subprocess.run(
        [sys.executable, "-m", "tests.support.contention", str(site.files)],
        env=site.environment | {"DJANGO_SETTINGS_MODULE": "maskgov.settings"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=240,
    )

    assert done.returncode == 0, done.stderr
    expected = {"guesses": 5, "lockouts": 1, "logged_in": 12, "within_limit": 3, "claims": 8, "chunks": 8}
    assert json.loads(done.stdout) == expected
