"""Loading into what a PostgreSQL target has already."""

import threading

import pytest

from rules.keys.services import KeySpec, create_key
from runs.models import Copy, Readiness
from runs.workers import worker
from tests.support.servers import wait_for
from tests.support.world import kept

PERSON = "CREATE TABLE person (id int PRIMARY KEY, email text, score numeric(6,3));"
ROWS = "INSERT INTO person SELECT n, 'ida' || n || '@northmail.org', n FROM generate_series(1001, 1005) n;".replace(
    ", n FROM", ", 1.5 FROM"
)
RULES = {"public.person": kept("score", id="key", email="email")}
OWN_ROW = "INSERT INTO person (id, score) VALUES (1, 9);"


@pytest.fixture
def source(postgres):
    return postgres.database(PERSON + ROWS)


@pytest.mark.parametrize(
    ("load", "scores", "said"),
    [
        ("truncate", [2] * 6, "inserted: 6."),
        ("upsert", [2] * 6 + [9], "inserted: 1; updated: 5."),
        ("update", [2] * 5 + [9], "no row: 1."),
    ],
)
def test_each_mode(world, postgres, source, load, scores, said):
    target = postgres.target(PERSON + OWN_ROW)
    world.mask(source, target, RULES, load="append")
    source.run("INSERT INTO person VALUES (1006); UPDATE person SET score = 2")
    assert world.mask(source, target, RULES, load=load).checks[-1]["detail"].endswith(said)
    assert target.column("SELECT score FROM person ORDER BY 1") == scores
    assert Copy.objects.live().count() == (1 if load == "truncate" else 2)


def test_rings_identities_partitions_and_sequences(world, postgres):
    schema = """CREATE TABLE a (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, b int NOT NULL, boss int REFERENCES a,
            twice int GENERATED ALWAYS AS (b * 2) STORED);
        CREATE TABLE b (id serial PRIMARY KEY, a int NOT NULL REFERENCES a);
        ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES b;
        CREATE TABLE "0 c" (b int PRIMARY KEY REFERENCES b) PARTITION BY HASH (b);
        CREATE TABLE c1 PARTITION OF "0 c" FOR VALUES WITH (MODULUS 1, REMAINDER 0);"""
    source = postgres.database(f"""{schema} WITH x AS (INSERT INTO b VALUES (500, 700), (501, 701))
        INSERT INTO a OVERRIDING SYSTEM VALUE VALUES (700, 500, 701), (701, 501, 700);
        INSERT INTO "0 c" VALUES (500)""")
    target = postgres.target(schema)
    for load in ("upsert", "upsert", "truncate"):
        world.mask(source, target, {"public.a": {"id": "key"}, "public.b": {"id": "key"}}, load=load)
    assert (
        target.value('SELECT count(*) FROM a JOIN b ON b.id = a.b AND twice = 2 * b.id LEFT JOIN "0 c" c ON c.b = b.id')
        == 2
    )
    assert target.value("SELECT nextval('b_id_seq') > max(id) FROM b")


@pytest.mark.parametrize("load", ["upsert", "replace"])
def test_other_names_and_match_on(world, postgres, source, load):
    target = postgres.target(
        'CREATE SCHEMA qa; CREATE TABLE qa."Client%" (id bigint, "Mail" text, made date DEFAULT now())'
    )
    options = {
        "target_schema": "qa",
        "target_tables": {"public.person": "Client%"},
        "column_map": {"public.person": {"email": "Mail", "score": None}},
        **({"match_on": ["email"]} if load == "upsert" else {}),
    }
    for _ in range(2):
        world.mask(source, target, RULES, load=load, **options)
    assert (
        target.value("""SELECT count(DISTINCT id) + count(*) FROM qa."Client%" WHERE "Mail" LIKE '%@example.%'""") == 10
    )


