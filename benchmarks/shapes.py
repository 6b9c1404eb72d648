"""Times copies of other shapes, each beside an unmasked `pg_dump | psql`."""

import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.copy import masked_seconds_and_megabytes, unmasked_seconds
from tests.support.installation import Installation
from tests.support.servers import Postgres

SMALL = """CREATE TABLE t{0} (id int PRIMARY KEY, email text, status text);
INSERT INTO t{0} SELECT n, 'person' || n || '@post.test', 'open' FROM generate_series(1, 100) n;"""
WIDE = ", ".join(f"'word' || n % {97 + number} AS c{number}" for number in range(500))
TEXT = "(SELECT string_agg(translate(md5(m::text), '0123456789', 'ghijklmno '), '') FROM generate_series(1, 312500) m)"
SHAPES = {
    "2,000 tables of 100 rows": (
        "".join(map(SMALL.format, range(2000))),
        {f"public.t{number}": {"id": "key", "email": "email", "status": "keep"} for number in range(2000)},
    ),
    "500 columns, 50 of them masked; 50,000 rows": (
        f"CREATE TABLE wide AS SELECT {WIDE} FROM generate_series(1, 50000) n",
        {"public.wide": {f"c{number}": "keep" if number % 10 else "scramble" for number in range(500)}},
    ),
    "20 rows with a masked and a kept cell of 10 MB": (
        "CREATE TABLE long AS SELECT n AS id, n || text AS masked, text AS kept FROM generate_series(1, 20) n, "
        f"{TEXT} t (text)",
        {"public.long": {"id": "key", "masked": "scramble", "kept": "keep"}},
    ),
}


def main():
    with ExitStack() as stack:
        postgres = stack.enter_context(closing(Postgres("shared_buffers=1GB", "max_locks_per_transaction=512")))
        for number, (shape, (script, rules)) in enumerate(SHAPES.items()):
            if sys.argv[1:] and str(number) not in sys.argv:
                continue
            site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            stack.callback(site.kill)
            site.add_users("engineer", "officer").start()
            source = postgres.database(script)
            source.run("VACUUM (FREEZE, ANALYZE)")
            baseline = unmasked_seconds(source, postgres.database())
            seconds, megabytes = masked_seconds_and_megabytes(site, "j", source.url, postgres.database().url, rules)
            print(f"{shape}: unmasked {baseline:.1f} s, masked {seconds:.1f} s, at most {megabytes:.0f} MB", flush=True)
            site.kill()


if __name__ == "__main__":
    main()
