"""Times a stream within MariaDB: changes a second from a backlog, and lag under a steady load."""

import argparse
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.mariadb import SCHEMA
from benchmarks.workload import RULES
from tests.support.installation import Installation
from tests.support.mariadb import MariaDB
from tests.support.servers import wait_for

# Four changes in each of {count} rows, a hundred to a transaction.
BACKLOG = """BEGIN NOT ATOMIC FOR n IN 0..{count} DIV 100 - 1 DO
INSERT INTO purchase SELECT id + 1e8, customer, placed, total, 'open', receipt FROM purchase WHERE {some};
UPDATE purchase SET status = 'late', total = total + 1 WHERE {some};
UPDATE customer SET street = concat(id % 900, ' New Mill Lane') WHERE {some};
DELETE FROM purchase WHERE {some};
END FOR; END"""
MARK = "UPDATE purchase SET total = {0} WHERE id BETWEEN 100000001 AND 100000100"


def cpu_seconds(site):
    times = subprocess.check_output(["ps", "-A", "-o", "pgid=,cputimes="], text=True).splitlines()
    return sum(int(seconds) for group, seconds in map(str.split, times) if int(group) == site.process.pid)


def committed(target):
    return int(target.value("SELECT IFNULL(max(json_value(bookmark, '$.counts.update')), 0) FROM maskgov_streams"))


def lags(source, target, seconds):
    """At 1,000 changes a second."""
    before, sent = committed(target), []
    for number in range(10 * seconds):
        source.run(MARK.format(-1 - number))
        sent.append(time.monotonic())
        yield time.monotonic() - sent[min((committed(target) - before) // 100, number)]
        time.sleep(max(0, sent[0] + (number + 1) / 10 - time.monotonic()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=100_000, help="there are four times as many changes")
    count = parser.parse_args().customers
    rules = {name.removeprefix("public."): columns for name, columns in RULES.items()}
    with ExitStack() as stack:
        settings = ["--innodb-buffer-pool-size=1G", "--innodb-log-file-size=512M"]
        mariadb = stack.enter_context(closing(MariaDB(settings, has_tls=False)))
        site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(site.kill)
        site.add_users("engineer", "officer").start()
        source, target = mariadb.database(SCHEMA.format(customers=count, purchases=count)), mariadb.database()
        site.approve(run := site.request("live", source.url, target.url, rules, follow={}))
        wait_for(lambda: site.look_at(run)["stage"] == "Following changes", 600)
        site.call("engineer", "POST", f"runs/{run['id']}/pause/")
        wait_for(lambda: site.look_at(run)["stage"] == "Paused")
        source.run(BACKLOG.format(count=count, some="id BETWEEN 100 * n + 1 AND 100 * n + 100"))
        began, used = time.monotonic(), cpu_seconds(site)
        site.call("engineer", "POST", f"runs/{run['id']}/resume/")
        wait_for(lambda: time.sleep(0.1) or committed(target) == 2 * count, 600)
        seconds, used = time.monotonic() - began, cpu_seconds(site) - used
        print(f"{4 * count:,} changes in {seconds:.1f} s: {4 * count / seconds:,.0f} a second; maskgov's CPU {used} s")
        late = list(lags(source, target, 10))
        print(f"Lag at 1,000 a second: median {statistics.median(late):.2f} s, at most {max(late):.2f} s")


if __name__ == "__main__":
    main()
