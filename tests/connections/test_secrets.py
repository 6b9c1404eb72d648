import pytest

from connections.models import Connection
from connections.services import check_connection
from governance.errors import Refusal
from governance.models import AuditEvent
from tests.support.servers import PASSWORD


@pytest.fixture
def save(world):
    def saved(url, **more):
        world.apply(connections=[{"name": "db", "role": "source", "url": url, **more}])
        return Connection.objects.get(name="db")

    return saved


@pytest.mark.parametrize(
    "url",
    [
        "postgres://u:Canary@127.0.0.1/d",
        "postgresql://u:C@nary@127.0.0.1/d",
        "postgresql://u@127.0.0.1/d?password=Canary",
    ],
)
def test_a_password_is_taken_out_of_the_address_and_sealed(save, url):
    connection = save(url)
    assert connection.url == "postgresql://u@127.0.0.1:5432/d"
    assert connection.sealed_password.startswith("v1:")
    assert "nary" not in str([*Connection.objects.values(), *AuditEvent.objects.values()])


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:Can/ary@127.0.0.1/d",
        "postgresql://u:x@y/Canary@127.0.0.1/d",
        "postgresql://u:Canary@127.0.0.1/d?host=/run/postgresql",
        "postgresql://u:Canary@%2Frun%2Fpostgresql/d",
        "postgresql://u:Canary@127.0.0.1/",
        "mongodb://u:Canary@127.0.0.1/d",
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(save, url):
    with pytest.raises(Refusal, match="address") as refused:
        save(url)
    assert "ary" not in str(refused.value).replace("Canary", "ary")


def test_a_password_stays_until_the_host_changes(save):
    sealed = save("postgresql://u:Canary@127.0.0.1/d").sealed_password
    assert save("postgresql://u@127.0.0.1/other").sealed_password == sealed
    assert save("postgresql://u@127.0.0.2/other").sealed_password == ""


def test_the_trail_shows_that_a_password_changed_and_only_then(save):
    for password in ("one", "one", "two"):
        save("postgresql://u@127.0.0.1/d", password=password)
    assert [event.details["after"]["password"] for event in AuditEvent.objects.filter(subject="connection:db")] == [
        "(changed)",
        "(stored)",
    ]


def test_a_password_may_be_a_variable_of_the_server(world, save, postgres, monkeypatch, settings):
    connection = save(postgres.main.url.replace(f":{PASSWORD}", ""), password="env:MASKGOV_SECRET_DB")
    settings.MASKGOV_TIES = [f"env:MASKGOV_SECRET_DB=127.0.0.1:{postgres.main.port}"]
    with pytest.raises(Refusal, match="MASKGOV_SECRET_DB is not set"):
        check_connection(actor=world.engineer, connection=connection)
    monkeypatch.setenv("MASKGOV_SECRET_DB", PASSWORD)
    assert "Logged in" in check_connection(actor=world.engineer, connection=connection)


def test_other_variables_are_out_of_reach(save):
    with pytest.raises(Refusal, match="MASKGOV_SECRET_"):
        save("postgresql://u@127.0.0.1/d", password="env:MASKGOV_MASTER_KEY")


def test_another_master_key_is_named_as_the_cause(world, save, settings):
    connection = save("postgresql://u:Canary@127.0.0.1:1/d")
    settings.MASKGOV_MASTER_KEY = "another"
    with pytest.raises(Refusal, match=r"Restore keys/master\.key"):
        check_connection(actor=world.engineer, connection=connection)


def test_a_source_cannot_become_a_target(save):
    save("postgresql://u@127.0.0.1/d")
    with pytest.raises(Refusal, match="cannot become a target"):
        save("postgresql://u@127.0.0.1/d", role="target")
