"""A real installation, while many ask at once and while its own servers go away."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.maskgov.test_serve import HELD_UP, IS_WAITING, RULES
from tests.support.servers import Postgres, free_port, redis_server, wait_for


@pytest.mark.parametrize("own", ["sqlite", "postgresql"])
def test_fifty_requests_and_two_officers_at_once(install, postgres, own):
    site = install(**({"DATABASE_URL": postgres.target().url} if own == "postgresql" else {}))
    site.add_users("engineer", "officer").start()
    site.tokens["second"] = site.manage("adduser", "second", "--role=officer", "--token").stdout.split()[-1]
    (site.files / "in").mkdir()
    (site.files / "in/a.csv").write_text("email\nida.quill@northmail.org\n")
    site.request("j", str(site.files / "in"), str(site.files / "out"), {"a.csv": {"email": "email"}}, load="append")

    def approve(officer, run):
        body, headers = {"plan_digest": run["plan_digest"]}, {"Authorization": f"Token {site.tokens[officer]}"}
        return site.http("POST", f"/api/v1/runs/{run['id']}/approve/", body, headers)[0]

    with ThreadPoolExecutor(50) as crowd:
        runs = list(crowd.map(lambda _: site.call("engineer", "POST", "jobs/j/runs/"), range(50)))
        chosen = [run for run in runs[:5] for _ in "12"]
        answers = Counter(crowd.map(approve, ["officer", "second"] * 5, chosen))

    assert (len({run["id"] for run in runs}), answers) == (50, {200: 5, 409: 5})
    assert {site.ended(run)["state"] for run in runs[:5]} == {"succeeded"}
    assert (site.files / "out/a.csv").read_text().count("@example.") == 5
    assert site.manage("verify_audit").returncode == 0


def test_the_broker_is_down_and_the_own_database_restarts(install, postgres):
    source, target, port = postgres.database(HELD_UP), postgres.target(), free_port()
    with closing(Postgres()) as own, ExitStack() as broker:
        site = install(DATABASE_URL=own.target().url, CELERY_BROKER_URL=broker.enter_context(redis_server(port)))
        run = site.add_users("engineer", "officer").start().request("j", source.url, target.url, RULES)
        broker.close()
        assert site.approve(run)["state"] == "approved"
        with target.connect() as gate:
            gate.execute("SELECT pg_advisory_lock(7)")
            broker.enter_context(redis_server(port))
            wait_for(lambda: target.value(IS_WAITING))
            own.restart()
        assert site.ended(run)["state"] == "succeeded"
        assert site.manage("verify_audit").returncode == 0
    assert "@example." in target.value("SELECT email FROM t")
    assert b"northmail" not in site.everything_stored()
