from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from django.utils import timezone

from governance.errors import Refusal
from runs.models import Firing, Run, StandingApproval, State, Task
from runs.scheduling import firing
from runs.workers import sweeper
from tests.support.world import kept

PERSON = "CREATE TABLE person (id int PRIMARY KEY, surname text); INSERT INTO person VALUES (1001, 'Quillfeather')"
RULES = {"public.person": {"id": "key", "surname": "last_name"}}


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = timezone.now().replace(hour=12, minute=0)

        def go_to(self, moment):
            """Let the scheduler look twice, as two would. Return the latest firing."""
            self.now = moment
            for firing_id in [*firing.note_due(), *firing.note_due()]:
                firing.fire(firing_id)
            return Firing.objects.first()

        def next_night(self, **late):
            return self.go_to(Task.objects.get().due_at + timedelta(**late))

    clock = Clock()
    monkeypatch.setattr(timezone, "now", lambda: clock.now)
    return clock


@pytest.fixture
def nightly(world, postgres, clock):
    world.source, world.target = postgres.database(PERSON), postgres.target()
    job = world.job(world.source, world.target, RULES, load="replace")
    world.apply(tasks=[{"name": "nightly", "job": job.name, "cron": "30 2 * * *", "time_zone": "europe/paris"}])
    world.perform(world.approve(world.request(job), days=30))
    return job


@pytest.mark.parametrize(
    ("start", "times"),
    [("2027-03-27", ["27 01:30", "28 01:00", "29 00:30"]), ("2027-10-30", ["30 00:30", "31 00:30", "01 01:30"])],
)
def test_a_clock_change_neither_skips_nor_doubles_a_night(start, times):
    task, moment, found = (
        Task(cron="30 2 * * *", time_zone="Europe/Paris"),
        datetime.fromisoformat(start).replace(tzinfo=UTC),
        [],
    )
    for _ in times:
        found.append(f"{(moment := next(task.times_after(moment))):%d %H:%M}")
        # Asked again within the repeated hour, as after a restart.
        assert next(islice(task.times_after(moment + timedelta(minutes=40)), 1)) > moment + timedelta(hours=20)
    assert found == times


@pytest.mark.parametrize(
    "wrong",
    [
        {"cron": "61 2 * * *"},
        {"cron": "* * * * * *"},
        {"cron": "0 0 31 2 *"},
        {"time_zone": "Mars"},
        {"notify": ["nobody"]},
    ],
)
def test_a_wrong_schedule_is_refused(world, wrong):
    with pytest.raises(Refusal, match=next(iter(wrong))):
        world.apply(tasks=[{"name": "t", "job": world.simple_job().name, **wrong}])


def test_it_fires_once_never_overlaps_and_shows_what_was_missed(world, nightly, clock):
    first = clock.next_night()
    assert (first.outcome, first.run.state) == ("started", State.APPROVED)
    clock.go_to(clock.now - timedelta(hours=2))
    assert clock.go_to(first.due_at) == first
    assert clock.next_night().problems == [f"{first.run} had not ended."]
    assert world.perform(first.run).state == State.SUCCEEDED
    clock.next_night(days=1, hours=3)
    clock.next_night(minutes=20)
    assert [found.outcome for found in Firing.objects.reverse()] == [
        "started",
        "skipped",
        "missed",
        "missed",
        "started",
    ]
    assert Run.objects.count() == 3


def test_an_expired_approval_opens_one_request(world, nightly, clock):
    StandingApproval.objects.update(until=clock.now)
    first, second = clock.next_night(), clock.next_night()
    assert (first.outcome, second.outcome, second.run) == ("waiting", "waiting", first.run)


