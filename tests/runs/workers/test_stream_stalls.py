from datetime import timedelta

import pytest
from django.db.models import F

from governance.web.pages import url_of
from runs import tasks
from runs.lifecycle.streams import services
from runs.models import Delivery, Run, streams
from runs.workers.streams import follower, watch
from tests.support.servers import wait_for
from tests.support.streams import Live
from tests.support.world import kept

TAGS = "CREATE TABLE tag (id int PRIMARY KEY); CREATE PUBLICATION maskgov FOR ALL TABLES"


@pytest.fixture
def live(world, postgres, receiver, monkeypatch):
    monkeypatch.setattr(streams, "STALL_AFTER", timedelta(seconds=2))
    monkeypatch.setattr(streams, "_REPORTING_SECONDS", 1)
    monkeypatch.setattr(watch, "_LONG_STALL", timedelta(seconds=2))
    monkeypatch.setattr(follower, "_WAITS", [0.2] * 200)
    world.apply(webhooks=[{"name": "ops", "url": receiver.url, "secret": "s" * 32, "events": ["attention"]}])
    started = Live(
        world, postgres.database(TAGS), postgres.database(), {"public.tag": kept("id")}, fresh=None, content=None
    )
    wait_for(lambda: started.look().stage == "Following changes")
    return started


@pytest.fixture
def shown(live, api_as, web_as):
    api, web = api_as("auditor"), web_as("engineer")

    class Shown:
        def facts(self):
            return api.get(f"/api/v1/runs/{live.run.pk}/").json()["stream"]

        def metric(self, name):
            lines = api.get("/api/v1/metrics/").text.splitlines()
            return next(float(line.split()[-1]) for line in lines if line.startswith(f"maskgov_stream_{name}{{"))

        def as_stalled(self, cause):
            wait_for(lambda: self.facts()["phase"] == "stalled")
            assert self.facts()["lag_milliseconds"] > 1500
            assert self.metric("stalled") == 1
            assert self.metric("lag_seconds") > 1.5
            page = web.get(url_of(live.run)).text
            assert 'class="badge stalled"' in page
            assert cause in page
            tasks.watch_streams()
            tasks.watch_streams()
            [told] = Delivery.objects.all()
            assert told.message["title"].endswith("is stalled")
            assert cause in told.message["lines"][1]

        def as_following(self):
            wait_for(lambda: live.target.column("TABLE tag") == [1])
            wait_for(lambda: self.facts()["phase"] == "following" and self.facts()["lag_milliseconds"] < 1000)
            assert self.metric("stalled") == 0

    return Shown()


def test_a_stream_whose_target_is_locked_is_stalled(live, shown):
    with live.target.connect() as reader:
        reader.execute("BEGIN; LOCK tag")
        live.source.run("INSERT INTO tag VALUES (1)")
        shown.as_stalled("Look for a lock")
    shown.as_following()


def test_a_stream_whose_target_is_down_is_stalled(postgres, live, shown):
    name = live.target.name
    postgres.main.run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.main.run(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
    live.source.run("INSERT INTO tag VALUES (1)")
    shown.as_stalled("Trying again")
    postgres.main.run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    shown.as_following()


def test_a_stream_without_a_worker_is_stalled(live, shown):
    Run.objects.filter(pk=live.run.pk).update(attempt=F("attempt") + 1, heartbeat_at=None)
    shown.as_stalled("No worker has the stream")
    live.source.run("INSERT INTO tag VALUES (1)")
    assert follower.claim_stream(live.run.pk)
    shown.as_following()


def test_a_paused_stream_is_not_stalled_but_its_lag_grows(world, live, shown):
    services.pause_run(actor=world.engineer, run=live.run)
    wait_for(lambda: shown.facts()["lag_milliseconds"] > 2500)
    tasks.watch_streams()
    assert (shown.facts()["phase"], shown.metric("stalled"), Delivery.objects.count()) == ("paused", 0, 0)
