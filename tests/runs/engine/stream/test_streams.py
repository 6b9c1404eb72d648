import json
import random
from datetime import timedelta
from queue import Queue

import pytest
from django.db.models import F
from django.utils import timezone

from connections.stores.sql.postgres.replication import listener
from connections.stores.sql.postgres.replication.feed import PostgresFeed
from connections.stores.sql.postgres.sink import PostgresSink
from governance.errors import Conflict, Refusal, TransientRefusal
from governance.models import AuditEvent
from runs.evidence.exports import export_evidence
from runs.lifecycle import revocation
from runs.lifecycle.run_requests import cancel_run, run_again
from runs.lifecycle.streams import services
from runs.models import Run, StandingApproval, State
from runs.workers.streams import follower, watch
from tests.support.servers import PASSWORD, wait_for
from tests.support.streams import ALTERATIONS, TAGS, Live, just_before
from tests.support.world import kept

SHOP = """
CREATE TABLE person (id int PRIMARY KEY, email text UNIQUE, story text, code char(6),
    size int GENERATED ALWAYS AS (id % 7) STORED);
CREATE TABLE visit (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    person int REFERENCES person ON UPDATE CASCADE ON DELETE CASCADE, n int);
CREATE TABLE log ("50%" text, at point);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN INSERT INTO public.log VALUES (TG_OP, '(1,2)');
    RETURN NULL; END$$;
CREATE TRIGGER noted AFTER INSERT OR DELETE ON person FOR EACH ROW EXECUTE FUNCTION note();
ALTER TABLE person ALTER story SET STORAGE EXTERNAL;
ALTER TABLE log REPLICA IDENTITY FULL;
INSERT INTO person SELECT n, 'ida.quill' || n || '@northmail.org', repeat(E'a\\\\\\t\\n' || n || 'é',
    900 * (n % 2)), 'ab'
FROM generate_series(1, 30) n;
INSERT INTO visit (person, n) SELECT id, 0 FROM person;
CREATE PUBLICATION maskgov FOR ALL TABLES
"""
RULES = {
    "public.person": kept("story", id="key", email="email", code="scramble"),
    "public.visit": kept("n", id="key"),
    "public.log": kept("50%", "at"),
}
SLOTS = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"


def content(database):
    tables = database.column("""SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'p') AND oid >= 16384
        AND NOT relispartition AND relname <> 'maskgov_streams'""")
    return {table: sorted(database.column(f"SELECT to_jsonb(t)::text FROM {table} t")) for table in tables}


@pytest.fixture
def follow(world, postgres):
    postgres.main.run("GRANT SET ON PARAMETER session_replication_role TO loader; ALTER ROLE reader REPLICATION")

    def start(script=SHOP, rules=RULES, **options):
        owner = postgres.database(script)
        live = Live(
            world, owner.seen_by("reader"), postgres.target(), rules, fresh=postgres.target, content=content, **options
        )
        live.change = owner.run
        return live

    return start


