"""Times a masked and checked copy, from approval to success, beside an unmasked `pg_dump | psql`."""

import argparse
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.workload import RULES, SCHEMA
from tests.support.installation import Installation
from tests.support.servers import Postgres, pg_program


def unmasked_seconds(source, target):
    began = time.monotonic()
    with subprocess.Popen([pg_program("pg_dump"), source.url], stdout=subprocess.PIPE) as dump:
        subprocess.run(
            [pg_program("psql"), "-Xq", target.url], stdin=dump.stdout, stdout=subprocess.DEVNULL, check=True
        )
    return time.monotonic() - began


def megabytes_of(site):
    sizes = subprocess.check_output(["ps", "-A", "-o", "pgid=,rss="], text=True).splitlines()
    return sum(int(size) for group, size in map(str.split, sizes) if int(group) == site.process.pid) / 1000


def masked_seconds_and_megabytes(site, name, source, target, rules):
    run = site.request(name, source, target, rules)
    began, most = time.monotonic(), 0
    site.approve(run)
    while not (run := site.look_at(run))["ended_at"]:
        most = max(most, megabytes_of(site))
        time.sleep(0.2)
    assert run["state"] == "succeeded", run["error"]
    return time.monotonic() - began, most


def export_as_csv(source, folder):
    folder.mkdir()
    for table in ("customer", "purchase"):
        with (folder / f"{table}.csv").open("w") as file:
            subprocess.run(
                [pg_program("psql"), "-Xc", f"COPY {table} TO STDOUT CSV HEADER", source.url], stdout=file, check=True
            )
    return {
        "customer.csv": RULES["public.customer"],
        "purchase.csv": RULES["public.purchase"] | {"customer": "key"},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1_000_000, help="there are twice as many purchases")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        postgres = stack.enter_context(
            closing(Postgres("shared_buffers=1GB", "maintenance_work_mem=256MB", "max_wal_size=8GB"))
        )
        site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(site.kill)
        site.add_users("engineer", "officer").start()
        source = postgres.database(SCHEMA.format(customers=options.customers))
        source.run("VACUUM (FREEZE, ANALYZE)")
        rows, ratios = 3 * options.customers, []
        for number in range(options.rounds):
            plain, masked = postgres.database(), postgres.database()
            baseline = unmasked_seconds(source, plain)
            postgres.drop(plain)
            seconds, megabytes = masked_seconds_and_megabytes(site, f"round{number}", source.url, masked.url, RULES)
            postgres.drop(masked)
            ratios.append(seconds / baseline)
            print(
                f"{rows:,} rows: unmasked {baseline:.1f} s, masked {seconds:.1f} s, at most {megabytes:.0f} MB",
                flush=True,
            )
        print(f"PostgreSQL: {statistics.median(ratios):.2f} times the unmasked copy")
        rules = export_as_csv(source, site.files / "in")
        seconds, megabytes = masked_seconds_and_megabytes(
            site, "files", str(site.files / "in"), str(site.files / "out"), rules
        )
        print(f"CSV: {seconds:.1f} s, {rows / seconds:,.0f} rows a second, at most {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
