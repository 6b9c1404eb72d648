"""Masking at capture, and applying what was masked there."""

import json
import random

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db.models import F

from connections.stores.files.debezium import chain, events, writing
from connections.stores.files.places.folder import Folder
from connections.stores.sql.postgres.replication import listener
from governance.audit import signatures
from governance.audit.signatures import public_key
from governance.errors import TransientRefusal
from runs.engine.stream import known_values
from runs.lifecycle.streams import services
from runs.models import Run
from runs.workers.streams import follower
from tests.runs.engine.stream.test_streams import RULES, SHOP, content, random_statement
from tests.support.places.buckets import Prefix
from tests.support.servers import wait_for
from tests.support.streams import Live
from tests.support.trails import address, event
from tests.support.world import kept

SMALL = """CREATE TABLE person (id int PRIMARY KEY, email text); INSERT INTO person VALUES (1, 'ida@northmail.org');
CREATE PUBLICATION maskgov FOR ALL TABLES"""
SMALL_RULES = {"public.person": kept("id", email="email")}


@pytest.fixture(autouse=True)
def quickly(postgres, monkeypatch):
    postgres.main.run("GRANT SET ON PARAMETER session_replication_role TO loader; ALTER ROLE reader REPLICATION")
    monkeypatch.setattr(writing, "_REST_SECONDS", 0)
    monkeypatch.setattr(events, "MOMENT", 0.05)
    monkeypatch.setattr(follower, "_WAITS", [0.05] * 200)


class Relay:
    """PostgreSQL to a trail. A place is a source or a target, so it is applied from a copy of the trail."""

    def __init__(self, world, postgres, script=SMALL, rules=SMALL_RULES):
        self.world, self.postgres, self.owner = world, postgres, postgres.database(script)
        self.written, self.shipped = world.folder(), world.folder()
        source, self.target = self.owner.seen_by("reader"), postgres.target()
        self.capture = Live(world, source, address(self.written), rules, fresh=postgres.target, content=self.content)

    def content(self, place):
        """The trail's is what has been applied from it."""
        self.ship()
        assert self.applying.look().problems == []
        return content(self.target if isinstance(place, str) else place)

    def files(self):
        return sorted(self.written.path.glob("maskgov-0*/*.jsonl"))

    def ship(self):
        for path in self.files():
            if not (self.shipped.path / (name := path.relative_to(self.written.path))).exists():
                self.shipped.write(".part", path.read_bytes())
                (self.shipped.path / name).parent.mkdir(exist_ok=True)
                (self.shipped.path / ".part").rename(self.shipped.path / name)

    def apply(self, rules=None, **options):
        self.ship()
        self.applying = Live(
            self.world, address(self.shipped), self.target, rules or {}, fresh=None, content=None, **options
        )
        return self.applying

    def commit(self, statement):
        count = len(self.files())
        self.owner.run(statement)
        return wait_for(lambda: self.files()[count:], 20)[0]


