from contextlib import closing

import hypothesis
import pytest
from django.core.cache import cache
from django.db import connection
from django.test import Client

from governance.signin.tokens import issue_token
from tests.support.installation import Installation
from tests.support.mariadb import MariaDB
from tests.support.receivers import http_server
from tests.support.servers import POSTGRES_18, Postgres
from tests.support.world import World, end_runs

hypothesis.settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


SERVERS = {"postgres", "postgres_18", "mariadb", "install", "shared_site"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out the slow tests, and those that need a server.")


def is_slow(test):
    """A test that picks its store by name has that name among its parameters."""
    parameters = test.name.partition("[")[2]
    needs_server = SERVERS.intersection(test.fixturenames) or any(server in parameters for server in SERVERS)
    return bool(needs_server or test.get_closest_marker("slow"))


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[test for test in items if is_slow(test)])
        items[:] = [test for test in items if not is_slow(test)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """Tests empty the trail, and some tamper with it. The triggers are tested on real installations."""
    with django_db_blocker.unblock(), connection.cursor() as cursor:
        cursor.execute("DROP TRIGGER audit_no_update")
        cursor.execute("DROP TRIGGER audit_no_delete")


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_18():
    with closing(Postgres(programs=POSTGRES_18)) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with closing(MariaDB()) as server:
        yield server


@pytest.fixture
def world(transactional_db, settings, tmp_path):
    settings.MASKGOV_FILE_ROOTS = [tmp_path / "files"]
    settings.MASKGOV_CHECKPOINTS = tmp_path / "checkpoints.jsonl"
    (tmp_path / "files").mkdir()
    cache.clear()
    yield World(tmp_path / "files")
    end_runs()


@pytest.fixture
def api_as(world):
    def client_of(user):
        user = world.user(user) if isinstance(user, str) else user
        return Client(headers={"Authorization": f"Token {issue_token(user=user, name='test')[1]}"})

    return client_of


@pytest.fixture
def web_as(world):
    def client_of(user):
        client = Client()
        client.force_login(world.user(user) if isinstance(user, str) else user)
        return client

    return client_of


@pytest.fixture
def receiver(settings):
    """An HTTP server that webhooks may post to."""
    with http_server() as server:
        settings.MASKGOV_WEBHOOK_HOSTS = [server.url.split("/")[2]]
        yield server


@pytest.fixture
def install(tmp_path_factory):
    made = []

    def make(**environment):
        made.append(Installation(tmp_path_factory.mktemp("installation"), **environment))
        return made[-1]

    yield make
    for installation in made:
        installation.kill()


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    """A served installation for tests that leave it running, and that give their objects names of their own."""
    site = Installation(tmp_path_factory.mktemp("installation"))
    try:
        yield site.add_users("engineer", "officer").start()
    finally:
        site.kill()
