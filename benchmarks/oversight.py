"""Times the approval page of a large plan, and the exports of a long audit trail."""

import argparse
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.copy import megabytes_of
from tests.support.browser import chromium
from tests.support.installation import Installation
from tests.support.servers import Postgres

COLUMNS = {"id int PRIMARY KEY": "key", "name text": "full_name", "email text": "email", "born date": "date_shift"}
COLUMNS |= {f"detail_{number} text": "keep" for number in range(9)}

# Chained like real events, but written in bulk.
ADD_EVENTS = """
from django.utils import timezone
from governance.audit import chain, signatures
from governance.models import AuditEvent
last = AuditEvent.objects.first()
for _ in range({events} // 10_000):
    batch = []
    for _ in range(10_000):
        last = AuditEvent(sequence=last.sequence + 1, at=timezone.now(), actor="officer", door="admin",
            action="run.approved", subject=f"run:{{last.sequence}}", source="prod", previous=last.mac,
            details_json='{{"comment":"Fine.","job":"nightly"}}')
        last.mac = signatures.mac_of(chain.as_document(last))
        batch.append(last)
    AuditEvent.objects.bulk_create(batch)
"""


def timed(label, action):
    began = time.monotonic()
    result = action()
    print(f"{label}: {time.monotonic() - began:.1f} s", flush=True)
    return result


def large_plan(site, postgres, tables):
    source = postgres.database(";".join(f"CREATE TABLE t{n} ({', '.join(COLUMNS)})" for n in range(tables)))
    rules = {f"public.t{n}": {column.split()[0]: rule for column, rule in COLUMNS.items()} for n in range(tables)}
    print(f"{tables} tables, {tables * len(COLUMNS):,} columns")
    run = timed("  apply and request", lambda: site.request("large", source.url, postgres.database().url, rules))
    with chromium() as visitors:
        page = visitors.log_in(site.url, "officer")
        timed("  approval page, loaded in Chromium", lambda: page.goto(f"/admin/runs/run/{run['id']}/"))
    assert timed("  run", lambda: site.ended(site.approve(run), 600))["state"] == "succeeded"
    timed("  evidence as PDF", lambda: site.call("officer", "GET", f"runs/{run['id']}/evidence/?format=pdf"))


def download(site, kind):
    request = urllib.request.Request(
        f"{site.url}/api/v1/audit/export/?format={kind}", headers={"Authorization": f"Token {site.tokens['officer']}"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return sum(map(len, iter(lambda: reply.read(2**20), b"")))


def long_trail(site, events):
    subprocess.run(
        [*site.command, "shell", "-v0", "-c", ADD_EVENTS.format(events=events)], env=site.environment, check=True
    )
    print(f"{events:,} events; all processes hold {megabytes_of(site):.0f} MB")
    for kind in ("jsonl", "csv"):
        with ThreadPoolExecutor(1) as thread:
            began, most, fetching = time.monotonic(), 0, thread.submit(download, site, kind)
            while not fetching.done():
                most = max(most, megabytes_of(site))
                time.sleep(0.5)
        print(
            f"  {kind}: {time.monotonic() - began:.0f} s, {fetching.result() / 1e6:.0f} MB file, at most "
            f"{most:.0f} MB held",
            flush=True,
        )
    assert timed("  verify_audit", lambda: site.manage("verify_audit")).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=400)
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    with ExitStack() as stack:
        postgres = stack.enter_context(closing(Postgres("max_locks_per_transaction=512")))
        site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(site.kill)
        site.add_users("engineer", "officer").start()
        large_plan(site, postgres, options.tables)
        long_trail(site, options.events)


if __name__ == "__main__":
    main()
