"""Times copies of other shapes, each beside an unmasked `pg_dump | psql`."""

import argparse
import statistics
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
LINKED = """CREATE TABLE t{0} (id serial PRIMARY KEY, owner int REFERENCES t{1}, email text, changed timestamptz);
INSERT INTO t{0} SELECT n, n, 'person' || n || '@post{0}.test', now() FROM generate_series(1, 200) n;"""
HISTORY = """CREATE TABLE client AS SELECT n AS id, 'client' || n || '@post.test' AS email,
    'Ines ' || initcap(translate(left(md5(n::text), 8), '0123456789', 'ouiaelnrst')) AS name
FROM generate_series(1, 100000) n;
CREATE TABLE event AS SELECT id AS client,
    jsonb_build_object('by', name, 'to', email, 'turn', turn, 'status', 'sent', 'flags', '[1, 2]'::jsonb) AS details,
    name || ' rang about ' || {} || ', which came in a wet box. We are sending another, and will write to ' || email
        || ' once it has left.' AS remark
FROM client, generate_series(1, 5) turn"""
PATHS = {"$.by": "full_name", "$.to": "email", "$.turn": "keep", "$.status": "keep", "$.flags": "keep"}
HISTORY_RULES = {
    "public.client": {"id": "keep", "email": "email", "name": "full_name"},
    "public.event": {"client": "keep", "details": {"technique": "json", "paths": PATHS}, "remark": "redact"},
}
SHAPES = {
    "600 tables of 200 rows, joined by foreign keys": (
        "".join(LINKED.format(number, number // 2) for number in range(600)),
        {f"public.t{number}": {"id": "keep", "email": "email", "changed": "keep"} for number in range(600)},
    ),
    "500,000 JSON documents and notes; each note five times": (HISTORY.format("'the order'"), HISTORY_RULES),
    "500,000 JSON documents and notes; no two alike": (HISTORY.format("'item ' || turn"), HISTORY_RULES),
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


def one_round(postgres, site, name, source, rules):
    plain, masked = postgres.database(), postgres.database()
    baseline = unmasked_seconds(source, plain)
    return baseline, *masked_seconds_and_megabytes(site, name, source.url, masked.url, rules)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", type=int, nargs="*", help="their numbers, from 0; by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        settings = ("shared_buffers=1GB", "max_wal_size=8GB", "max_locks_per_transaction=512")
        postgres = stack.enter_context(closing(Postgres(*settings)))
        for number, (shape, (script, rules)) in enumerate(SHAPES.items()):
            if options.shapes and number not in options.shapes:
                continue
            site = Installation(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            stack.callback(site.kill)
            site.add_users("engineer", "officer").start()
            source = postgres.database(script)
            source.run("VACUUM (FREEZE, ANALYZE)")
            rounds = [one_round(postgres, site, f"round{turn}", source, rules) for turn in range(options.rounds)]
            baseline, seconds, megabytes = map(statistics.median, zip(*rounds, strict=True))
            times = f"unmasked {baseline:.1f} s, masked {seconds:.1f} s ({seconds / baseline:.1f} times)"
            print(f"{shape}: {times}, {megabytes:.0f} MB", flush=True)
            site.kill()


if __name__ == "__main__":
    main()
