"""Tables are built beside the target's own, in pieces, and swapped in."""

import threading

import pytest

from connections.stores.sql.postgres import reader
from connections.stores.sql.postgres.restore import shadow_keys, shadows
from connections.stores.sql.postgres.restore.shadow_schema import Respelling
from connections.stores.sql.postgres.restore.shadow_writer import PostgresShadowWriter
from runs.engine.copy import chunks
from runs.engine.copy.chunks import PieceCopier
from runs.models import Chunk, Run, State
from runs.workers import spreading, worker
from runs.workers.spreading import SharedChunkQueue
from tests.support.servers import wait_for
from tests.support.world import kept

SCHEMA = """
CREATE SCHEMA "Odd. Name"; CREATE TYPE "Odd. Name".mood AS ENUM ('calm', 'public.cross');
CREATE DOMAIN code AS text CHECK (VALUE <> 'public.x'); CREATE SEQUENCE "it's" START 7;
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS $$SELECT $1 * 2 -- it's doubled
$$;
CREATE TABLE person (id serial PRIMARY KEY, email citext UNIQUE, mood "Odd. Name".mood DEFAULT 'calm', tag code,
    n bigint DEFAULT nextval('"it''s"'), double int GENERATED ALWAYS AS (twice(id)) STORED);
CREATE INDEX ON person (twice(id)) WHERE mood = 'public.cross'; COMMENT ON TABLE person IS 'public.person';
CREATE TABLE "Odd. Name".sale (id int GENERATED ALWAYS AS IDENTITY, person int REFERENCES person, part int,
    PRIMARY KEY (id, part)) PARTITION BY LIST (part);
CREATE TABLE one PARTITION OF "Odd. Name".sale FOR VALUES IN (1);
    CREATE TABLE rest PARTITION OF "Odd. Name".sale DEFAULT;
CREATE TABLE heir (more int) INHERITS (person);
CREATE VIEW buyers AS SELECT DISTINCT public.id FROM person public JOIN "Odd. Name".sale s ON s.person = public.id;
INSERT INTO person (email) SELECT 'ida.quill' || n || '@northmail.org' FROM generate_series(1, 900) n;
INSERT INTO "Odd. Name".sale (person, part) SELECT 1 + n % 900, n % 3 FROM generate_series(1, 2000) n
"""
RULES = {
    "public.person": kept("mood", "tag", "n", id="key", email="email"),
    "Odd. Name.sale": kept("part", id="key"),
    "public.heir": kept("more"),
}
SHADOWS = "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'maskgov_shadow%'"


