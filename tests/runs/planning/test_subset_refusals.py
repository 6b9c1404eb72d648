"""A subset that cannot work, or that would quote an original, is refused before anyone approves it."""

import pytest

from governance.errors import Refusal
from tests.support.subset_sources import Databases, reference, subset_job

SHOP = """
    CREATE TABLE person (id INTEGER PRIMARY KEY, email TEXT UNIQUE, nickname TEXT, country TEXT, born DATE, age INT,
        staff_number INT, is_active BOOLEAN, token TEXT UNIQUE REFERENCES token,
        lowered TEXT AS (lower(email)), initial TEXT AS (substr(lowered, 1, 9)));
    CREATE TABLE token (code TEXT NOT NULL PRIMARY KEY);
    CREATE TABLE sale (id INTEGER PRIMARY KEY, person INT NOT NULL REFERENCES person,
        token TEXT REFERENCES person (token));
    CREATE TABLE mailing (email TEXT REFERENCES person (email), person TEXT, spelt TEXT AS (email || ''));
    CREATE TABLE secret (id INTEGER PRIMARY KEY, word TEXT);
    INSERT INTO person VALUES (1, 'ida.quill@northmail.org', 'q', 'Erewhon', '1980-01-02', 44, 4711, 1, NULL)"""
MASKS = {
    "person": {"id": "key", "email": "email", "born": "date_shift", "staff_number": "key"},
    "token": {"code": "key"},
    "secret": "empty",
}


@pytest.fixture
def job_with(request, world):
    db = Databases(request, "sqlite")
    return lambda subset: db.job(db.source(SHOP), subset, MASKS, [reference("mailing.person", "person.id")])


def starting(table, condition):
    return {"start": {table: condition}}


def test_each_mistake_in_names_is_told_at_once(world, job_with):
    subset = {
        "start": {"persn": {}},
        "filter": {"person": "contry = 'NL'"},
        "cut": ["sale.person", "sale.tokn", "person.token"],
        "whole": ["sale", "secret"],
        "needed": ["sale"],
    }
    said = world.refused(job_with(subset))
    assert "start names persn, which the job does not copy" in said
    assert "person has no column contry" in said
    assert "cuts sale.person, which cannot be set to NULL" in said
    assert "cuts sale.tokn, which is no column that refers" in said
    assert "cuts person.token, but other rows refer to that column" in said
    assert "names sale as both whole and needed" in said
    assert "wants secret whole, but the rules copy it empty" in said


@pytest.mark.parametrize(
    ("table", "condition", "said"),
    [
        ("person", "email = 'x'", "person.email, which is masked"),
        ("person", "id = 1 AND NOT LOWER(Email) LIKE 'x%'", "person.email, which is masked"),
        ("person", "email = $who", "person.email, which is masked"),
        ("person", "staff_number = 1", "person.staff_number, which is masked"),
        ("person", "born = CURRENT_DATE - 16000", "person.born, which is masked"),
        ("person", "nickname = 'x' AND email = nickname", "person.email, which is masked"),
        ("person", "initial = 'x'", "person.initial, which gives away the masked person.email"),
        ("mailing", "email = 'x'", "mailing.email, which is masked"),
        ("mailing", "spelt = 'x'", "mailing.spelt, which gives away the masked mailing.email"),
        ("sale", "token = 'x'", "sale.token, which is masked"),
        ("secret", "word = 'x'", "secret.word, which is masked"),
    ],
)
def test_a_value_is_not_compared_with_a_masked_column(world, job_with, table, condition, said):
    parameters = {"who": "x"} if "$" in condition else {}
    assert said in world.refused(job_with(starting(table, condition)), parameters=parameters)


def test_surrogate_keys_and_tests_without_a_value_are_allowed(world, job_with):
    subset = {
        "start": {
            "person": "id = 1 AND email IS NOT NULL AND email <> '' AND born < CURRENT_DATE - INTERVAL '18 years'"
        },
        "filter": {"sale": "person IN (1, 2)", "mailing": "person = '1'"},
    }
    assert world.request(job_with(subset)).plan.content.subset.filter == subset["filter"]


@pytest.mark.parametrize(
    ("condition", "value", "said"),
    [
        ("id = $value", "abc", "does not suit its place, where id holds numbers"),
        ("age < 0 AND age > 'many'", None, "does not suit its place, where age holds numbers"),
        ("is_active = $value", "perhaps", "where is_active holds truths"),
        ("age > CURRENT_DATE", None, "where age holds numbers"),
        ("born > CURRENT_DATE - $value", "many", "CURRENT_DATE takes a whole number of days"),
        ("country > 5", None, "Some rows of person have a value with which"),
        ("country", None, "Some rows of person have a value with which"),
        (" OR ".join(["country = $value"] * 5), "x" * 999, "at most 4,000 characters"),
    ],
    ids=lambda given: str(given)[:20],
)
def test_a_condition_that_cannot_be_worked_out_is_refused(world, job_with, condition, value, said):
    refusal = world.refused(job_with(starting("person", condition)), parameters={"value": value} if value else {})
    assert said in refusal
    assert "Erewhon" not in refusal


@pytest.mark.parametrize(
    ("kind", "script", "condition"),
    [
        ("postgres", "CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE t (c mood)", "c = 'gald'"),
        ("mariadb", "CREATE TABLE t (c varchar(9) CHARACTER SET latin1)", "c = '😀'"),
    ],
)
def test_a_condition_that_the_source_refuses_is_refused(request, world, kind, script, condition):
    db = Databases(request, kind)
    said = world.refused(db.job(db.source(script), {"exclude": {"t": condition}}))
    assert f"The subset's exclude for {db.name('t')} cannot be tested" in said


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"follow": True}, "A subset cannot follow changes"),
        ({"delphix": {"EnvironmentId": 1}}, "A Delphix engine is handed whole tables"),
        ({"subset": starting("t.csv", "id IN (SELECT 1)")}, "IN takes a list of values"),
        ({"subset": starting("t.csv", "id = 1; DROP TABLE t")}, "subset"),
        ({"subset": starting("t.csv", "MASKED(id) = 1")}, "cannot use MASKED"),
        ({"subset": starting("t.csv", "id + 1")}, "it must be true or false"),
        ({"subset": starting("t.csv", {"percent": 0})}, "more than 0"),
    ],
)
def test_a_job_with_such_a_subset_is_not_saved(world, options, said):
    with pytest.raises(Refusal, match=said):
        world.job(world.folder(), world.folder(), {}, **{"subset": starting("t.csv", {})} | options)


def test_exclusion_is_refused_if_it_could_pass_through_a_table_that_the_job_leaves_out(world):
    source = world.folder({"a.csv": "id\n1\n", "b.csv": "id,a\n1,1\n", "c.csv": "b\n1\n"})
    references = [reference("b.csv.a", "a.csv.id"), reference("c.csv.b", "b.csv.id")]
    job = subset_job(world, source, world.folder(), {"exclude": {"a.csv": "id = 1"}}, references=references)
    assert "c.csv refers to b.csv, which the job leaves out" in world.refused(
        world.change(job, tables=["a.csv", "c.csv"])
    )
