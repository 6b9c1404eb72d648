"""What PostgreSQL 18 does differently, and copies from it into an older server."""

import re

import pytest

from connections.stores.sql.postgres.sink import PostgresSink
from tests.support.servers import POSTGRES_18
from tests.support.streams import Live
from tests.support.world import kept

KEYLESS = """CREATE TABLE t (loud text GENERATED ALWAYS AS (upper(body)) {}, n int, body text);
    ALTER TABLE t ALTER loud SET STORAGE EXTERNAL, ALTER body SET STORAGE EXTERNAL;
    INSERT INTO t (n, body) VALUES (1, repeat('long ', 900));"""
RULES = {"public.t": kept("body", n="key")}


@pytest.fixture(autouse=True)
def newest_programs(monkeypatch):
    monkeypatch.setenv("MASKGOV_PG_BIN", str(POSTGRES_18))


def content(database):
    return sorted(database.rows("TABLE t"))


def take_advice(said, source):
    """The source's own updates must work after every statement."""
    for statement in re.findall(r"(?:ALTER|CREATE) (?:TABLE|PUBLICATION) [^;]*;", said):
        source.run(statement)
        source.run("UPDATE t SET n = n")


@pytest.mark.parametrize("publication", ["", "CREATE PUBLICATION maskgov"])
def test_advice_for_a_generated_column_harms_nobody_and_changes_flow(world, postgres_18, monkeypatch, publication):
    source, target = postgres_18.database(KEYLESS.format("STORED") + publication), postgres_18.database()
    take_advice(world.refusal(source, target, RULES, follow={}), source)
    monkeypatch.setattr(PostgresSink, "reshape", lambda *_: pytest.fail("The table was copied again."))
    live = Live(world, source, target, RULES, fresh=postgres_18.database, content=content)

    source.run("UPDATE t SET n = 2; INSERT INTO t (n, body) VALUES (3, 'a'), (4, 'b'); DELETE FROM t WHERE n = 4")

    live.catch_up()
    assert len(content(target)) == 2
    live.cancel()


def test_a_key_that_is_generated_is_published_too(world, postgres_18):
    source = postgres_18.database("""CREATE TABLE t (n int, body text,
        id int GENERATED ALWAYS AS (n) STORED PRIMARY KEY);
        INSERT INTO t VALUES (1, 'a')""")
    job = world.job(source, postgres_18.database(), {"public.t": kept("n", "body")}, follow={})
    take_advice(world.refused(job), source)
    assert world.request(job).plan.content.follow


@pytest.mark.parametrize(
    ("kind", "more", "named"),
    [
        ("VIRTUAL", "", "its virtual column loud"),
        ("STORED", "CREATE PUBLICATION theirs FOR TABLE t", "the publication theirs leaves out"),
        (
            "STORED",
            "CREATE PUBLICATION theirs FOR TABLE t (n) WITH (publish_generated_columns = stored)",
            "the publication theirs leaves out",
        ),
    ],
)
def test_no_advice_is_given_that_would_stop_the_sources_updates(world, postgres_18, kind, more, named):
    source = postgres_18.database(f"{KEYLESS.format(kind)} ALTER TABLE t ADD PRIMARY KEY (n); {more}")
    rules = {"public.t": kept("n", body={"technique": "expression", "sql": "CAST(n AS text)"})}
    said = world.refusal(source, postgres_18.database(), rules, follow={})
    assert named in said
    take_advice(said, source)


NEWER = """CREATE EXTENSION btree_gist;
    CREATE TABLE t (n int CONSTRAINT loose CHECK (n > 0) NOT ENFORCED, twice int GENERATED ALWAYS AS (n * 2),
        id uuid DEFAULT uuidv7(), body text CONSTRAINT shaped CHECK (body IS JSON), span daterange,
        CONSTRAINT apart UNIQUE (n, span WITHOUT OVERLAPS));
    CREATE VIEW v AS SELECT JSON_VALUE(body::jsonb, '$.a') FROM t;
    CREATE TABLE plain (n int NOT NULL UNIQUE NULLS NOT DISTINCT, body text DEFAULT upper('a'));
    CREATE TABLE heir (n int NOT NULL) INHERITS (plain); CREATE TABLE other () INHERITS (plain);
    ALTER TABLE other ALTER body SET NOT NULL; INSERT INTO plain VALUES (1)"""


def test_what_an_older_target_does_not_know_is_named_in_the_plan(world, postgres, postgres_18):
    source = postgres_18.database(NEWER)
    rules = {"public.t": kept("n", "id", "body", "span"), "public.plain": kept("n", "body")}

    said = world.refusal(source, postgres.target(), rules)

    for construct in [
        "NOT ENFORCED in table constraint loose on public.t",
        "a virtual column in table column public.t.twice",
        "uuidv7() in table column public.t.id",
        "WITHOUT OVERLAPS or PERIOD in table constraint apart",
        "SQL/JSON in table constraint shaped",
        "an SQL/JSON query in view public.v",
    ]:
        assert construct in said
    assert "plain" not in said
    world.mask(source, postgres_18.target(), rules)
    world.mask(source, postgres.target(), {"public.plain": rules["public.plain"]}, tables=["public.plain"])


def test_what_the_plan_could_not_tell_blames_the_version(world, postgres, postgres_18):
    said = world.failure(
        postgres_18.database(NEWER),
        postgres.target(),
        {"public.plain": kept("n", "body")},
        tables=["public.plain", "public.heir", "public.other"],
    )
    assert "Use a target of version 18" in said
