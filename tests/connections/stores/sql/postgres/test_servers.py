"""The servers that users really have: behind poolers, managed, cloned or replicated."""

from contextlib import closing

import pytest

from connections.services import check_connection
from connections.stores.sql.postgres import server as server_module
from governance.errors import Refusal
from tests.support.servers import PASSWORD, Database, Postgres, pgbouncer, system_programs
from tests.support.world import kept

PERSON = """CREATE TABLE person (id int PRIMARY KEY, email text);
    INSERT INTO person VALUES (1, 'ida.quill@northmail.org');"""
RULES = {"public.person": kept("id", email="email")}
LEFT_BEHIND = "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name' ORDER BY 1"


@pytest.mark.parametrize("mode", ["session", "transaction", "statement"])
def test_a_pooler_is_named_and_nothing_is_left_on_its_connection(world, postgres, mode):
    with pgbouncer(postgres, mode) as port:
        source = Database(port, postgres.database(PERSON).name)
        target = Database(port, postgres.database().name)
        job = world.job(source, target, RULES)
        before = [source.column(LEFT_BEHIND), target.column(LEFT_BEHIND)]

        for connection in (job.source, job.target):
            with pytest.raises(Refusal, match="is a connection pooler, such as PgBouncer"):
                check_connection(actor=world.engineer, connection=connection)
        assert world.refused(job).count("connection pooler") == 2

        assert [source.column(LEFT_BEHIND), target.column(LEFT_BEHIND)] == before
        source.run("UPDATE person SET id = 2")


def test_a_proxy_that_only_hides_the_process_number_is_no_pooler(world, postgres, monkeypatch):
    monkeypatch.setattr(server_module.psycopg.ConnectionInfo, "backend_pid", 0)
    target = postgres.target()
    world.mask(postgres.database(PERSON), target, RULES)
    assert target.column("SELECT id FROM person") == [1]


