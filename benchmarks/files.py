"""Times masked copies of files with five masked columns, from approval to success."""

import argparse
import gzip
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.copy import masked_seconds_and_megabytes
from tests.support.installation import Installation

MASKS = {"id": "key", "given": "first_name", "email": "email", "phone": "phone", "born": "date_shift"}
RULES = MASKS | dict.fromkeys(["country", "joined", "total"], "keep")


def customers(count):
    n = pl.int_range(1, count + 1)
    return pl.select(
        id=n,
        given=pl.format("Given{}", n % 4000),
        email=pl.format("reader.{}@post{}.test", n * 7919, n % 40),
        phone=pl.format("({}) {}-{}", 210 + n % 600, 300 + n % 601, 1000 + n % 8999),
        born=(n % 21000 - 9000).cast(pl.Date),
        country=pl.lit("US"),
        joined=(1_546_300_800_000 + n * 60_000).cast(pl.Datetime("ms")),
        total=(n % 50000 / 100).cast(pl.Decimal(10, 2)),
    )


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "parquet": pl.DataFrame.write_parquet,
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode(), 1)),
    "jsonl": pl.DataFrame.write_ndjson,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = Installation(Path(folder))
        try:
            site.add_users("engineer", "officer").start()
            for number, ending in enumerate(options.formats):
                source, target = site.files / f"in{number}", site.files / f"out{number}"
                source.mkdir()
                WRITERS[ending](customers(options.rows), source / f"customer.{ending}")
                seconds, megabytes = masked_seconds_and_megabytes(
                    site, f"job{number}", str(source), str(target), {f"customer.{ending}": RULES}
                )
                print(
                    f"{ending}: {seconds:.1f} s, {options.rows / seconds:,.0f} rows a second, "
                    f"at most {megabytes:.0f} MB",
                    flush=True,
                )
        finally:
            site.kill()


if __name__ == "__main__":
    main()
