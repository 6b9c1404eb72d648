"""What a run left in its target is removed, however long that takes."""

from contextlib import closing
from datetime import timedelta

import pytest
from django.utils import timezone

from connections.opening import file_store
from connections.stores.sql.postgres.restore.shadow_writer import PostgresShadowWriter
from governance.models import AuditEvent
from runs.models import Run, State
from runs.workers import sweeper
from tests.support.doomed_worker import perform_with
from tests.support.servers import Postgres
from tests.support.world import kept

TABLE = "CREATE TABLE t (n int); INSERT INTO t VALUES (1)"
RULES = {"public.t": kept("n")}
SHADOWS = "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'maskgov_shadow%'"


def sweep_later():
    earlier = timezone.now() - timedelta(hours=1)
    Run.objects.update(heartbeat_at=earlier)
    Run.objects.exclude(clear_at=None).update(clear_at=earlier)
    sweeper.sweep()


def killed(world, job):
    run = world.approve(world.request(job))
    assert perform_with("Building keys and indexes", run).returncode == -9
    return run


def assert_cleared(run):
    run.refresh_from_db()
    assert (run.state, run.clear_at) == (State.FAILED, None)
    assert AuditEvent.objects.filter(action="run.cleared_up").count() == 1


@pytest.fixture(scope="module")
def server():
    with closing(Postgres()) as own:
        yield own


def test_shadows_go_once_a_target_that_was_down_is_back(world, postgres, server):
    target = server.target(TABLE)
    run = killed(world, world.job(postgres.database(TABLE), target, RULES, load="replace"))
    server.stop()
    sweep_later()
    sweep_later()
    server.start()
    assert target.column(SHADOWS)

    sweep_later()

    assert target.column(SHADOWS) == []
    assert_cleared(run)


def test_shadows_go_that_a_living_worker_could_not_drop(world, postgres, server, monkeypatch):
    target = server.target(TABLE)
    run = world.approve(world.request(world.job(postgres.database(TABLE), target, RULES, load="replace")))
    monkeypatch.setattr(PostgresShadowWriter, "complete", lambda _: server.stop())
    world.perform(run)
    server.start()
    assert target.column(SHADOWS)

    sweep_later()

    assert target.column(SHADOWS) == []


def test_mariadbs_tables_go_once_it_lets_maskgov_in_again(world, postgres, mariadb):
    target = mariadb.target()
    run = killed(world, world.job(postgres.database(TABLE), target, RULES))
    mariadb.main.run(f"REVOKE ALL ON {target.name}.* FROM loader")
    sweep_later()
    sweep_later()
    mariadb.main.run(f"GRANT ALL ON {target.name}.* TO loader")
    assert "maskgov_new_0" in target.column("SHOW TABLES")

    sweep_later()

    assert target.column("SHOW TABLES") == []
    assert_cleared(run)


def test_hidden_files_go_once_their_folder_is_free(world, postgres):
    target = world.folder()
    job = world.job(postgres.database(TABLE), target, RULES)
    run = killed(world, job)
    with file_store(job.target).place.held():
        sweep_later()
        sweep_later()
    assert target.contents()

    sweep_later()

    assert target.contents() == {}
    assert_cleared(run)
