"""Times masked and checked subsets, from approval to success, and measures the memory that their keys take."""

import argparse
import statistics

from benchmarks.copy import masked_seconds_and_megabytes, unmasked_seconds
from benchmarks.site import postgres_and_site, shop_of
from benchmarks.workload import RULES

KEYS = {"integer": "{}::bigint", "uuid": "md5({}::text)::uuid", "text": "'key ' || left(md5({}::text), 20)"}
# All accounts but one are chosen, each with four entries.
LEDGER = """
CREATE TABLE account AS SELECT {account} AS id, n > 1 AS is_open FROM generate_series(1, {accounts}) n;
CREATE TABLE entry AS SELECT {entry} AS id, {owner} AS account FROM generate_series(1, 4 * {accounts}) n;
ALTER TABLE account ADD PRIMARY KEY (id);
ALTER TABLE entry ADD PRIMARY KEY (id), ADD FOREIGN KEY (account) REFERENCES account;
CREATE INDEX ON entry (account)
"""
LEDGER_RULES = {"public.account": {"id": "keep", "is_open": "keep"}, "public.entry": {"id": "keep"}}


def time_shares(postgres, site, options):
    source = shop_of(postgres, options.customers)
    small, half = [], []
    for number in range(options.rounds):
        target = postgres.database()
        unmasked = unmasked_seconds(source, target)
        postgres.drop(target)
        seconds = {}
        for percent in (1, 50, 100):
            subset = {"start": {"public.customer": {"percent": percent}}} if percent < 100 else {}
            target = postgres.database()
            name = f"round{number}-{percent}"
            seconds[percent], _ = masked_seconds_and_megabytes(site, name, source.url, target.url, RULES, subset=subset)
            assert target.value("SELECT count(*) FROM purchase") == 2 * target.value("SELECT count(*) FROM customer")
            postgres.drop(target)
        small.append(seconds[1] / unmasked)
        half.append(seconds[50] / seconds[100])
        masked = ", ".join(f"{percent}% {took:.1f} s" for percent, took in seconds.items())
        print(f"unmasked {unmasked:.1f} s; masked: {masked}", flush=True)
    postgres.drop(source)
    print(f"One customer in a hundred: {statistics.median(small):.2f} times the unmasked copy of everything")
    print(f"Half of the customers: {statistics.median(half):.2f} times the masked copy of everything")


def measure_keys(postgres, site, kind, count):
    accounts = count // 5 + 1
    key = KEYS[kind].format
    ends = {"account": key("n"), "entry": key("(-n)"), "owner": key(f"(1 + n % {accounts})")}
    source = postgres.database(LEDGER.format(accounts=accounts, **ends))
    source.run("VACUUM (FREEZE, ANALYZE)")
    target = postgres.database()
    subset = {"start": {"public.account": "is_open"}}
    seconds, megabytes = masked_seconds_and_megabytes(site, kind, source.url, target.url, LEDGER_RULES, subset=subset)
    rows = target.value("SELECT (SELECT count(*) FROM account) + (SELECT count(*) FROM entry)")
    print(f"{rows:,} chosen {kind} keys: {seconds:.1f} s, at most {megabytes:.0f} MB", flush=True)
    postgres.drop(target)
    postgres.drop(source)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1_000_000, help="there are twice as many purchases")
    parser.add_argument("--rounds", type=int, default=3, help="0 measures only the keys")
    parser.add_argument("--keys", type=int, default=10_000_000, help="0 times only the shares")
    parser.add_argument("--kinds", nargs="+", choices=KEYS, default=["integer", "uuid"], help="the types of the keys")
    options = parser.parse_args()
    with postgres_and_site() as (postgres, site):
        if options.rounds:
            time_shares(postgres, site, options)
        for kind in options.kinds if options.keys else ():
            measure_keys(postgres, site, kind, options.keys)


if __name__ == "__main__":
    main()
