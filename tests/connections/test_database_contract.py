"""What every database must do as a target, beyond what every store must."""

import pytest

from tests.support.sqlite import SqliteFile
from tests.support.world import kept

PERSON = "CREATE TABLE person (id int PRIMARY KEY, code int NOT NULL UNIQUE);"
RULES = {"public.person": kept("id", "code")}
PUBLISHED = "; CREATE PUBLICATION maskgov FOR ALL TABLES"
TRIGGERS = {
    "postgres": """CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
        CREATE TRIGGER ours AFTER INSERT ON person FOR EACH ROW EXECUTE FUNCTION f();
        ALTER TABLE person ENABLE ALWAYS TRIGGER ours""",
    "mariadb": "CREATE TRIGGER ours AFTER INSERT ON person FOR EACH ROW SET @fired = 1",
    "sqlite": "CREATE TRIGGER ours AFTER INSERT ON person BEGIN SELECT 1; END",
}


@pytest.fixture(params=["postgres", "mariadb", "sqlite"])
def kind(request):
    return request.param


@pytest.fixture
def new_target(world, postgres, request, kind):
    postgres.main.run("GRANT SET ON PARAMETER session_replication_role TO loader")
    if kind == "sqlite":
        return lambda script="": SqliteFile(world, script)
    return request.getfixturevalue(kind).target


def test_a_load_never_changes_the_keys_that_an_outside_table_follows(world, postgres, new_target):
    source = postgres.database(PERSON + "INSERT INTO person VALUES (1, 20), (2, 10)")
    target = new_target(PERSON + "CREATE TABLE other (id int REFERENCES person (id) ON UPDATE CASCADE)")
    job = world.job(source, target, RULES, load="upsert", match_on=["code"])

    assert "would change or break rows of" in world.refused(job)
    world.succeed(world.change(job, match_on=["id"]))


def test_no_copy_takes_the_place_of_the_streams_bookmarks(world, postgres, new_target):
    target = new_target("CREATE TABLE maskgov_streams (id int, code int)")
    names = {"public.person": "maskgov_streams"}

    for load in ("replace", "truncate"):
        said = world.refusal(postgres.database(PERSON), target, RULES, load=load, target_tables=names)
        assert "maskgov needs the name" in said


def test_both_ends_of_a_new_foreign_key_get_one_type(world, new_target):
    source = SqliteFile(
        world,
        """CREATE TABLE a (id INTEGER PRIMARY KEY); CREATE TABLE b (a REFERENCES a (id));
        INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)""",
    )
    target = new_target()

    world.mask(source, target, {"a": kept("id"), "b": kept("a")})

    assert target.rows("SELECT a FROM b") == [(1,)]


def test_the_plan_of_a_stream_names_a_trigger_that_would_fire(world, postgres, new_target, kind):
    source = postgres.database(PERSON + PUBLISHED)
    target = new_target(PERSON + TRIGGERS[kind])

    assert "would apply changes twice" in world.refusal(source, target, RULES, load="truncate", follow={})