def test_drift_opens_a_request_with_suggested_rules_and_then_runs_on(world, nightly, clock):
    world.source.run(
        "ALTER TABLE person ADD contact text; UPDATE person SET contact = 'ida@northmail.org'; CREATE TABLE tier "
        "AS SELECT 1 AS n"
    )
    run = clock.next_night().run
    assert (run.state, run.notes.suggested) == (
        State.PENDING_APPROVAL,
        {"public.person": {"contact": "email"}, "public.tier": kept("n")},
    )
    assert "no rule for contact" in world.refused(nightly)
    world.perform(world.approve(run, days=30))
    assert world.perform(clock.next_night().run).state == State.SUCCEEDED

    world.source.run("ALTER TABLE person RENAME surname TO x")
    run = clock.next_night().run
    assert run.notes.suggested["public.person"] == {"contact": "email", "x": "scramble"}
    world.perform(world.approve(run, days=30))
    assert world.perform(clock.next_night().run).state == State.SUCCEEDED
    assert not [value for value in ("northmail", "Quillfeather") if value in world.target.dump()]


def test_the_next_plan_is_approved_ahead_while_this_one_runs(world, postgres, nightly, clock):
    migration = "; ALTER TABLE person ADD phone text, DROP surname"
    world.apply(
        connections=[{"name": "staging", "role": "source", "url": postgres.database(PERSON + migration).url}],
        rulesets=[{"name": nightly.name, "tables": {"public.person": RULES["public.person"] | {"phone": "phone"}}}],
    )
    ahead = world.request(nightly, ahead_like="staging")
    with pytest.raises(Refusal, match="until a day"):
        world.approve(ahead)
    assert world.perform(world.approve(ahead, days=30)).state == State.APPROVED_AHEAD
    before = world.perform(clock.next_night().run)
    world.source.run(migration)
    after = world.perform(clock.next_night().run)
    assert (before.state, after.state, after.standing_approval.run) == (State.SUCCEEDED, State.SUCCEEDED, ahead)


def test_a_source_that_is_away_is_tried_again_and_a_departed_owner_is_named(world, postgres, nightly, clock):
    postgres.main.run(f"ALTER DATABASE {world.source.name} ALLOW_CONNECTIONS false")
    assert clock.next_night().outcome == "due"
    postgres.main.run(f"ALTER DATABASE {world.source.name} ALLOW_CONNECTIONS true")
    assert clock.go_to(clock.now + timedelta(seconds=4)).outcome == "due"
    assert clock.go_to(clock.now + timedelta(seconds=2)).outcome == "started"
    type(world.engineer).objects.filter(pk=world.engineer.pk).update(is_active=False)
    assert "may no longer request runs" in clock.next_night().problems[0]


def test_a_lost_connection_is_retried_with_back_off_under_one_approval(world, postgres, nightly, clock):
    run, waits = (
        world.approve(world.request(world.change(nightly, after_load="SELECT pg_terminate_backend(pg_backend_pid())"))),
        [],
    )
    while world.perform(run).state == State.APPROVED:
        assert len(world.perform(run).retries) == len(waits) + 1  # too early
        waits.append((run.retry_at - clock.now).seconds)
        clock.now = run.retry_at
    assert (waits, run.state, run.decisions.count()) == ([5, 20, 60], State.FAILED, 1)


def test_a_scheduled_run_outlives_its_worker(world, nightly, clock):
    run = clock.next_night().run
    Run.objects.filter(pk=run.pk).update(state=State.RUNNING, heartbeat_at=clock.now - timedelta(minutes=1))
    sweeper.sweep()
    clock.now += timedelta(seconds=5)
    assert world.perform(run).state == State.SUCCEEDED


def test_drift_suggests_no_rows_for_sessions_and_distrusts_a_renamed_text(world, nightly, clock):
    world.source.run(
        """CREATE TABLE session (session_key text PRIMARY KEY, expires timestamp);
        INSERT INTO session SELECT md5(n::text), now() FROM generate_series(1, 30) n;
        ALTER TABLE person ADD session_key text REFERENCES session;
        ALTER TABLE person RENAME surname TO notes;
        UPDATE person SET session_key = md5('1'), notes = 'She called twice about the late parcel.'"""
    )
    run = clock.next_night().run
    assert run.notes.suggested == {
        "public.session": "empty",
        "public.person": {"notes": "scramble", "session_key": "nullify"},
    }
    assert world.perform(world.approve(run, days=30)).state == State.SUCCEEDED
    assert world.perform(clock.next_night().run).state == State.SUCCEEDED
    assert world.target.value("SELECT count(*) FROM session") == 0
