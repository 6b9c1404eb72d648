"""Seconds and memory that discovery takes, against a real worker: python -m benchmarks.discovery [TABLES [ROWS]]"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.copy import megabytes_of
from tests.support.installation import Installation
from tests.support.servers import Postgres, wait_for

TABLE = """
CREATE TABLE t{0} AS SELECT n AS id, n / 2 + 1 AS t{1}_id, 'Given' || n AS first_name,
    initcap(left(md5(n::text), 7)) AS code,
    'ida' || n || '@northmail.test' AS email, '(617) 555-' || 1000 + n % 9000 AS phone, n || ' Mill Road' AS line,
    '1980-01-01'::date + n % 9000 AS born, n * 1.25 AS total, now() AS made, md5(n || 'x{0}')::uuid AS reference,
    jsonb_build_object('theme', 'dark', 'visits', n) AS settings,
    'The parcel for order ' || n || ' came late, and the box was wet. Ida Quill will call back on Monday.' AS body
FROM generate_series(1, {2}) n;
ALTER TABLE t{0} ADD PRIMARY KEY (id)
"""


def main(tables: int = 400, rows: int = 5000) -> None:
    with closing(Postgres("max_locks_per_transaction=256")) as postgres, tempfile.TemporaryDirectory() as folder:
        source = postgres.database()
        with source.connect() as session:
            for number in range(tables):
                session.execute(TABLE.format(number, max(number - 1, 0), rows))
        site = Installation(Path(folder)).add_users("engineer").start()
        try:
            site.call("engineer", "POST", "connections/", {"name": "big", "role": "source", "url": source.url})
            start = time.monotonic()
            site.call("engineer", "POST", "connections/big/discover/")
            wait_for(
                lambda: (
                    time.sleep(1)
                    or site.call("engineer", "GET", "connections/big/inventory/")["state"] != "discovering"
                ),
                3600,
            )
            scanned = time.monotonic()
            draft = site.call("engineer", "GET", "connections/big/draft/")["tables"]
            print(
                f"{len(draft)} tables of 13 columns and {rows:,} rows: discovery {scanned - start:.0f} s, "
                f"draft {time.monotonic() - scanned:.1f} s, {megabytes_of(site):,.0f} MB afterwards"
            )
        finally:
            site.kill()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
