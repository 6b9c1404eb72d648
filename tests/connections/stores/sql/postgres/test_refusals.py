"""What is refused before anything is written, and what a failure leaves behind."""

import pytest

from runs.models import State
from tests.support.servers import PASSWORD, free_port
from tests.support.world import kept

PERSON = """CREATE TABLE person (id serial PRIMARY KEY, email text UNIQUE);
    INSERT INTO person (email) SELECT 'ida.quill' || n || '@northmail.org' FROM generate_series(1, 50) n;"""
RULES = {"public.person": {"id": "key", "email": "email"}}


@pytest.fixture(scope="module")
def source(postgres):
    return postgres.database(PERSON)


def test_each_way_of_not_connecting_is_named(world, postgres, source):
    target = postgres.target()
    causes = {
        source.url.replace(str(source.port), str(free_port())): "Could not connect to 127.0.0.1",
        source.url.replace(PASSWORD, "Wrong-secret"): "refused the log-in of postgres",
        source.url.replace(f":{PASSWORD}", ""): "wants a password",
        source.url + "x": f"has no database {source.name}x",
        source.url + "?sslmode=require": "TLS with",
    }
    for url, cause in causes.items():
        said = world.refusal(url, target, RULES)
        assert cause in said
        assert PASSWORD not in said
        assert "Wrong-secret" not in said


def test_the_operators_own_password_is_not_lent_out(world, postgres, source, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert "wants a password" in world.refusal(source.url.replace(f":{PASSWORD}", ""), postgres.target(), RULES)


def test_an_old_pg_dump_is_named(world, postgres, source, tmp_path, monkeypatch):
    for name in ("pg_dump", "pg_restore", "psql"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'pg_dump (PostgreSQL) 11.2'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("MASKGOV_PG_BIN", str(tmp_path))
    assert "pg_dump here is version 11, older than the server" in world.refusal(source, postgres.target(), RULES)


def test_missing_privileges_are_all_named_at_once(world, postgres, source):
    said = world.refusal(source.seen_by("loader"), postgres.database().seen_by("reader"), RULES)
    assert "loader lacks the SELECT privilege on public.person, public.person_id_seq" in said
    assert "GRANT ALL ON SCHEMA public TO reader" in said


def test_an_extension_that_the_target_cannot_install_is_named(world, postgres):
    source = postgres.database("CREATE EXTENSION pg_buffercache; CREATE VIEW v AS TABLE pg_buffercache;" + PERSON)
    assert "cannot install the extension pg_buffercache" in world.refusal(source, postgres.target(), RULES)


def test_the_source_is_refused_under_another_name(world, source):
    assert "under another name" in world.refusal(
        source, source.url.replace("127.0.0.1", "localhost"), RULES, load="replace"
    )


def test_another_jobs_source_is_refused_as_a_target(world, postgres, source):
    other = postgres.database(PERSON)
    world.request(world.job(other, postgres.target(), RULES))
    assert "A source is never written" in world.refusal(
        source, other.url.replace("127.0.0.1", "localhost"), RULES, load="replace"
    )


def test_create_refuses_a_table_that_exists(world, postgres, source):
    assert "already has table public.person" in world.refusal(source, postgres.target("CREATE TABLE person ()"), RULES)


def test_a_table_that_appears_after_approval_is_not_replaced(world, postgres, source):
    target = postgres.target()
    run = world.approve(world.request(world.job(source, target, RULES)))
    target.run("CREATE TABLE person AS SELECT 'ours' AS note")
    assert world.perform(run).state == State.FAILED
    assert target.rows("TABLE person") == [("ours",)]


@pytest.mark.parametrize(
    "bystander",
    [
        "CREATE VIEW bystander AS TABLE person",
        "CREATE TABLE bystander (id int REFERENCES person)",
        "CREATE TABLE bystander () INHERITS (person)",
        "CREATE TABLE bystander (id int DEFAULT nextval('person_id_seq'))",
        "CREATE TABLE bystander (who person[])",
    ],
)
def test_replace_refuses_to_break_what_the_plan_does_not_name(world, postgres, source, bystander):
    assert "public.bystander" in world.refusal(source, postgres.target(PERSON + bystander), RULES, load="replace")


def test_a_failed_replace_leaves_the_target_as_it_was_and_quotes_no_row(world, postgres, caplog):
    source = postgres.database(
        PERSON + "ALTER TABLE person ADD tag text DEFAULT 'Canary', ADD CONSTRAINT ours CHECK (email ~ 'northmail')"
    )
    target = postgres.target("CREATE TABLE person AS SELECT 1 AS old; CREATE TABLE other ()")
    before = target.dump()
    run = world.attempt(world.job(source, target, {"public.person": kept("id", "tag", email="email")}, load="replace"))
    assert "check violation (23514), table person, constraint ours" in run.problems[0]
    assert run.checks[-1]["passed"] is False
    assert "Canary" not in f"{run.problems}{run.checks}{caplog.text}"
    assert target.dump() == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("ALTER TABLE person ADD passport text", "column public.person.passport is new"),
        ("ALTER TABLE person ALTER id TYPE bigint", "column public.person.id was integer and is now bigint"),
        ("CREATE TABLE extra ()", "table public.extra is new"),
        ("CREATE VIEW extra AS TABLE person", "view public.extra is new"),
        ("ALTER TABLE person DROP CONSTRAINT person_email_key", "the keys of public.person have changed"),
    ],
)
def test_drift_after_the_request_stops_the_run(world, postgres, change, named):
    source, target = postgres.database(PERSON), postgres.target()
    run = world.approve(world.request(world.job(source, target, RULES)))
    source.run(change)
    assert named in world.perform(run).problems[0]
    assert target.is_empty()


def test_new_rows_and_partitions_do_not_change_the_digest(world, postgres):
    source = postgres.database(
        "CREATE TABLE t (n int PRIMARY KEY) PARTITION BY LIST (n); CREATE TABLE a PARTITION OF t FOR VALUES IN (1)"
    )
    job = world.job(source, postgres.target(), {"public.t": kept("n")})
    before = world.request(job).plan_id
    source.run("CREATE TABLE b PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (2); ANALYZE")
    assert world.request(job).plan_id == before


def test_replace_drops_a_partition_that_it_made_but_not_one_added_in_the_target(world, postgres):
    source = postgres.database(
        "CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE TABLE old PARTITION OF t FOR VALUES IN (1)"
    )
    target, rules = postgres.target(), {"public.t": kept("n")}
    world.mask(source, target, rules)
    source.run("DROP TABLE old")
    world.mask(source, target, rules, load="replace")
    target.run("CREATE TABLE fixtures PARTITION OF t DEFAULT")
    assert "would drop the partition public.fixtures" in world.refusal(source, target, rules, load="replace")


def test_a_sources_table_does_not_replace_the_streams_bookmarks(world, postgres):
    source = postgres.database("CREATE TABLE maskgov_streams AS SELECT 'theirs' AS stream")
    target = postgres.target()
    target.run("CREATE TABLE maskgov_streams AS SELECT 'ours' AS stream")

    said = world.refusal(source, target, {"public.maskgov_streams": kept("stream")}, load="replace")

    assert "maskgov needs the name public.maskgov_streams" in said