def test_random_transactions_and_kills_go_through_a_trail_and_end_as_a_fresh_copy(world, postgres, monkeypatch):
    rng, faults, publish = random.Random(3), random.Random(3), writing.TrailSink._publish
    monkeypatch.setattr(listener, "_MOST_CHANGES", 10)  # so that transactions are cut into chunks
    monkeypatch.setattr(events, "MOST_CHANGES", 7)
    for module in (chain, writing):
        monkeypatch.setattr(module, "FILES_IN_FOLDER", 3)

    def unsure_publish(sink, seal):
        if (luck := faults.random()) > 0.15:
            publish(sink, seal)
        if luck < 0.3:
            raise TransientRefusal("The answer was lost.")

    monkeypatch.setattr(writing.TrailSink, "_publish", unsure_publish)
    relay = Relay(world, postgres, SHOP, RULES)
    world.mask(relay.capture.source, relay.target, RULES)  # for its triggers and computed columns
    relay.apply(load="truncate")
    for _ in range(50):
        relay.owner.run(f"BEGIN; {'; '.join(random_statement(rng) for _ in range(rng.randint(1, 6)))}; COMMIT")
        relay.ship()
        if (luck := rng.random()) < 0.08:
            name = rng.choice([relay.owner, relay.target]).name
            postgres.main.run(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
        elif luck < 0.16:  # another worker takes over while the first is still at it
            run = rng.choice([relay.capture, relay.applying]).run
            Run.objects.filter(pk=run.pk).update(attempt=F("attempt") + 1, heartbeat_at=None)
            follower.claim_stream(run.pk)

    relay.capture.catch_up()
    assert not any(b"northmail" in path.read_bytes() for path in relay.files())


def test_events_are_in_debeziums_envelope_and_every_type_arrives(world, postgres, web_as):
    relay = Relay(
        world,
        postgres,
        """CREATE TABLE thing (id int PRIMARY KEY, ok bool, sum numeric(8, 2), at timestamptz, day date, raw bytea,
            doc json, part float8, "a ""b" text);
        CREATE TABLE tag (id int PRIMARY KEY);
        INSERT INTO thing VALUES (1, true, 12.5, '2024-03-01 10:00:00.25+02', '2024-03-01', '\\x00ff', 'null', 'NaN',
            '__debezium_unavailable_value');
        CREATE PUBLICATION maskgov FOR ALL TABLES""",
        {"public.thing": kept("id", "ok", "sum", "at", "day", "raw", "doc", "part", 'a "b'), "public.tag": kept("id")},
    )
    later = relay.commit(
        "INSERT INTO tag VALUES (1); UPDATE thing SET id = 2, ok = false; DELETE FROM tag; TRUNCATE tag"
    )

    first = json.loads(relay.files()[0].read_text().splitlines()[0])
    assert (first["op"], first["source"]["schema"], first["source"]["table"]) == ("r", "public", "thing")
    assert list(first["after"].values())[:7] == [1, True, 12.5, "2024-03-01T08:00:00.25Z", "2024-03-01", "AP8=", "null"]
    *changes, _ = map(json.loads, later.read_text().splitlines())
    assert [(c["op"], c["before"]) for c in changes] == [("c", None), ("u", {"id": 1}), ("d", {"id": 1}), ("t", None)]
    applying = relay.apply({"public.thing": {"id": "key"}})
    relay.capture.catch_up()
    page = web_as("officer").get(f"/admin/runs/run/{applying.run.pk}/").text
    assert f"signed as masked, by the key {public_key()} for the plan {relay.capture.run.plan_id}" in page
    assert "rules are not used" in page


def test_a_schema_change_is_described_in_the_trail_and_approved_at_both_ends(world, postgres):
    relay = Relay(world, postgres)
    applying = relay.apply()
    relay.owner.run("""ALTER TABLE person ADD phone text; UPDATE person SET phone = '(617) 555-0142';
        CREATE TABLE pet (id int PRIMARY KEY); INSERT INTO pet VALUES (1)""")
    relay.capture.start(relay.capture.next_request())
    wait_for(lambda: relay.files()[1:], 20)
    relay.commit("INSERT INTO person VALUES (2, 'ben@northmail.org')")
    relay.ship()

    assert "column public.person.phone is new" in applying.paused()
    applying.start(applying.next_request())
    wait_for(lambda: relay.target.value("SELECT to_regclass('pet')") or applying.look().problems, 20)
    relay.capture.catch_up()


def test_an_altered_unsigned_missing_or_moved_file_pauses_the_stream(world, postgres):
    relay = Relay(world, postgres)
    applying = relay.apply()
    wait_for(lambda: relay.target.value("SELECT count(*) FROM person"), 20)
    second, third = (relay.commit(f"INSERT INTO person VALUES ({n})").read_bytes() for n in (2, 3))
    other = Relay(world, postgres).commit("INSERT INTO person VALUES (4)").read_bytes()

    for number, written, said in [
        (3, third, "000000000002.jsonl in the trail is missing"),
        (2, second.replace(b'"id":2', b'"id":7'), "has been altered"),
        (2, second.replace(b'"commits":1', b'"commits":2'), "has been altered"),
        (2, second.splitlines(keepends=True)[0], "is not signed"),
        (2, third, "is out of order"),
        (2, other, "does not follow from the file before it"),
    ]:
        relay.shipped.write(".part", written)
        (relay.shipped.path / ".part").rename(relay.shipped.path / chain.name_of(number))
        if number == 2:
            services.resume_run(actor=world.engineer, run=applying.run)
        assert said in applying.paused()
        assert relay.target.column("SELECT id FROM person") == [1]
    relay.shipped.write(chain.name_of(2), second)
    services.resume_run(actor=world.engineer, run=applying.run)
    relay.capture.catch_up()


def test_only_a_trusted_key_makes_a_trail_count_as_masked(world, postgres, settings, monkeypatch):
    with monkeypatch.context() as elsewhere:
        key = Ed25519PrivateKey.generate()
        elsewhere.setattr(signatures, "_signing_key", lambda: key)
        relay, writers_key = Relay(world, postgres), public_key()
        relay.capture.cancel()
    relay.ship()
    job = world.job(address(relay.shipped), relay.target, {}, follow={})
    assert f"the key {writers_key}, which is not trusted" in world.refused(job)
    settings.MASKGOV_TRAIL_KEYS = [writers_key]
    run = world.approve(world.request(world.change(job, ruleset=None)))

    (relay.shipped.path / chain.name_of(1)).unlink()
    relay.shipped.write(
        "1.json",
        event("r", after={"id": 1, "email": "ida@northmail.org"}, table="person", key={"id": 1}).replace(
            "HR", "public"
        ),
    )
    assert f"signature by the key {writers_key}" in world.perform(run).problems[0]
    assert "has no rule for id, email" in world.refused(job)


def test_a_trail_needs_follow_and_goes_on_only_with_replace(world, postgres):
    relay = Relay(world, postgres)
    capture = relay.capture
    capture.cancel()
    assert "already has a trail" in world.refused(capture.job)
    assert "Give the job follow" in world.refused(world.change(capture.job, follow=None, load="replace"))
    relay.apply()
    relay.owner.run("UPDATE person SET id = 5")

    capture.start(world.request(world.change(capture.job, follow={}, load="replace")))
    capture.catch_up()


def test_small_commits_share_a_file_and_the_last_is_found_without_a_listing(world, postgres, monkeypatch):
    monkeypatch.setattr(writing, "_REST_SECONDS", 1)
    monkeypatch.setattr(Folder, "files", None)
    relay = Relay(world, postgres)
    for number in range(2, 12):
        relay.owner.run(f"INSERT INTO person VALUES ({number}); SELECT pg_sleep(0.05)")
    wait_for(lambda: relay.capture.look().stream.counts["insert"] == 10, 20)

    assert len(relay.files()) < 8
    relay.apply()
    relay.capture.catch_up()


def test_a_cascade_that_mariadb_does_not_log_reaches_the_trail(world, mariadb):
    mariadb.main.run("GRANT REPLICATION SLAVE, BINLOG MONITOR ON *.* TO reader")
    owner = mariadb.database("""CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2);
        CREATE TABLE b (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES a (id) ON DELETE CASCADE);
        INSERT INTO b VALUES (1), (2)""")
    trail, rules = world.folder(), {"a": kept("id"), "b": kept("id")}
    capture = Live(world, owner.seen_by("reader"), address(trail), rules, fresh=None, content=None)
    owner.run("DELETE FROM a WHERE id = 1")
    wait_for(lambda: capture.look().problems or capture.run.stream.counts["delete"], 20)

    *changes, _ = map(json.loads, trail.read(chain.name_of(2)).splitlines())
    wanted = [("b", "t", None), ("b", "r", {"id": 2}), ("a", "d", None)]
    assert [(change["source"]["table"], change["op"], change["after"]) for change in changes] == wanted


def test_a_trail_is_written_to_and_applied_from_a_bucket(world, postgres, settings):
    owner, target = postgres.database(SMALL), postgres.target()
    written, shipped = Prefix("s3", settings), Prefix("s3", settings)
    capture = Live(
        world, owner.seen_by("reader"), f"{written.url}&format=debezium", SMALL_RULES, fresh=None, content=None
    )
    owner.run("INSERT INTO person VALUES (2, 'ben@northmail.org'); DELETE FROM person WHERE id = 1")
    wait_for(lambda: capture.look().problems or capture.run.stream.counts["delete"], 30)
    capture.cancel()
    for name in (chain.HEAD, chain.name_of(1), chain.name_of(2)):
        written.files.cp_file(f"{written.root}/{name}", f"{shipped.root}/{name}")

    Live(world, f"{shipped.url}&format=debezium", target, {}, fresh=None, content=None)
    wait_for(lambda: target.column("SELECT id FROM person") == [2], 30)
    assert "northmail" not in target.dump()


NOTES = f"CREATE TABLE note (id int PRIMARY KEY, body text); CREATE TABLE memo (LIKE note INCLUDING ALL); {SMALL}"
NOTES_RULES = SMALL_RULES | {"public.note": kept("id", "body"), "public.memo": kept("id", "body")}
MOVE = "UPDATE person SET email = 'moved@northmail.org'"


def restart_after(relay, *statements):
    """Return the events that a worker without the known values writes for these waiting changes."""
    capture = relay.capture
    services.pause_run(actor=relay.world.engineer, run=capture.run)
    wait_for(lambda: capture.look().stage == "Paused")
    for statement in statements:
        relay.owner.run(statement)
    known_values._held.clear()
    Run.objects.filter(pk=capture.run.pk).update(attempt=F("attempt") + 1, heartbeat_at=None)
    assert follower.claim_stream(capture.run.pk)
    services.resume_run(actor=relay.world.engineer, run=capture.run)
    wait_for(lambda: capture.look().problems or relay.files()[1:], 30)
    assert capture.run.problems == []
    *changes, _ = map(json.loads, relay.files()[1].read_text().splitlines())
    return [(change["source"]["table"], change["op"]) for change in changes]


@pytest.mark.parametrize(
    "later",
    [
        f"DELETE FROM note WHERE id = 9; {MOVE}",
        "UPDATE note SET body = 'gone'; DELETE FROM person",
        "TRUNCATE note, person",
        f"DELETE FROM note WHERE id = 9; {MOVE}; ALTER TABLE person REPLICA IDENTITY FULL",
    ],
    ids=["deleted", "overwritten", "truncated", "with a table to copy again"],
)
def test_a_new_worker_keeps_a_passing_row_out_of_the_trail_if_old_values_are_lost(world, postgres, later):
    relay = Relay(world, postgres, NOTES, NOTES_RULES)
    written = restart_after(
        relay,
        "INSERT INTO note VALUES (1, 'fine'), (9, 'It was ida@northmail.org'); INSERT INTO memo VALUES (1, 'fine')",
        later,
    )

    assert not any(b"northmail" in path.read_bytes() for path in relay.files())
    assert [op for table, op in written if table == "memo"] == ["c"]
    relay.apply()
    relay.capture.catch_up()


def test_a_new_worker_writes_every_waiting_change_if_the_source_sends_old_rows(world, postgres):
    relay = Relay(world, postgres, f"{NOTES}; ALTER TABLE person REPLICA IDENTITY FULL", NOTES_RULES)
    written = restart_after(relay, "INSERT INTO note VALUES (9, 'fine')", f"DELETE FROM note; {MOVE}")

    assert written == [("note", "c"), ("note", "d"), ("person", "u")]
