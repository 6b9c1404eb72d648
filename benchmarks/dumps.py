"""Times a dump in each format, from approval to success, beside a direct masked copy."""

import argparse
import statistics
from collections import defaultdict

from benchmarks.copy import masked_seconds_and_megabytes
from benchmarks.site import postgres_and_site, shop_of
from benchmarks.workload import RULES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1_000_000, help="there are twice as many purchases")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--formats", nargs="+", default=["sql", "sql.gz", "pg_dump"])
    options = parser.parse_args()
    measured, sizes = defaultdict(list), {}
    with postgres_and_site() as (postgres, site):
        source = shop_of(postgres, options.customers)
        for number in range(options.rounds):
            target = postgres.database()
            measured["directly"].append(masked_seconds_and_megabytes(site, f"a{number}", source.url, target.url, RULES))
            postgres.drop(target)
            for kind in options.formats:
                name = f"{kind.replace('.', '-')}{number}"
                url = f"{(site.files / name).as_uri()}?format={kind}"
                measured[kind].append(masked_seconds_and_megabytes(site, name, source.url, url, RULES))
                [file] = (site.files / name).iterdir()
                sizes[kind] = f", a file of {file.stat().st_size / 1e6:.0f} MB"
                file.unlink()
    for kind, rounds in measured.items():
        seconds, megabytes = zip(*rounds, strict=True)
        print(f"{kind}: {statistics.median(seconds):.1f} s, at most {max(megabytes):.0f} MB{sizes.get(kind, '')}")


if __name__ == "__main__":
    main()
