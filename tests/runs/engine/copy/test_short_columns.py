"""Small tables are masked and searched together, with the results that each would have alone."""

from dataclasses import replace

import polars as pl

from masking.techniques import TECHNIQUES
from tests.support.world import kept

TABLE = """CREATE TABLE t{0} AS SELECT n AS id, 'entry ' || n AS note,
    CASE n WHEN 1 THEN NULL WHEN 2 THEN '' ELSE 'ida.quill' || n || '@northmail.org' END::{1} AS email
    FROM generate_series(1, {0}) n;"""
TABLES = "".join(TABLE.format(rows, "varchar(30)" if rows % 5 == 0 else "text") for rows in range(20))
RULES = {f"public.t{rows}": kept("id", "note", email="email") for rows in range(20)}


def test_each_table_gets_what_it_gets_alone(world, postgres):
    source, together = postgres.database(TABLES), postgres.target()

    run = world.mask(source, together, RULES)

    assert f"Compared {sum(range(18))} values of 20 masked columns" in run.checks[1]["detail"]
    for name in ("public.t15", "public.t19"):
        alone = postgres.target()
        world.mask(source, alone, {name: RULES[name]}, tables=[name])
        rows = f"SELECT array_agg(t::text ORDER BY id) FROM {name} t"
        assert together.value(rows) == alone.value(rows) != source.value(rows)


def test_leaks_and_unread_bytes_are_told_by_column(world, postgres):
    source = postgres.database(f"""{TABLES}
        UPDATE t7 SET note = 'to ida.quill3@northmail.org' WHERE id = 1;
        UPDATE t18 SET note = encode('to ida.quill4@northmail.org', 'base64') WHERE id = 1;
        CREATE TABLE u AS SELECT sha512('x') AS content""")

    run = world.attempt(world.job(source, postgres.target(), RULES | {"public.u": kept("content")}))

    assert [problem.split()[0] for problem in run.problems] == ["public.t18.note", "public.t7.note"]
    assert "could not be read: public.u.content." in run.checks[0]["detail"]


def test_an_unchanged_value_is_counted_in_its_own_column(world, postgres, monkeypatch):
    def miss_one(values, *_):
        return ("x" + values).zip_with(values != "ida.quill19@northmail.org", pl.Series(values))

    monkeypatch.setitem(TECHNIQUES, "email", replace(TECHNIQUES["email"], mask=miss_one))
    rules = {name: RULES[name] for name in ("public.t18", "public.t19")}

    run = world.attempt(world.job(postgres.database(TABLES), postgres.target(), rules, tables=list(rules)))

    assert run.problems == ["public.t19.email: 1 of 17 values came through unchanged. Choose another technique."]