def random_statement(rng):
    one, other = rng.randint(1, 40), rng.randint(1, 40)
    return rng.choice(
        [
            f"INSERT INTO person VALUES ({one}, 'new{one}.{rng.random()}@northmail.org', repeat('x', "
            f"{other * 200})) ON CONFLICT DO NOTHING",
            f"UPDATE person SET email = 'm' || email, code = 'c{other}' WHERE id % 5 = {one % 5}",
            f"UPDATE person SET id = {other} WHERE id = {one} AND NOT EXISTS (SELECT FROM person WHERE id = {other})",
            f"UPDATE person SET story = repeat('y', {other * 200}) WHERE id = {one}",
            f"""CREATE TEMP TABLE two AS SELECT id, email FROM person WHERE id IN ({one}, {other});
                UPDATE person SET email = NULL WHERE id IN ({one}, {other});
                UPDATE person p SET email = (SELECT email FROM two WHERE id <> p.id) WHERE id IN ({one}, {other});
                DROP TABLE two""",
            f"DELETE FROM person WHERE id = {one}",
            f"INSERT INTO visit (person, n) SELECT id, {other} FROM person WHERE id < {one}",
            f"UPDATE visit SET n = n + 1 WHERE id % 3 = {one % 3}",
            f"DELETE FROM log WHERE ctid IN (SELECT ctid FROM log LIMIT {one % 3})",
            "TRUNCATE visit" if one < 8 else "UPDATE log SET at = NULL WHERE ctid IN (SELECT ctid FROM log LIMIT 1)",
        ]
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_random_transactions_and_kills_end_as_a_fresh_copy(follow, postgres, monkeypatch, seed):
    rng, commit, faults = random.Random(seed), PostgresSink.commit, random.Random(seed)
    monkeypatch.setattr(listener, "_MOST_CHANGES", 10)  # so that transactions are cut into chunks
    monkeypatch.setattr(follower, "_WAITS", [0.01] * 100)

    def unsure_commit(sink, bookmark):
        commit(sink, bookmark)
        if faults.random() < 0.1:
            raise TransientRefusal("The answer was lost.")

    monkeypatch.setattr(PostgresSink, "commit", unsure_commit)
    live = follow()
    for _ in range(80):
        live.change(f"BEGIN; {'; '.join(random_statement(rng) for _ in range(rng.randint(1, 6)))}; COMMIT")
        if (luck := rng.random()) < 0.08:
            name = rng.choice([live.source, live.target]).name
            postgres.main.run(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
        elif luck < 0.12:  # another worker takes over while the first is still at it
            Run.objects.filter(pk=live.run.pk).update(attempt=F("attempt") + 1, heartbeat_at=None)
            follower.claim_stream(live.run.pk)

    live.catch_up()
    assert live.cancel() == State.CANCELLED
    assert live.source.value(SLOTS) == 0


def test_an_id_number_is_masked_by_its_type_through_insert_update_and_delete(world, follow):
    table = (
        "CREATE TABLE party (id int PRIMARY KEY, id_type text, id_number text); CREATE PUBLICATION maskgov FOR TABLE "
        "party;"
    )
    ending = {"technique": "expression", "sql": "'XXX-XX-' || SUBSTR(id_number, 8, 4)"}
    rule = {
        "technique": "case",
        "when": [{"if": "TRIM(id_type) IN ('SSN', 'EIN', 'DL')", "then": ending}],
        "else": "nullify",
    }
    rules = {"public.party": kept("id", "id_type", id_number=rule)}
    with pytest.raises(Refusal, match=r"reads other columns\. Run: ALTER TABLE public\.party REPLICA IDENTITY FULL;"):
        follow(table, rules)
    live = follow(table + "ALTER TABLE party REPLICA IDENTITY FULL", rules)

    for statement, rows in [
        ("INSERT INTO party VALUES (1, 'SSN ', '219-09-9999'), (2, 'PP', 'K8812093')", [(1, "XXX-XX-9999"), (2, None)]),
        ("UPDATE party SET id_type = 'PP' WHERE id = 1", [(1, None), (2, None)]),
        ("DELETE FROM party WHERE id = 1", [(2, None)]),
    ]:
        live.change(statement)
        wait_for(lambda rows=rows: live.target.rows("SELECT id, id_number FROM party ORDER BY 1") == rows, 20)

    wait_for(lambda: live.look().stream.counts["delete"])
    pack = json.loads("".join(export_evidence(actor=world.officer, run=live.run, file_format="json").chunks))
    assert pack["stream"]["counts"] == {"insert": 2, "update": 1, "delete": 1, "truncate": 0}
    assert b"".join(export_evidence(actor=world.officer, run=live.run, file_format="pdf").chunks).startswith(b"%PDF")


def test_the_plan_prints_the_sql_that_is_missing(world, postgres):
    postgres.main.run(f"CREATE ROLE plain LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    source = postgres.database("CREATE TABLE a (n int PRIMARY KEY); CREATE TABLE b (n int)")
    target = postgres.database(options="OWNER plain").seen_by("plain")
    job = world.job(
        source.seen_by("plain"), target, {"public.a": kept("n"), "public.b": kept("n")}, follow={"publication": "p"}
    )

    for statement in [
        'ALTER ROLE "plain" REPLICATION;',
        'GRANT SET ON PARAMETER session_replication_role TO "plain";',
        "ALTER TABLE public.b REPLICA IDENTITY FULL;",
        'CREATE PUBLICATION "p" FOR TABLE ONLY public.a, ONLY public.b;',
    ]:
        assert statement in world.refused(job)
        source.run(statement)
    source.run("ALTER PUBLICATION p SET TABLE a WHERE (n > 1)")
    assert "ADD TABLE ONLY public.b" in (said := world.refused(job))
    assert "filters rows or columns" in said


def test_a_new_column_and_table_wait_for_approval_and_are_filled_in(world, follow):
    live = follow()
    first = live.run
    live.change("""ALTER TABLE visit ADD phone text, ALTER n TYPE numeric(8, 2);
        UPDATE visit SET phone = '(617) 555-0142';
        CREATE TABLE pet (id int PRIMARY KEY, kind text); INSERT INTO pet VALUES (1, 'cat');
        UPDATE person SET email = 'moved.' || email WHERE id < 9""")

    assert "column public.visit.phone is new" in live.paused()
    request = live.next_request()
    with pytest.raises(Conflict, match="new plan"):
        services.resume_run(actor=world.engineer, run=live.run)
    assert "phone" not in live.target.dump()
    live.change("DELETE FROM person WHERE id = 4; INSERT INTO pet VALUES (2, 'dog')")
    live.start(request)
    live.change("UPDATE visit SET n = 1.5; INSERT INTO log VALUES ('later')")

    wait_for(lambda: live.target.value("SELECT to_regclass('pet')") or live.look().problems, 20)
    live.catch_up()
    assert "555-0142" not in live.target.dump()
    assert (Run.objects.get(pk=first.pk).state, live.source.value(SLOTS)) == (State.SUCCEEDED, 1)
    assert {table["name"] for table in live.run.tables if table["done"]} == {"public.visit", "public.pet"}


def test_asking_again_for_a_paused_streams_plan_keeps_the_suggested_rule(world, follow):
    live = follow()
    live.change("ALTER TABLE visit ADD phone text; UPDATE visit SET phone = '(617) 555-0142'")
    first = live.next_request()
    cancel_run(actor=world.engineer, run=first, comment="")

    again = run_again(actor=world.engineer, run=live.run)

    assert again.notes.suggested == {"public.visit": {"phone": "phone"}}
    assert again.plan_id == first.plan_id


def test_a_column_of_the_targets_own_keeps_its_values(follow):
    live = follow()
    wait_for(lambda: live.look().stage == "Following changes")
    live.target.run("ALTER TABLE person ADD seen text DEFAULT 'new'; UPDATE person SET seen = 'ours'")
    live.change("UPDATE person SET id = 99 WHERE id = 3; INSERT INTO person (id) VALUES (77)")

    wait_for(lambda: live.target.value("SELECT count(*) FROM person") == 31, 20)
    assert live.target.column("SELECT seen FROM person WHERE seen <> 'ours'") == ["new"]


def test_what_changes_rows_without_sending_changes_is_copied_again(follow):
    live = follow(
        """CREATE TABLE sale (id int, part int, PRIMARY KEY (id, part)) PARTITION BY LIST (part);
        CREATE TABLE one PARTITION OF sale FOR VALUES IN (1); CREATE TABLE two (part int NOT NULL, id int NOT NULL);
        ALTER TABLE sale ATTACH PARTITION two FOR VALUES IN (2); CREATE TABLE tag (id int PRIMARY KEY, word text);
        INSERT INTO sale VALUES (1, 1), (2, 2), (3, 2); INSERT INTO tag VALUES (1, 'a');
        CREATE PUBLICATION maskgov FOR TABLE sale, tag""",
        {"public.sale": kept("part", id="key"), "public.tag": kept("id", "word")},
    )
    for statement in [
        "UPDATE sale SET part = 1 WHERE id = 2; CREATE TABLE three PARTITION OF sale FOR VALUES IN (3); INSERT "
        "INTO sale VALUES (4, 3)",
        "TRUNCATE one; ALTER TABLE tag ALTER word TYPE text USING upper(word)",
        "DROP TABLE two; ALTER PUBLICATION maskgov DROP TABLE tag; INSERT INTO tag VALUES (2, 'b'); ALTER "
        "PUBLICATION maskgov ADD TABLE tag",
    ]:
        live.change(statement)
        live.catch_up()


def test_a_leak_pauses_the_stream_before_it_flows(world, follow):
    live = follow()
    live.change("UPDATE person SET story = 'Write to ida.quill9@northmail.org' WHERE id = 2")

    assert "public.person.story holds" in live.paused()
    assert "northmail" not in live.target.dump()
    live.change("UPDATE person SET story = 'Removed' WHERE id = 2")
    live.start(world.request(live.job))
    live.catch_up()


def test_a_target_that_was_written_to_or_restored_is_noticed(world, follow):
    live = follow()
    live.target.run("DELETE FROM visit")
    live.change("UPDATE visit SET n = 5")
    assert "something else has written to it" in live.paused()
    live.start(world.request(live.job))
    live.catch_up()

    wait_for(lambda: live.look().stream.bookmark["commits"])
    services.pause_run(actor=world.officer, run=live.run)
    wait_for(lambda: live.look().stage == "Paused")
    live.target.run("DELETE FROM maskgov_streams")
    services.resume_run(actor=world.officer, run=live.run)
    assert "as after a restore" in live.paused()


def test_a_stream_past_its_limit_warns_then_stops_and_drops_its_slot(world, follow):
    live = follow(follow={"most_retained_mb": 12})
    services.pause_run(actor=world.engineer, run=live.run)
    wait_for(lambda: live.look().stage == "Paused")

    while not live.look().is_called_off:
        live.change("SELECT pg_logical_emit_message(true, 'x', repeat('x', 1000000))")
        watch.watch(*watch.watched())

    assert (live.ended(), live.source.value(SLOTS)) == (State.FAILED, 0)
    assert "It was stopped" in live.run.problems[0]
    assert AuditEvent.objects.filter(action="stream.behind").count() == 1


def test_an_idle_slot_moves_on_and_other_jobs_may_use_the_target(world, postgres, follow):
    live = follow()
    other = postgres.database("CREATE TABLE other AS SELECT 1 AS n; CREATE TABLE visit AS SELECT 1 AS n")
    position = other.value("SELECT pg_current_wal_lsn()::text")

    wait_for(
        lambda: other.value(
            f"SELECT bool_and(confirmed_flush_lsn >= '{position}') FROM pg_replication_slots WHERE database = "
            f"'{live.source.name}'"
        )
    )
    world.mask(other, live.target, {"public.other": kept("n")}, tables=["public.other"])
    assert "Cancel it first" in world.refusal(
        other, live.target, {"public.visit": kept("n")}, tables=["public.visit"], load="append"
    )


@pytest.mark.parametrize(("how", "state"), [("revoked", State.CANCELLED), ("expired", State.FAILED)])
def test_a_stream_ends_with_its_standing_approval(world, follow, how, state):
    live = follow(days=3)
    if how == "revoked":
        revocation.revoke_approval(actor=world.officer, standing=live.run.granted, comment="")
    else:
        StandingApproval.objects.update(until=timezone.now() - timedelta(seconds=1))
        watch.watch(*watch.watched())

    assert (live.ended(), live.source.value(SLOTS)) == (state, 0)


def test_a_first_copy_that_fails_leaves_no_slot(world, postgres):
    source = postgres.database(SHOP + "; UPDATE person SET story = email")

    assert "story holds" in world.failure(source, postgres.database(), RULES, follow={})
    watch.watch(*watch.watched())
    assert (source.value(SLOTS), watch.watched()) == (0, [])


@pytest.mark.parametrize("moment", ["assess", "listen"])
@pytest.mark.parametrize(("alteration", "named"), ALTERATIONS.items())
def test_a_table_that_is_altered_just_as_listening_begins_is_named(follow, monkeypatch, moment, alteration, named):
    started = Queue()
    just_before(monkeypatch, PostgresFeed, moment, lambda: started.get(timeout=30).change(alteration))
    started.put(
        live := follow(
            TAGS + "CREATE PUBLICATION maskgov FOR ALL TABLES",
            {"public.tag": kept("id", "word", "last"), "public.other": kept("id")},
        )
    )

    assert named in live.paused()
    assert "The source has changed" in live.paused()
    assert "555-0142" not in str(content(live.target))


MOODS = """CREATE TYPE mood AS ENUM ('calm', 'cross'); CREATE DOMAIN moods AS mood[];
    CREATE TABLE a (id int PRIMARY KEY, now mood DEFAULT 'cross'); CREATE TABLE b (id int PRIMARY KEY, past moods);
    INSERT INTO a VALUES (1, 'calm'), (2, 'cross'); INSERT INTO b VALUES (1, '{cross}');
    CREATE PUBLICATION maskgov FOR ALL TABLES"""
LABELS = "SELECT enum_range(NULL::mood)::text, pg_get_expr(adbin, adrelid) FROM pg_attrdef"


def test_an_enums_labels_are_followed(follow, monkeypatch):
    live = follow(MOODS, {"public.a": kept("id", "now"), "public.b": kept("id", "past")})
    reshape, recopied = PostgresSink.reshape, []
    monkeypatch.setattr(PostgresSink, "reshape", lambda *given: (recopied.extend(given[2]), reshape(*given)))
    live.change("INSERT INTO a VALUES (3, 'calm')")
    live.catch_up()

    live.change("ALTER TYPE mood ADD VALUE 'it''s new' BEFORE 'calm'")
    live.change("INSERT INTO a VALUES (4, 'it''s new')")
    live.catch_up()
    assert recopied == []

    live.change("""ALTER TYPE mood RENAME VALUE 'cross' TO 'angry'; ALTER TYPE mood RENAME VALUE 'calm' TO 'cross';
        ALTER TYPE mood ADD VALUE 'calm' BEFORE 'angry'""")
    live.change("INSERT INTO b VALUES (2, '{calm, angry}')")
    live.catch_up()
    assert live.target.rows(LABELS) == live.source.rows(LABELS)


def test_a_new_label_is_searched_before_it_reaches_the_target(follow):
    script = f"""{MOODS}; CREATE TABLE c AS SELECT 'ida.quill@northmail.org' AS email;
        ALTER TABLE c REPLICA IDENTITY FULL"""
    live = follow(
        script, {"public.a": kept("id", "now"), "public.b": kept("id", "past"), "public.c": {"email": "email"}}
    )
    live.change("ALTER TYPE mood ADD VALUE 'ida.quill@northmail.org'")
    assert "type public.mood" in live.paused()
    assert "ida.quill" not in live.target.dump()


def test_sequences_stay_past_the_masked_values(follow):
    script = "CREATE TABLE t (id serial PRIMARY KEY, down int GENERATED BY DEFAULT AS IDENTITY (INCREMENT -1));"
    live = follow(f"{script} CREATE PUBLICATION maskgov FOR ALL TABLES", {"public.t": {"id": "key", "down": "key"}})
    for _ in range(2):
        live.change("INSERT INTO t SELECT FROM generate_series(1, 70)")
        live.catch_up()
    ahead = "SELECT nextval('t_id_seq') - max(id), nextval('t_down_seq') - min(down) FROM t"
    assert live.target.rows(ahead) == [(1, -1)]


def test_sequences_that_number_no_column_keep_up(follow):
    script = """CREATE SEQUENCE hibernate; CREATE SEQUENCE "50% bill" INCREMENT -1; CREATE SEQUENCE unused;
        CREATE TABLE t (id bigint PRIMARY KEY, code text DEFAULT 'B' || nextval('"50% bill"'));
        CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM t; CREATE PUBLICATION maskgov FOR ALL TABLES"""
    live = follow(script, {"public.t": kept("code", id="key")})
    assert "does not refresh materialized views: public.total" in " ".join(live.run.notes.warnings)

    live.change("INSERT INTO t SELECT nextval('hibernate') FROM generate_series(1, 120)")
    live.catch_up()
    ahead = """SELECT nextval('hibernate') - max(id), nextval('"50% bill"'), nextval('unused') FROM t"""
    assert live.target.rows(ahead) == [(1, -121, 1)]

    live.change("SELECT setval('hibernate', 5000)")  # no row changes
    wait_for(lambda: live.target.value("SELECT last_value FROM hibernate") == 5000, 20)


def test_a_setting_that_the_catalogue_denies_is_tried(world, postgres):
    """A managed server allows it through a hook, of which has_parameter_privilege knows nothing."""
    source = postgres.database("CREATE TABLE t (n int PRIMARY KEY); CREATE PUBLICATION maskgov FOR ALL TABLES")
    target = postgres.target()
    target.seen_by("postgres").run("""GRANT SET ON PARAMETER session_replication_role TO loader;
        ALTER FUNCTION has_parameter_privilege(text, text) RENAME TO truthful;
        CREATE FUNCTION pg_catalog.has_parameter_privilege(text, text) RETURNS bool RETURN false""")
    assert world.request(world.job(source, target, {"public.t": kept("n")}, follow={})).plan.content.follow


def test_a_shared_publication_is_not_to_be_widened(world, postgres):
    source = postgres.database("""CREATE TABLE t (n int PRIMARY KEY); CREATE TABLE keyless (n int);
        CREATE PUBLICATION maskgov FOR ALL TABLES WITH (publish = 'insert')""")
    said = world.refusal(source, postgres.database(), {"public.t": kept("n")}, follow={}, tables=["public.t"])
    assert "name a new one in the job's follow" in said
    assert "ALTER PUBLICATION" not in said
