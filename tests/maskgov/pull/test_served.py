import subprocess
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from tests.support.installation import MANAGE
from tests.support.servers import free_port
from tests.support.sqlite import SqliteFile
from tests.support.world import Folder

HEAVY = {"celery", "django", "numpy", "polars", "psycopg", "pymysql", "sqlalchemy"}


def test_a_fresh_copy_is_pulled_from_a_served_installation_by_a_light_command(shared_site, tmp_path):
    site = shared_site.add_users("recipient")
    folders = SimpleNamespace(folder=lambda: Folder(site.files / "source", {}))
    source = SqliteFile(folders, "CREATE TABLE person (email TEXT); INSERT INTO person VALUES ('ida@northmail.org')")
    target = Folder(site.files / "dumps", {}).url + "?format=sql.gz"
    run = site.request("laptop", source.url, target, {"person": {"email": "email"}}, recipients=["recipient"])
    until = (datetime.now(UTC) + timedelta(days=2)).isoformat()
    site.call("officer", "POST", f"runs/{run['id']}/approve/", {"plan_digest": run["plan_digest"], "until": until})
    site.ended(run)
    source.run("INSERT INTO person VALUES ('eli@northmail.org')")

    done = subprocess.run(
        [sys.executable, "-X", "importtime", MANAGE[1], "pull", "laptop", "dev.db", "--fresh", "--url", site.url],
        env={
            "HOME": str(tmp_path),
            "http_proxy": f"http://127.0.0.1:{free_port()}",
            "MASKGOV_TOKEN": site.tokens["recipient"],
        },
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert "Pulled 2 rows" in done.stdout, done.stderr[-500:]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"requests", *HEAVY} == {"requests"}
    assert {path.name for path in tmp_path.iterdir()} == {".cache", "dev.db"}
    assert site.call("officer", "GET", "copies/?holder=recipient")["count"] == 1