@pytest.mark.parametrize(
    ("schema", "options", "cause"),
    [
        ("CREATE TABLE person (id int, score numeric)", {}, "has no column email"),
        ("CREATE TABLE person (id int, email text, score date)", {}, "score is numeric(6,3) in the source and date"),
        (PERSON + "ALTER TABLE person ADD x int NOT NULL", {}, "needs values for x"),
        (PERSON + "CREATE TABLE other (id int REFERENCES person)", {"load": "truncate"}, "rows of public.other"),
        (
            PERSON + "CREATE TABLE other (id int REFERENCES person ON UPDATE CASCADE)",
            {"load": "upsert", "match_on": ["email"]},
            "rows of public.other",
        ),
        (PERSON + "REVOKE INSERT ON person FROM loader", {}, "lacks the INSERT privilege"),
        (PERSON, {"column_map": {"public.person": {"mail": "x"}}}, "names public.person.mail, which the source lacks"),
        (PERSON, {"column_map": {"public.person": {"score": "id"}}}, "a column of their own"),
        (PERSON, {"target_tables": {"person": "x"}}, "names person, which the job does not copy"),
        (PERSON, {"load": "upsert", "column_map": {"public.person": {"id": None}}}, "match_on"),
        ("", {"load": "update"}, "no public.person to update"),
        (
            PERSON,
            {"after_load": "UPDATE person SET email = ';'; /* ; */ commit"},
            "Statement 2 of after_load starts with COMMIT",
        ),
    ],
)
def test_what_is_wrong_shows_in_the_plan(world, postgres, source, schema, options, cause):
    assert cause in world.refusal(source, postgres.target(schema), RULES, **{"load": "append"} | options)


SKIPS = (
    "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; CREATE TRIGGER skip BEFORE "
    "INSERT ON person FOR EACH ROW EXECUTE FUNCTION f();"
)


@pytest.mark.parametrize(
    ("more", "options", "cause"),
    [
        ("ALTER TABLE person ALTER score TYPE int", {}, "public.person.score has a number with more than 0 decimals"),
        (SKIPS, {}, "took 0 of 5 new rows"),
        ("", {"load": "upsert", "match_on": ["score"]}, "share one score"),
        ("", {"after_load": "DELETE FROM person; SELECT 1 / 0"}, "Statement 2 of after_load failed"),
        (
            "CREATE PROCEDURE p() LANGUAGE plpgsql AS 'BEGIN COMMIT; END'",
            {"after_load": "CALL p()"},
            "may not end the transaction",
        ),
        ("", {"after_load": "DO $$ BEGIN COMMIT; END $$"}, "may not end the transaction"),
    ],
)
def test_a_failed_load_leaves_the_target_as_it_was(world, postgres, source, more, options, cause):
    target = postgres.target(PERSON + "CREATE SEQUENCE s OWNED BY person.id;" + OWN_ROW + more)
    before = target.dump()
    assert cause in world.failure(source, target, RULES, **{"load": "truncate"} | options)
    assert target.dump() == before


def test_triggers_are_part_of_what_is_approved(world, postgres, source):
    target = postgres.target(PERSON)
    run = world.approve(world.request(job := world.job(source, target, RULES, load="append")))
    target.run(SKIPS)
    assert "new triggers since the plan was made: skip on public.person" in world.perform(run).problems[0]
    assert world.request(job).plan.content.target_triggers == ("skip on public.person, which runs public.f",)


@pytest.mark.parametrize("load", ["create", "append"])
def test_after_load_runs_on_the_new_data_and_changes_the_digest(world, postgres, source, load):
    target = postgres.target(PERSON if load == "append" else "")
    script = "UPDATE person SET score = 7; -- done;\nINSERT INTO person VALUES (1, $a$it's; 100%$a$);"
    run = world.succeed(job := world.job(source, target, RULES, load=load, after_load=script))
    assert target.rows("SELECT min(email) FILTER (WHERE id = 1), sum(score) FROM person") == [("it's; 100%", 35)]
    assert run.plan.content.after_load == script
    assert (
        world.request(world.change(job, load="truncate")).plan_id
        != world.request(world.change(job, load="truncate", after_load="")).plan_id
    )


def test_rows_under_two_keys_or_two_rules_never_mix(world, postgres, source):
    create_key(actor=world.user("admin"), spec=KeySpec(name="other"))
    job = world.job(source, postgres.target(), RULES)
    world.succeed(job)
    waiting = world.approve(world.request(world.change(job, load="upsert")))
    assert "another masking key" in world.refused(world.change(job, load="append", key="other"))
    world.succeed(world.change(job, load="truncate", key="other"))
    assert "another masking key" in world.perform(waiting).problems[0]
    world.succeed(job := world.change(job, load="upsert", key="other"))
    world.apply(rulesets=[{"name": job.name, "tables": {"public.person": RULES["public.person"] | {"id": "keep"}}}])
    assert "matched on public.person.id, whose rule has changed" in world.refused(job)