@pytest.fixture
def case(world, postgres, monkeypatch):
    monkeypatch.setattr(reader, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(shadows, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(shadow_keys, "PIECE_BYTES", 20_000)
    monkeypatch.setattr(chunks, "_SMALL", 20_000)
    source, target = postgres.database(f"CREATE EXTENSION citext; {SCHEMA}"), postgres.target("CREATE EXTENSION citext")
    return source, target, world.job(source.seen_by("reader"), target, RULES, load="replace")


def before_swap(monkeypatch, action):
    swap = PostgresShadowWriter.swap
    monkeypatch.setattr(PostgresShadowWriter, "swap", lambda writer: (action(), swap(writer))[1])


def test_the_copy_is_the_same_as_from_one_transaction(world, postgres, case, monkeypatch):
    source, target, job = case
    plain, seen = postgres.database("CREATE PUBLICATION everything FOR ALL TABLES"), []
    target.run("ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO reader")
    before_swap(monkeypatch, lambda: seen.append((plain.value(SHADOWS), target.value(SHADOWS))))
    world.mask(source, plain, RULES)
    assert Run.objects.get().notes.write_method.startswith("The copy is built in place")

    for _ in range(2):
        assert world.succeed(job).notes.write_method.startswith("The copy is built in shadow tables")
        assert sorted(target.dump().splitlines()) == sorted(plain.dump("--no-publications").splitlines())

    assert seen == [(0, 3), (0, 3)]
    assert "reader=r" in target.value("SELECT relacl::text FROM pg_class WHERE oid = 'person'::regclass")
    assert not Chunk.objects.exists()


def test_readers_see_the_old_rows_until_the_swap_even_behind_a_long_reader(world, case, monkeypatch):
    source, target, job = case
    world.succeed(job)
    source.run("INSERT INTO person (email) VALUES ('new@northmail.org')")
    run, swapping = world.approve(world.request(job)), threading.Event()
    before_swap(monkeypatch, swapping.set)

    with target.connect() as long_reader:
        long_reader.execute("BEGIN; SELECT FROM buyers")
        (working := threading.Thread(target=worker.perform, args=[run.pk])).start()
        assert swapping.wait(30)
        wait_for(lambda: target.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        assert target.value("SELECT count(*) FROM person") == 900
    working.join()

    assert target.value("SELECT count(*) FROM person") == 901


@pytest.mark.parametrize("fault", ["UPDATE person SET tag = email", "ALTER TABLE person ADD CHECK (email LIKE 'ida%')"])
def test_a_failure_leaves_no_shadow(world, case, fault):
    source, target, job = case
    source.run(fault)
    before = target.dump()

    assert world.attempt(job).state == State.FAILED
    assert target.dump() == before


def test_only_names_are_respelt():
    respell = Respelling({"public": "s", '"A.b"': "t"}, frozenset({"public.citext"}))
    same = """ -- public.a\n'public.a' $x$ public.a $$ $x$ "public.a" mypublic.a public.citext OPERATOR(public.=) """

    assert respell(same) == same
    assert respell("""public.a "A.b"."c""d" 'public."e''f"'::regclass""") == """s.a t."c""d" 's."e''f"'::regclass"""


def test_a_chunk_that_is_done_again_is_there_once_and_its_leak_is_still_seen(world, case, monkeypatch, settings):
    source, target, job = case
    settings.CELERY_BROKER_URL = "memory://"
    post, outcomes = SharedChunkQueue.post, []

    def post_and_help(chunk_queue, *arguments):
        post(chunk_queue, *arguments)
        spreading._Helper(chunk_queue._run).help()
        outcomes.append(Chunk.objects.exclude(sealed_outcome="").count())
        Chunk.objects.filter(number__gt=0).update(holder="", heartbeat_at=None, sealed_outcome="")  # it died unheard

    monkeypatch.setattr(SharedChunkQueue, "post", post_and_help)
    world.succeed(job)
    assert (target.value("SELECT count(*) FROM person"), outcomes[0] > 3) == (900, True)

    source.run("UPDATE person SET tag = 'ida.quill7@northmail.org' WHERE id = 1")
    monkeypatch.setattr(
        SharedChunkQueue,
        "post",
        lambda chunk_queue, *given: (post(chunk_queue, *given), spreading._Helper(chunk_queue._run).help()),
    )
    assert "public.person.tag holds" in world.attempt(job).problems[0]


def test_a_source_gets_no_more_readers_than_it_allows(world, case, monkeypatch):
    _, _, job = case
    world.demand(job, most_readers=2)
    move, held = PieceCopier.copy, []
    monkeypatch.setattr(
        PieceCopier, "copy", lambda *given: (held.append(Chunk.objects.exclude(holder="").count()), move(*given))
    )
    other = world.approve(world.request(world.job(case[0], world.folder(), RULES)))
    Run.objects.filter(pk=other.pk).update(state=State.RUNNING)
    Chunk.objects.create(run=other, number=0, pieces=[], holder="own")

    world.succeed(job)

    assert set(held) == {2}


@pytest.mark.parametrize(("room", "swaps"), [(5, 0), (4, 1)])
def test_a_small_copy_takes_shadows_only_if_it_cannot_lock_all_at_once(world, postgres, monkeypatch, room, swaps):
    seen = []
    monkeypatch.setattr(shadows, "_ROOM_FOR_LOCKS", f"SELECT {room}")
    before_swap(monkeypatch, lambda: seen.append(True))

    world.mask(postgres.database("CREATE TABLE t (id int PRIMARY KEY)"), postgres.target(), {"public.t": kept("id")})

    assert len(seen) == swaps


def test_of_a_large_table_only_the_columns_of_indexes_and_keys_are_analysed(world, postgres, case):
    _, target, job = case

    world.succeed(job)

    analysed = "SELECT array_agg(DISTINCT attname::text) FROM pg_stats WHERE tablename = '{}'"
    assert target.value(analysed.format("person")) == ["email", "id"]
    assert target.value(analysed.format("sale")) == ["id", "part", "person"]
