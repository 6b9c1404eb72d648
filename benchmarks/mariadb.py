"""Times a masked and checked copy within MariaDB beside an unmasked `mariadb-dump | mariadb`."""

import argparse
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.copy import masked_seconds_and_megabytes
from benchmarks.workload import RULES
from tests.support.installation import Installation
from tests.support.mariadb import MariaDB

SCHEMA = """
CREATE TABLE customer (id bigint PRIMARY KEY, given varchar(50), family varchar(50), email varchar(100) UNIQUE,
    phone varchar(20), ssn char(11), born date, street varchar(100), country char(2), joined datetime);
INSERT INTO customer
SELECT seq, concat('Given', seq % 4000), concat('Family', seq % 30000),
    concat(left(md5(seq), 10), seq, '@post', seq % 40, '.test'),
    concat('(', 210 + seq % 600, ') ', 300 + seq % 601, '-', 1000 + seq % 8999),
    concat(101 + seq % 499, '-', 11 + seq % 83, '-', 1000 + seq % 8969), '1945-01-01' + INTERVAL seq % 21000 DAY,
    concat(seq % 700, ' Old Mill', seq % 9000, ' Road'), 'US', '2019-01-01' + INTERVAL seq MINUTE
FROM seq_1_to_{customers};
CREATE TABLE purchase (id bigint PRIMARY KEY, customer bigint, placed datetime, total decimal(10, 2),
    status varchar(10), receipt char(32), FOREIGN KEY (customer) REFERENCES customer (id));
INSERT INTO purchase
SELECT seq, 1 + seq * 104729 % {customers}, '2022-01-01' + INTERVAL 7 * seq SECOND, seq % 50000 / 100,
    elt(1 + seq % 3, 'open', 'paid', 'sent'), md5(concat('p', seq))
FROM seq_1_to_{purchases}
"""


def unmasked_seconds(source, target):
    began = time.monotonic()
    with subprocess.Popen(source.command("mariadb-dump", "--single-transaction"), stdout=subprocess.PIPE) as dump:
        subprocess.run(target.command("mariadb"), stdin=dump.stdout, check=True)
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1_000_000, help="there are twice as many purchases")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rules = {name.removeprefix("public."): columns for name, columns in RULES.items()}
    with ExitStack() as stack:
        settings = ["--innodb-buffer-pool-size=2G", "--innodb-log-file-size=1G"]
        mariadb = stack.enter_context(closing(MariaDB(settings, has_tls=False)))
        site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.callback(site.kill)
        site.add_users("engineer", "officer").start()
        source = mariadb.database(SCHEMA.format(customers=options.customers, purchases=2 * options.customers))
        rows, ratios = 3 * options.customers, []
        for number in range(options.rounds):
            plain, masked = mariadb.database(), mariadb.database()
            baseline = unmasked_seconds(source, plain)
            mariadb.main.run(f"DROP DATABASE {plain.name}")
            seconds, megabytes = masked_seconds_and_megabytes(site, f"round{number}", source.url, masked.url, rules)
            mariadb.main.run(f"DROP DATABASE {masked.name}; RESET MASTER")
            ratios.append(seconds / baseline)
            print(
                f"{rows:,} rows: unmasked {baseline:.1f} s, masked {seconds:.1f} s, at most {megabytes:.0f} MB",
                flush=True,
            )
        print(f"MariaDB: {statistics.median(ratios):.2f} times the unmasked copy")


if __name__ == "__main__":
    main()