def test_replace_keeps_exactly_the_targets_grants(world, postgres, source):
    source.run("CREATE VIEW v AS SELECT id FROM person; CREATE FUNCTION f(int) RETURNS int RETURN 1; CREATE SEQUENCE s")
    world.mask(source, target := postgres.target(), RULES)
    target.run("""GRANT SELECT (id), INSERT ON person TO reader WITH GRANT OPTION; GRANT SELECT ON v TO PUBLIC;
        REVOKE ALL ON FUNCTION f FROM PUBLIC; GRANT USAGE ON s TO reader;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO reader""")
    query = """SELECT relname::text, relacl::text FROM pg_class WHERE relname IN ('person', 'v',
        's') UNION SELECT proname, proacl::text
        FROM pg_proc WHERE proname = 'f' UNION SELECT attname,
        attacl::text FROM pg_attribute WHERE attrelid = 'person'::regclass ORDER BY 1"""
    before = target.rows(query)
    world.mask(source, target, RULES, load="replace")
    assert target.rows(query) == before


FAMILY = """CREATE TABLE parent (id int PRIMARY KEY, code text UNIQUE); INSERT INTO parent VALUES (1, 'a');
    CREATE TABLE child (parent int REFERENCES parent); INSERT INTO child VALUES (1)"""
FAMILY_RULES = {"public.parent": kept("id", "code")}
BLOCKING = [{"load": "truncate"}, {"load": "replace", "target_schema": "copy"}]


def count_parents(target, options):
    return target.value(f"SELECT count(*) FROM {options.get('target_schema', 'public')}.parent")


@pytest.mark.parametrize("options", BLOCKING, ids=["truncate", "replace"])
def test_readers_go_on_while_a_job_loads_or_waits_for_its_pipeline(world, postgres, monkeypatch, options):
    source, target = postgres.database(FAMILY), postgres.target()
    job = world.job(source, target, FAMILY_RULES, **options)
    world.succeed(job)
    source.run("INSERT INTO parent VALUES (2, 'b')")
    target.run(f"ALTER DATABASE {target.name} SET lock_timeout = '1s'")
    seen = []

    def wait(_, readiness):
        if readiness == Readiness.CHECKED:
            seen.append(count_parents(target, options))

    monkeypatch.setattr(worker._CopyWorker, "_wait_for_pipeline", wait)
    world.succeed(job)

    assert (seen, count_parents(target, options)) == ([1], 2)


@pytest.mark.parametrize("options", BLOCKING, ids=["truncate", "replace"])
def test_readers_do_not_queue_behind_a_load_that_waits_for_a_long_one(world, postgres, options):
    source, target = postgres.database(FAMILY), postgres.target()
    job = world.job(source, target, FAMILY_RULES, **options)
    world.succeed(job)
    source.run("INSERT INTO parent VALUES (2, 'b')")
    working = threading.Thread(target=worker.perform, args=[world.approve(world.request(job)).pk])

    with target.connect() as long_reader:
        long_reader.execute(f"BEGIN; SELECT FROM {options.get('target_schema', 'public')}.parent")
        working.start()
        wait_for(lambda: target.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        assert count_parents(target, options) == 1
    working.join()

    assert count_parents(target, options) == 2


def test_a_replaced_table_gets_the_names_of_a_created_one_unless_they_are_taken(world, postgres):
    target = postgres.target()
    job = world.job(postgres.database(FAMILY), target, FAMILY_RULES, load="replace", target_schema="copy")
    world.succeed(job)
    created = target.dump()
    world.succeed(job)
    assert target.dump() == created

    target.run("ALTER INDEX copy.parent_pkey RENAME TO aside; CREATE TABLE copy.parent_pkey ()")
    world.succeed(job)
    assert "CONSTRAINT parent_pkey1 PRIMARY KEY" in target.dump()


def test_a_key_with_equal_nulls_keeps_them_under_another_name(world, postgres):
    source, target = postgres.database("CREATE TABLE t (n int UNIQUE NULLS NOT DISTINCT)"), postgres.target()
    world.mask(source, target, {"public.t": kept("n")}, target_schema="copy")
    assert "UNIQUE NULLS NOT DISTINCT (n)" in target.dump()
