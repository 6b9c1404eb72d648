import pytest

from maskgov.client.pull.destinations import postgres as destination
from tests.support.servers import PASSWORD, Database, wait_for
from tests.support.world import kept

SHOP = r"""
CREATE EXTENSION citext; CREATE SCHEMA sales; CREATE TYPE mood AS ENUM ('good'); CREATE DOMAIN code AS text;
CREATE FUNCTION gate() RETURNS bool LANGUAGE sql AS $body$
COPY (SELECT) TO '/nowhere';
SELECT true $body$;
CREATE OR REPLACE FUNCTION is_open() RETURNS bool LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(7) IS NOT NULL';
CREATE TABLE person (id serial PRIMARY KEY, email citext, photo oid);
CREATE TABLE sales."it's" (id int REFERENCES person, note text CHECK (public.is_open())) PARTITION BY RANGE (id);
CREATE TABLE sales.all_of_it PARTITION OF sales."it's" DEFAULT;
COMMENT ON TABLE person IS 'one
COMMIT;
\two';
INSERT INTO person (email, photo) VALUES ('ida.quill@northmail.org', lo_from_bytea(0, 'picture'));
INSERT INTO sales."it's" VALUES (1, E'\\.\nCOMMIT;');
CREATE MATERIALIZED VIEW people AS SELECT count(*) FROM person;
"""
RULES = {"public.person": kept("id", "photo", email="email"), "sales.it's": kept("id", "note")}
ROWS = 'SELECT id, lo_get(photo), note, count FROM person JOIN sales."it\'s" USING (id), people'


@pytest.fixture
def shop(laptop, postgres):
    source = postgres.database(SHOP)
    laptop.offer(source, RULES)
    return source


@pytest.mark.parametrize("kind", ["sql", "pg_dump"])
def test_a_copy_is_pulled_replaced_and_destroyed_by_a_user_without_privileges(laptop, postgres, kind):
    source, own = postgres.database(SHOP), postgres.target("CREATE EXTENSION pg_trgm; CREATE SCHEMA sales")
    own.run(f"COMMENT ON DATABASE {own.name} IS 'mine'")
    empty = own.dump("--create")
    laptop.offer(source, RULES, kind)
    assert "Destroy it by" in laptop.pull(own)
    first = own.dump()
    own.run("CREATE TABLE migrated (); UPDATE person SET email = ''")
    with own.connect():  # an idle development server
        assert "It replaced copy" in laptop.pull(own)
    assert own.dump() == first
    assert own.rows(ROWS) == source.rows(ROWS)
    assert own.value("SELECT obj_description('person'::regclass)") == "one\nCOMMIT;\n\\two"
    assert laptop.register() == ["replaced", "held"]
    assert "Emptied" in laptop.pull(own, "--destroy")
    assert own.dump("--create") == empty
    assert (laptop.register(), laptop.downloads()) == (["replaced", "destroyed"], [])


def test_a_missing_database_is_created_and_dropped_if_the_user_may(laptop, postgres, shop, monkeypatch):
    missing = Database(postgres.port, f"{shop.name}_dev")
    assert "may not create" in laptop.refusal(missing.seen_by("loader"))
    assert "OWNER TO loader" in laptop.refusal(postgres.database().seen_by("loader"))
    for name, value in {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "postgres", "PASSWORD": PASSWORD}.items():
        monkeypatch.setenv(f"PG{name}", str(value))
    laptop.pull(f"postgres:///{missing.name}")
    assert missing.rows(ROWS) == shop.rows(ROWS)
    assert "Dropped" in laptop.pull(missing, "--destroy")
    assert missing.name not in postgres.main.column("SELECT datname FROM pg_database")
    assert laptop.register() == ["destroyed"]


def test_no_database_is_touched_that_pull_did_not_fill(laptop, postgres, shop):
    pulled = postgres.database()
    laptop.pull(pulled)
    mark = pulled.value(
        "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = current_database()"
    )
    clone = postgres.database(options=f"TEMPLATE {pulled.name}")
    clone.run(f"COMMENT ON DATABASE {clone.name} IS $${mark}$$")
    pulled.run("DROP SCHEMA public, sales CASCADE; CREATE SCHEMA public; CREATE TABLE precious ()")
    scripts = ["CREATE VIEW v AS SELECT", "CREATE TYPE t AS ENUM ()", "CREATE SEQUENCE s", "SELECT lo_create(0)"]
    for other in [clone, pulled, *map(postgres.database, scripts)]:
        before = other.dump()
        assert "pull did not fill" in laptop.refusal(other)
        assert "nothing was destroyed" in laptop.refusal(other, "--destroy")
        assert other.dump() == before
    assert laptop.register() == ["held"]


def test_a_pull_that_is_blocked_or_killed_leaves_the_earlier_copy(laptop, postgres, shop, monkeypatch):
    monkeypatch.setattr(destination, "_SETTINGS", destination._SETTINGS.replace("'5s'", "'1s'"))
    own = postgres.database()
    laptop.pull(own)
    own.run("UPDATE person SET email = 'edited'")
    before = own.dump()
    with own.connect() as server, server.transaction():
        server.execute("SELECT FROM person")
        assert f"process id {server.info.backend_pid}" in laptop.refusal(own)
    with own.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        with laptop.start(own) as pull:
            wait_for(lambda: own.value("SELECT count(*) FROM pg_locks WHERE objid = 7 AND NOT granted"))
            assert "Another pull is at work" in laptop.refusal(own)
            pull.kill()
    assert own.dump() == before
    laptop.pull(own)
    assert own.value("SELECT email FROM person") != "edited"
    assert laptop.register() == ["replaced", "held"]


def test_a_restore_that_fails_leaves_nothing_and_the_register_says_so(laptop, postgres):
    laptop.offer(
        postgres.database("CREATE EXTENSION earthdistance CASCADE; CREATE TABLE t (place earth)"),
        {"public.t": kept("place")},
    )
    own = postgres.target()
    said = laptop.refusal(own)
    assert "earthdistance" in said
    assert "Nothing was changed" in said
    assert own.is_empty()
    assert (laptop.register(), laptop.downloads()) == (["destroyed"], [])


def test_no_refusal_shows_a_password(laptop, postgres, shop):
    place = f"127.0.0.1:{postgres.port}/{shop.name}"
    passwords = ["Zebra", "a@Zebra", "a/Zebra", "a#Zebra?", "%Zebra"]
    urls = [f"postgresql://loader:{password}@{place}" for password in passwords]
    for url in [*urls, f"loader:Zebra@{place}", "dbname=x password=Zebra", f"oracle://u:Zebra@{place}"]:
        assert "Zebra" not in laptop.refusal(url) + laptop.refusal(url, "--destroy") + laptop.refusal(url, url)
    assert laptop.register() == []
