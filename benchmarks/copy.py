"""Times a masked and checked copy, from approval to success, beside an unmasked `pg_dump | psql`."""

import argparse
import statistics
import subprocess
import time

from benchmarks.site import postgres_and_site, shop_of
from benchmarks.workload import RULES
from tests.support.servers import PASSWORD, pg_program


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


def masked_seconds_and_megabytes(site, name, source, target, rules, **job):
    run = site.request(name, source, target, rules, **job)
    began, most = time.monotonic(), 0
    site.approve(run)
    while not (run := site.look_at(run))["ended_at"]:
        most = max(most, megabytes_of(site))
        time.sleep(0.2)
    assert run["state"] == "succeeded", run["error"]
    return time.monotonic() - began, most


def pg_anon_seconds(program, source, target, folder):
    """Dump and restore, with plain hashes and arithmetic for rules, and no checks."""
    hashed = {name: f"left(md5({name}), 10)" for name in ("given", "family", "street", "phone", "ssn")}
    fields = {
        "customer": hashed | {"id": "id + 7", "email": "md5(email) || '@example.com'", "born": "(born + 40)"},
        "purchase": {"id": "id + 7", "customer": "customer + 7"},
    }
    rules = folder / "rules.py"
    rules.write_text(repr({"dictionary": [{"schema": "public", "table": t, "fields": f} for t, f in fields.items()]}))

    def call(mode, database, *options):
        place = ["--db-host=127.0.0.1", f"--db-port={database.port}", f"--db-name={database.name}"]
        login = ["--db-user=postgres", f"--db-user-password={PASSWORD}"]
        subprocess.run([program, mode, *place, *login, *options], cwd=folder, check=True, capture_output=True)

    call("init", source)
    began = time.monotonic()
    call("dump", source, f"--prepared-sens-dict-file={rules}", f"--output-dir={folder}/dump", "--clear-output-dir")
    call("restore", target, f"--input-dir={folder}/dump")
    seconds = time.monotonic() - began
    source.run("DROP SCHEMA anon_funcs CASCADE; DROP EXTENSION IF EXISTS pgcrypto")  # what its init put there
    assert target.value("SELECT count(*) FROM purchase") == source.value("SELECT count(*) FROM purchase")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1_000_000, help="there are twice as many purchases")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pg-anon", metavar="PROGRAM", help="also time this pg_anon, installed apart")
    options = parser.parse_args()
    with postgres_and_site() as (postgres, site):
        source = shop_of(postgres, options.customers)
        rows, ratios = 3 * options.customers, []
        for number in range(options.rounds):
            plain, masked = postgres.database(), postgres.database()
            baseline = unmasked_seconds(source, plain)
            postgres.drop(plain)
            seconds, megabytes = masked_seconds_and_megabytes(site, f"round{number}", source.url, masked.url, RULES)
            postgres.drop(masked)
            ratios.append(seconds / baseline)
            if options.pg_anon:
                peer = pg_anon_seconds(options.pg_anon, source, other := postgres.database(), site.folder)
                postgres.drop(other)
                print(f"pg_anon: {peer:.1f} s, {peer / baseline:.2f} times the unmasked copy")
            print(
                f"{rows:,} rows: unmasked {baseline:.1f} s, masked {seconds:.1f} s, at most {megabytes:.0f} MB",
                flush=True,
            )
        print(f"PostgreSQL: {statistics.median(ratios):.2f} times the unmasked copy")


if __name__ == "__main__":
    main()
