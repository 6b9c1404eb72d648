"""How rules meet real catalogues."""

import pytest

from connections.catalogue import selection
from connections.stores.access import AccessPolicy
from connections.stores.sql.postgres.store import PostgresStore
from rules.resolution.resolver import Resolution
from tests.support.world import kept


@pytest.fixture(scope="module")
def resolve(postgres):
    database = postgres.database()

    def resolved(script, selected=(), **rules):
        database.run(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {script}")
        catalogue = PostgresStore(database.url, "", AccessPolicy()).catalogue(selection(selected))
        return Resolution(catalogue, {f"public.{name}": table for name, table in rules.items()}, selection(selected))

    return resolved


PAIR = "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (p int REFERENCES p);"


@pytest.mark.parametrize(
    ("script", "rules", "said"),
    [
        ("CREATE TABLE t (a int, b int)", {"t": kept("a")}, "public.t has no rule for b."),
        (PAIR, {}, "public.p has no rule for id."),
        (
            "CREATE TABLE t (a text NOT NULL)",
            {"t": {"a": "nullify"}},
            "public.t.a cannot take nullify, because it is NOT NULL",
        ),
        ("CREATE DOMAIN d AS text NOT NULL; CREATE TABLE t (a d)", {"t": {"a": "nullify"}}, "it is NOT NULL"),
        ("CREATE TABLE t (a int)", {"t": {"a": "first_name"}}, "its type is integer. Use key, card, case, "),
        ("CREATE TABLE t (a text UNIQUE)", {"t": {"a": "first_name"}}, "(a) is unique. Use key, "),
        ("CREATE TABLE t (a text); CREATE UNIQUE INDEX ON t (lower(a))", {"t": {"a": "scramble"}}, "(a) is unique"),
        (
            "CREATE TABLE t (a text, b text GENERATED ALWAYS AS (lower(a)) STORED UNIQUE)",
            {"t": {"a": "first_name"}},
            "(a) is unique",
        ),
        (
            "CREATE TABLE t (n int, a int) PARTITION BY LIST (n); CREATE TABLE u PARTITION OF t (a NOT NULL) DEFAULT",
            {"t": kept("n", a="nullify")},
            "NOT NULL",
        ),
        ("CREATE TABLE t (a text UNIQUE NULLS NOT DISTINCT)", {"t": {"a": "nullify"}}, "(a) is unique"),
        (
            "CREATE TABLE t (id int PRIMARY KEY, who int, a date, UNIQUE (who, a))",
            {"t": kept("id", "who", a="date_shift")},
            "Set its subject to who.",
        ),
        (
            "CREATE TABLE t (a date)",
            {"t": {"a": {"technique": "date_shift", "subject": "nope"}}},
            "its subject nope is not a column",
        ),
        ("CREATE TABLE t (email text)", {"t": kept("email", emial="email")}, "no such column. Did you mean email?"),
        (
            "CREATE TABLE t (a text)",
            {"t": kept("a"), "T": {"a": "email"}},
            "the source has no such table. Did you mean public.t?",
        ),
        (
            "CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a) STORED)",
            {"t": kept("a", b="key")},
            "computed by the target",
        ),
        (PAIR, {"p": kept("id"), "c": {"p": "key"}}, "public.c.p (key) refers to public.p.id (keep)"),
        (PAIR, {"p": "empty", "c": kept("p")}, "public.c.p refers to public.p, which is copied empty"),
        (PAIR, {"selected": ["public.c"]}, "public.c.p refers to public.p, whose rows the job leaves out"),
        (
            "CREATE TABLE p (id int PRIMARY KEY, d date UNIQUE); CREATE TABLE c (d date REFERENCES p (d))",
            {"p": kept("id", d="date_shift")},
            "which public.c.d cannot follow",
        ),
        (
            "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY REFERENCES a); ALTER TABLE "
            "a ADD FOREIGN KEY (id) REFERENCES b",
            {},
            "public.a has no rule for id",
        ),
    ],
)
def test_a_rule_that_cannot_work_is_named_with_the_way_out(resolve, script, rules, said):
    assert said in "\n".join(resolve(script, **rules).findings.problems)


def test_a_follower_is_not_blamed_for_its_leaders_missing_rule(resolve):
    assert len(resolve(PAIR).findings.problems) == 1


@pytest.mark.parametrize(
    ("script", "rules"),
    [
        ("CREATE TABLE t (id int PRIMARY KEY, a text, UNIQUE (id, a))", {"t": {"id": "key", "a": "last_name"}}),
        (
            "CREATE TABLE t (id int, a text); CREATE UNIQUE INDEX ON t (id) INCLUDE (a) WHERE a <> ''",
            {"t": kept("id", a="scramble")},
        ),
        ("CREATE TABLE t (who int, a date, PRIMARY KEY (who, a))", {"t": {"who": "key", "a": "date_shift"}}),
        ("CREATE TABLE t (a text UNIQUE)", {"t": {"a": "nullify"}}),
        (PAIR, {"p": {"id": "key"}, "c": {"p": "nullify"}}),
        (PAIR, {"p": "empty", "c": "empty"}),
        (PAIR, {"p": kept("id", "dropped"), "gone": kept("a")}),
        (
            "CREATE TABLE p (a int, b int GENERATED ALWAYS AS (a + 1) STORED UNIQUE); CREATE TABLE c (b int "
            "REFERENCES p (b))",
            {"p": kept("a")},
        ),
    ],
)
def test_rules_that_work_are_accepted(resolve, script, rules):
    assert resolve(script, **rules).findings.problems == []


def test_a_foreign_key_follows_a_mask_even_if_ruled_keep(resolve):
    resolution = resolve(PAIR, p={"id": "key"}, c=kept("p"))
    followed = resolution.tables[0].treatments["p"]
    assert (followed.technique, followed.follows) == ("key", "public.p.id")
    assert "public.c.p" in resolution.findings.warnings[0]


def test_joined_columns_take_the_form_that_fits_the_narrowest(resolve):
    script = "CREATE TABLE p (a text PRIMARY KEY, b text); CREATE TABLE c (a varchar(24) REFERENCES p)"
    child, parent = resolve(script, p={"a": "email", "b": "email"}).tables
    assert [child.treatments["a"].width, parent.treatments["a"].width, parent.treatments["b"].width] == [24, 24, None]
