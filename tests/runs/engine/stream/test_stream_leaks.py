"""A stream searches each change before it applies it."""

import json
import re

import pytest
from django.db.models import F

from connections.stores.sql.mysql import listener as mysql_listener
from connections.stores.sql.postgres.replication import listener as postgres_listener
from runs import tasks
from runs.engine.copy.copying import CopyCoordinator
from runs.engine.stream import known_values
from runs.engine.stream.following import ChangeFollower
from runs.evidence.exports import export_evidence
from runs.lifecycle.streams import services
from runs.models import Run
from runs.workers.streams import follower
from tests.support.servers import wait_for
from tests.support.streams import Live
from tests.support.world import kept

ADDRESS = "ida.quill@northmail.org"
PEOPLE = f"""CREATE TABLE person (id int PRIMARY KEY, kind varchar(9), email varchar(90));
CREATE TABLE note (id int PRIMARY KEY, body text);
INSERT INTO person VALUES (1, 'customer', '{ADDRESS}'), (2, 'customer', 'osric.dell@northmail.org');"""
MOVE, DELETE = "UPDATE person SET email = 'moved@northmail.org' WHERE id = 1", "DELETE FROM person WHERE id = 1"
NOTE = f"INSERT INTO note VALUES (9, 'It was {ADDRESS}')"
NEWCOMER = "INSERT INTO person VALUES (3, 'customer', 'una.vale@northmail.org')"
NEWCOMERS_NOTE = "INSERT INTO note VALUES (9, 'Welcome, una.vale@northmail.org')"
INVITES = """CREATE TABLE invite (sender int, email varchar(90){},
    FOREIGN KEY (sender) REFERENCES person (id) ON DELETE CASCADE);
INSERT INTO invite VALUES (2, 'eli.marsh@northmail.org'), (2, 'tam.reed@northmail.org')"""
INVITE = "INSERT INTO invite VALUES (2, 'una.vale@northmail.org')"
KNOWN = {"technique": "redact", "scope": "known", "replace": "fake"}


class Notes(Live):
    def note(self, number, text="Write to help@ourshop.example"):
        self.change(f"INSERT INTO note VALUES ({number}, '{text}')")
        self.body(number)

    def body(self, number):
        query = f"SELECT body FROM note WHERE id = {number}"
        wait_for(lambda: self.look().problems or self.target.column(query), 30)
        assert self.run.problems == []
        return self.target.value(query)

    def pause(self):
        services.pause_run(actor=self.world.engineer, run=self.run)
        wait_for(lambda: self.look().stage == "Paused")

    def resume(self):
        services.resume_run(actor=self.world.engineer, run=self.run)

    def hand_to_a_new_worker(self):
        known_values._held.clear()
        Run.objects.filter(pk=self.run.pk).update(attempt=F("attempt") + 1, heartbeat_at=None)
        assert follower.claim_stream(self.run.pk)

    def holds_the_note_back(self):
        wait_for(lambda: self.look().problems or self.target.column("SELECT id FROM note WHERE id = 9"), 30)
        assert "northmail" not in str(self.target.rows("SELECT * FROM note"))
        assert "note.body holds e-mail addresses that the plan masks" in self.paused()

    def scan(self):
        pack = json.loads(
            "".join(export_evidence(actor=self.world.officer, run=self.look(), file_format="json").chunks)
        )
        return next((check for check in pack["checks"] if check["name"] == "Leak scan of changes"), None)