@pytest.mark.parametrize("connections", [1, 2], ids=["psql", "pg_dump"])
def test_a_program_that_cannot_log_in_gives_its_reason(world, postgres, connections):
    user, source = f"limited{connections}", postgres.database(PERSON)
    source.run(f"CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    run = world.approve(world.request(world.job(source.seen_by(user), postgres.target(), RULES)))
    source.run(f"ALTER ROLE {user} CONNECTION LIMIT {connections}")

    assert "Raise that CONNECTION LIMIT" in world.perform(run).retries[0]["problems"][0]


def test_the_systems_certificate_authorities_are_used_by_every_program(world, monkeypatch):
    monkeypatch.delenv("MASKGOV_PG_BIN", raising=False)
    with closing(Postgres(programs=system_programs())) as server:
        certificate = server.offer_tls()
        url, target = server.database(PERSON).url + "?sslrootcert=system", server.target()

        assert "TLS with" in world.refusal(url, target, RULES)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert "TLS with" in world.refusal(url.replace("127.0.0.1", "localhost"), target, RULES)
        assert "Set sslmode to verify-full" in world.refusal(url + "&sslmode=require", target, RULES)
        world.mask(url, target, RULES)


@pytest.fixture(scope="module")
def primary():
    with closing(Postgres()) as server:
        yield server


def test_a_clone_is_a_target_only_once_its_administrator_has_marked_it(world, primary):
    source = primary.database(PERSON)
    with closing(Postgres(standby_of=primary)) as restored:
        restored.promote()
        clone = Database(restored.port, source.name)
        job = world.job(source, clone, RULES, load="replace")
        marker = f"""COMMENT ON DATABASE "{source.name}" IS 'maskgov clone: staging';"""

        assert marker in world.refused(job)
        clone.run(marker)
        world.succeed(job)
        assert clone.rows("TABLE person") != source.rows("TABLE person") == [(1, "ida.quill@northmail.org")]


def test_a_marker_does_not_open_the_way_to_the_source_or_its_origin(world, postgres):
    source = postgres.database(PERSON)
    source.run(f"COMMENT ON DATABASE {source.name} IS 'maskgov clone: staging'")
    said = world.refusal(source, source.url.replace("127.0.0.1", "localhost"), RULES, load="replace")
    assert "Remove that comment to use it as a source" in said


def test_a_replicas_unlogged_table_is_named_and_can_be_copied_empty(world, postgres, primary):
    source = primary.database(f"""{PERSON} CREATE SEQUENCE free; SELECT nextval('free');
        CREATE UNLOGGED TABLE cache (id serial, n int PRIMARY KEY); INSERT INTO cache (n) VALUES (1)""")
    with closing(Postgres(standby_of=primary)) as standby:
        replica, target = Database(standby.port, source.name), postgres.target()

        said = world.refusal(replica, target, RULES | {"public.cache": kept("id", "n")})
        assert "public.cache is unlogged, so a replica lacks its rows" in said
        for _ in range(2):
            world.mask(replica, target, RULES | {"public.cache": "empty"}, load="replace")
        assert (target.column("SELECT id FROM person"), target.rows("TABLE cache")) == ([1], [])


def test_an_extension_that_the_catalogue_denies_is_tried(world, postgres):
    """A managed server allows it through a hook, of which the catalogue knows nothing."""
    source, target = postgres.database("CREATE EXTENSION citext; CREATE TABLE t (a citext)"), postgres.target()
    target.seen_by("postgres").run("""SET allow_system_table_mods = on;
        ALTER VIEW pg_available_extension_versions RENAME TO truthful;
        CREATE VIEW pg_catalog.pg_available_extension_versions AS SELECT name, version, false AS trusted, superuser
        FROM truthful; GRANT SELECT ON pg_available_extension_versions TO PUBLIC""")
    run = world.request(world.job(source, target, {"public.t": kept("a")}))
    assert target.column("SELECT extname FROM pg_extension") == ["plpgsql"]

    assert world.perform(world.approve(run)).problems == []
    assert "citext" in target.column("SELECT extname FROM pg_extension")


PLATFORM = """CREATE SCHEMA auth; GRANT USAGE ON SCHEMA auth TO PUBLIC;
    CREATE FUNCTION auth.uid() RETURNS int STABLE LANGUAGE sql AS 'SELECT {}'; COMMENT ON FUNCTION auth.uid IS 'who';
    CREATE TABLE auth.users (id int DEFAULT auth.uid());"""


def test_a_function_that_the_platform_gives_the_target_is_used_as_it_is(world, postgres):
    source = postgres.database(f"""{PLATFORM.format(1)} {PERSON} ALTER TABLE person ALTER id SET DEFAULT auth.uid();
        CREATE POLICY own ON person USING (id = auth.uid())""")
    target = postgres.target()
    target.seen_by("postgres").run(PLATFORM.format(2))

    for load in ("create", "replace"):
        run = world.mask(source, target, RULES, tables=["public.*"], load=load)
        assert "uses the target's own auth.uid()" in " ".join(run.notes.warnings)
        assert target.rows("SELECT auth.uid(), qual FROM pg_policies") == [(2, "(id = auth.uid())")]


def test_a_function_that_an_earlier_run_made_is_still_replaced(world, postgres):
    source, target = postgres.database(PLATFORM.format(1) + PERSON + "DROP TABLE auth.users"), postgres.target()
    job = world.job(source, target, RULES, load="replace")
    world.succeed(job)
    source.run("CREATE OR REPLACE FUNCTION auth.uid() RETURNS int LANGUAGE sql AS 'SELECT 3'")
    world.succeed(job)
    assert target.value("SELECT auth.uid()") == 3


def test_an_extension_in_another_schema_is_named_in_the_plan(world, postgres):
    source = postgres.database("CREATE EXTENSION citext; CREATE TABLE t (a citext)")
    target = postgres.database("CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions")
    job, advice = world.job(source, target, {"public.t": kept("a")}), "ALTER EXTENSION citext SET SCHEMA public;"

    assert advice in world.refused(job)
    target.run(advice)
    world.succeed(job)


def test_large_objects_that_cannot_be_read_are_named_in_the_plan(world, postgres):
    source = postgres.database("""CREATE TABLE t AS SELECT lo_from_bytea(70001, 'a') AS logo,
        lo_from_bytea(0, 'b') AS scan;
        GRANT SELECT ON LARGE OBJECT 70001 TO reader""").seen_by("reader")
    said = world.refusal(source, postgres.target(), {"public.t": kept("logo", "scan")})
    assert "public.t.scan refers to large objects" in said
    assert "logo" not in said
    world.mask(source, postgres.target(), {"public.t": kept("logo", scan="nullify")})
