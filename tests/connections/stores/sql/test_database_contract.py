"""What every database must do as a target, beyond what every store must."""

import pytest

from tests.support.servers import wait_for
from tests.support.sqlite import SqliteFile
from tests.support.streams import Live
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


# Streams


def follow(world, source, target, rules=RULES, **options):
    live = Live(world, source, target, rules, fresh=None, content=None, **options)
    wait_for(lambda: live.look().problems or live.run.stage == "Following changes", 20)
    return live


def arrive(live, query, wanted):
    wait_for(lambda: live.look().problems or sorted(live.target.rows(query)) == wanted, 20)
    assert live.run.problems == []


def test_a_trigger_that_appears_pauses_a_stream_before_it_commits(world, postgres, new_target, kind):
    live = follow(world, postgres.database(PERSON + PUBLISHED), new_target())
    live.target.run(TRIGGERS[kind])

    live.source.run("INSERT INTO person VALUES (1, 1)")

    assert "would apply changes twice" in live.paused()
    assert live.target.rows("SELECT * FROM person") == []


def test_a_stream_alters_the_table_that_it_found_in_another_letter_case(world, postgres, new_target):
    source = postgres.database('CREATE TABLE "Pet" ("Id" int PRIMARY KEY)' + PUBLISHED)
    target = new_target("CREATE TABLE pet (id int PRIMARY KEY)")
    live = follow(world, source, target, {"public.Pet": kept("Id")}, load="truncate")

    source.run('ALTER TABLE "Pet" ADD legs int; INSERT INTO "Pet" VALUES (1, 4)')
    live.start(live.next_request())

    arrive(live, "SELECT * FROM pet", [(1, 4)])


def test_a_stream_follows_a_unique_key_that_becomes_the_primary_key(world, postgres, new_target):
    live = follow(world, postgres.database(PERSON + PUBLISHED), new_target())

    live.source.run("""ALTER TABLE person DROP CONSTRAINT person_pkey, DROP CONSTRAINT person_code_key,
        ADD PRIMARY KEY (code); INSERT INTO person VALUES (1, 1), (1, 2)""")
    live.start(live.next_request())

    arrive(live, "SELECT * FROM person", [(1, 1), (1, 2)])
    with pytest.raises(Exception, match=r"(?i)unique|duplicate"):
        live.target.run("INSERT INTO person VALUES (3, 2)")


def test_a_stream_leaves_the_targets_own_not_null(world, postgres, new_target):
    source = postgres.database("CREATE TABLE person (id int PRIMARY KEY, code int)" + PUBLISHED)
    live = follow(world, source, new_target(PERSON), load="truncate")

    source.run("ALTER TABLE person ADD legs int; INSERT INTO person VALUES (1, 1, 2)")
    live.start(live.next_request())

    arrive(live, "SELECT * FROM person", [(1, 1, 2)])
    with pytest.raises(Exception, match=r"(?i)null"):
        live.target.run("INSERT INTO person VALUES (2, NULL, 2)")


def test_a_new_row_does_not_take_the_number_that_the_target_gave_an_updated_one(world, postgres, new_target, kind):
    counter = {"postgres": "serial PRIMARY KEY", "mariadb": "serial", "sqlite": "INTEGER PRIMARY KEY"}[kind]
    source = postgres.database(PERSON + "INSERT INTO person VALUES (1, 1)" + PUBLISHED)
    target = new_target(f"CREATE TABLE person (own {counter}, id int UNIQUE, code int)")
    live = follow(world, source, target, load="truncate")

    source.run("BEGIN; INSERT INTO person VALUES (2, 2); UPDATE person SET code = 7 WHERE id = 1; COMMIT")

    arrive(live, "SELECT id, code FROM person", [(1, 7), (2, 2)])
    assert target.rows("SELECT own FROM person WHERE id = 1") == [(1,)]


def test_a_cascade_leaves_a_table_that_inherits_from_the_followed_one(world, postgres, mariadb):
    postgres.main.run("GRANT SET ON PARAMETER session_replication_role TO loader")
    source = mariadb.database("""CREATE TABLE a (id int PRIMARY KEY);
        CREATE TABLE b (id int PRIMARY KEY, a int REFERENCES a (id) ON DELETE CASCADE);
        INSERT INTO a VALUES (1); INSERT INTO b VALUES (1, 1)""")
    live = follow(world, source, postgres.target(), {"a": kept("id"), "b": kept("id", "a")})
    live.target.run("CREATE TABLE archive () INHERITS (b); INSERT INTO archive VALUES (7, 1)")

    source.run("DELETE FROM a")

    arrive(live, "SELECT * FROM ONLY b", [])
    assert live.target.rows("TABLE archive") == [(7, 1)]