@pytest.fixture(params=["postgres", "mariadb"])
def follow(world, request, monkeypatch):
    server, is_postgres = request.getfixturevalue(request.param), request.param == "postgres"
    server.main.run(
        "GRANT SET ON PARAMETER session_replication_role TO loader; ALTER ROLE reader REPLICATION"
        if is_postgres
        else "GRANT REPLICATION SLAVE, BINLOG MONITOR ON *.* TO reader"
    )

    def start(email="email", body="keep", whole=(), during_first_copy="", invites=""):
        """With `invites`, a table is copied empty: the source's changes of it are "sent" or "unsent"."""
        owner, schema = server.database(PEOPLE), "public." if is_postgres else ""
        if invites:
            owner.run(INVITES.format(" CHARACTER SET sjis" if invites == "unsent" and not is_postgres else ""))
        if is_postgres:
            owner.run(f"CREATE PUBLICATION maskgov FOR {'TABLE person, note' if invites == 'unsent' else 'ALL TABLES'}")
            for table in whole:
                owner.run(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        if during_first_copy:
            fill = CopyCoordinator.fill
            monkeypatch.setattr(CopyCoordinator, "fill", lambda *given: owner.run(during_first_copy) or fill(*given))
        rules = {f"{schema}person": kept("id", "kind", email=email), f"{schema}note": kept("id", body=body)}
        source = owner.seen_by("reader")
        if invites:
            rules[f"{schema}invite"] = "empty"
            world.discover(source)
        live = Notes(world, source, server.target(), rules, fresh=None, content=None)
        live.change = owner.run
        return live

    return start


@pytest.mark.parametrize("first", ["SELECT 1", MOVE, DELETE], ids=["as it is", "changed", "deleted"])
def test_a_note_with_an_address_is_held_back_with_its_whole_transaction(follow, first):
    live = follow()
    live.change(f"BEGIN; {first}; INSERT INTO note VALUES (1, 'fine'); {NOTE}; COMMIT")

    live.holds_the_note_back()
    assert live.target.rows("SELECT * FROM note") == []


@pytest.mark.parametrize("last", ["UPDATE person SET email = NULL", "DELETE FROM person"], ids=["changed", "deleted"])
def test_an_address_that_came_and_went_earlier_is_known_after_a_pause(follow, last):
    live = follow()
    live.change(NEWCOMER)
    wait_for(lambda: live.target.value("SELECT count(*) FROM person") == 3)
    live.change(last)
    wait_for(lambda: live.target.value("SELECT count(email) FROM person") == 0)
    live.pause()
    live.change(NEWCOMERS_NOTE)
    live.resume()

    live.holds_the_note_back()


def test_an_address_that_changed_during_the_first_copy_is_known(follow):
    live = follow(during_first_copy=MOVE)
    live.note(1)
    live.change(NOTE)

    live.holds_the_note_back()


def test_the_next_plan_still_knows_a_former_address(world, follow):
    live = follow()
    live.change(MOVE)
    live.note(1)
    live.change(NOTE)
    live.holds_the_note_back()

    live.start(world.request(live.job))
    live.holds_the_note_back()


def test_the_next_plan_forgets_the_addresses_that_it_keeps(world, follow):
    live = follow()
    live.change(NOTE)
    live.holds_the_note_back()
    ruleset = live.job.ruleset.as_policy()
    [person] = [rules for name, rules in ruleset["tables"].items() if name.endswith("person")]
    person |= {"email": {"technique": "keep", "reason": "They are invented."}, "kind": "scramble"}
    world.apply(rulesets=[ruleset])

    live.start(world.request(live.job))
    assert ADDRESS in live.body(9)


def test_a_new_worker_reads_ahead_for_old_rows_also_under_a_condition(follow):
    by_kind = {"technique": "case", "when": [{"if": "kind = 'customer'", "then": "email"}], "else": "nullify"}
    live = follow(email=by_kind, whole=["person"])
    live.pause()
    live.change(NOTE)
    live.change("; ".join(f"INSERT INTO note VALUES ({number}, 'fine')" for number in range(10, 60)))
    live.change(DELETE)
    live.hand_to_a_new_worker()
    with pytest.MonkeyPatch.context() as patch:
        for listener in (postgres_listener, mysql_listener):
            patch.setattr(listener, "_MOST_CHANGES", 10)  # so that the deletion comes in a later chunk
        live.resume()

        live.holds_the_note_back()


def test_a_new_worker_never_shows_a_waiting_row_that_a_fresh_copy_would_lack(follow, small_chunks, monkeypatch):
    """PostgreSQL sends no old row here, so the address is nowhere to be learnt."""
    live = follow()
    live.note(1)
    live.pause()
    live.change(NOTE)
    for number in range(10, 30):
        live.change(f"INSERT INTO note VALUES ({number}, 'fine')")
    live.change(f"BEGIN; DELETE FROM note WHERE id = 9; {DELETE}; COMMIT")
    shown = []
    commit = ChangeFollower._commit

    def commit_and_look(*given):
        commit(*given)
        shown.append(str(live.target.rows("SELECT body FROM note")))

    monkeypatch.setattr(ChangeFollower, "_commit", commit_and_look)
    live.hand_to_a_new_worker()
    live.resume()

    wait_for(lambda: live.look().problems or (shown and live.target.value("SELECT count(*) FROM person") == 1), 30)
    assert "northmail" not in str(shown)


@pytest.mark.parametrize("invites", ["sent", "unsent"])
def test_an_address_that_comes_into_an_emptied_table_is_known(follow, invites):
    live = follow(invites=invites)
    assert ("reads them again" in str(live.run.notes.warnings)) == (invites == "unsent")
    live.note(1)
    live.change(f"BEGIN; {NEWCOMERS_NOTE}; {INVITE}; COMMIT")

    live.holds_the_note_back()
    assert live.target.rows("SELECT * FROM invite") == []


def test_a_watched_table_is_left_alone_in_the_target_and_its_former_values_are_known(follow):
    live = follow(invites="sent", whole=["invite"])
    live.target.run("INSERT INTO invite VALUES (1, 'own@test.example')")
    live.change(INVITE)
    live.change("DELETE FROM person WHERE id = 2")
    live.change("TRUNCATE invite")
    live.note(1)
    live.change(NEWCOMERS_NOTE)

    live.holds_the_note_back()
    assert live.target.column("SELECT email FROM invite") == ["own@test.example"]


@pytest.mark.parametrize("follow", ["postgres"], indirect=True)
def test_the_advice_on_an_unpublished_table_lets_it_be_watched_and_updated(world, follow):
    live = follow(invites="unsent")
    [warning] = [text for text in live.run.notes.warnings if "reads them again" in text]
    for statement in re.findall("ALTER [^;]+;", warning):
        live.change(statement)
        live.change("UPDATE invite SET sender = 1")
    assert "reads them again" not in str(world.request(live.job).notes.warnings)
    live.change(INVITE)
    live.change(NEWCOMERS_NOTE)

    live.holds_the_note_back()


@pytest.fixture
def small_chunks(monkeypatch):
    for listener in (postgres_listener, mysql_listener):
        monkeypatch.setattr(listener, "_MOST_CHANGES", 5)


def with_much_between(first, last):
    between = "; ".join(f"INSERT INTO note VALUES ({number}, 'fine')" for number in range(10, 60))
    return f"BEGIN; {first}; {between}; {last}; COMMIT"


def test_an_address_at_the_end_of_a_large_transaction_is_known_at_its_start(follow, small_chunks):
    live = follow()
    live.note(1)
    live.change(with_much_between(NEWCOMERS_NOTE, NEWCOMER))

    live.holds_the_note_back()


def test_redact_finds_an_address_that_its_own_transaction_inserts(follow, small_chunks):
    live = follow(body=KNOWN, whole=["note"])
    live.note(1)
    live.change(
        "BEGIN; INSERT INTO note VALUES (2, 'Hello, eli.marsh@northmail.org');"
        "INSERT INTO person VALUES (4, 'customer', 'eli.marsh@northmail.org'); COMMIT"
    )
    assert live.body(2) == f"Hello, {live.target.value('SELECT email FROM person WHERE id = 4')}"

    live.change(with_much_between(NEWCOMERS_NOTE, NEWCOMER))
    assert live.body(9) == f"Welcome, {live.target.value('SELECT email FROM person WHERE id = 3')}"
    live.note(3)
    assert live.target.value("SELECT count(*) FROM note") == 54
    assert "northmail" not in live.target.dump()


def test_evidence_counts_the_searched_changes_and_shows_a_hit_after_a_pause_and_a_cancel(follow):
    live = follow()
    live.note(1)
    live.pause()
    first = live.scan()
    assert first["passed"]
    assert "for 2 known values" in first["detail"]
    assert "No match" in first["detail"]
    cells = int(first["detail"].split()[2])

    live.hand_to_a_new_worker()
    live.resume()
    live.note(2)
    live.change(NOTE)
    live.holds_the_note_back()
    paused = live.scan()
    live.cancel()

    assert live.scan() == paused
    assert not paused["passed"]
    assert paused["detail"].startswith(f"Searched all {3 * cells} cells")
    assert "note.body holds e-mail addresses" in paused["detail"]
    assert "No match" not in paused["detail"]


def test_the_worker_that_made_the_first_copy_takes_the_stream_up(world, postgres):
    source, target = postgres.database(PEOPLE + "CREATE PUBLICATION maskgov FOR ALL TABLES"), postgres.database()
    rules = {"public.person": kept("id", "kind", email="email"), "public.note": kept("id", "body")}
    run = world.approve(world.request(world.job(source, target, rules, follow={})))
    tasks.execute_run(run.pk)

    assert not follower.claim_stream(run.pk)
    source.run("INSERT INTO note VALUES (1, 'fine')")
    assert wait_for(lambda: target.column("SELECT body FROM note")) == ["fine"]
