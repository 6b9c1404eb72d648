from django.utils import timezone

from connections.services import check_connection
from runs.models import Run, State
from tests.support.world import kept


def test_a_list_that_is_cut_says_so(world, web_as):
    job = world.simple_job()
    for _ in range(11):
        world.request(job)
    Run.objects.update(state=State.FAILED, ended_at=timezone.now())
    assert web_as("engineer").get("/admin/").text.count("These are 10 of 11.") == 2


def test_an_officer_finds_a_request_behind_many_of_their_own(world, web_as, monkeypatch):
    monkeypatch.setattr("maskgov.dashboard.home._MOST_WAITING", 1)
    both = world.user("both", "engineer", "officer")
    world.request(world.simple_job(), both)
    run = world.request(world.simple_job())
    assert web_as(both).get("/admin/").context["inbox"] == [run]


def test_secrets_that_await_an_officer_are_shown_before_any_run(world, web_as):
    vaulted = {"name": "vaulted", "role": "source", "url": "postgresql://u@127.0.0.1:1/d"}
    world.apply(connections=[vaulted | {"password": "env:MASKGOV_SECRET_DB"}])
    assert "vaulted</a>, to 127.0.0.1:1" in web_as("officer").get("/admin/").text
    assert "vaulted" not in web_as("admin").get("/admin/").text


def test_none_kept_is_not_said_of_a_source_that_discovery_has_not_seen(world, web_as):
    job = world.job(world.folder({"a.csv": "n\n1\n"}), world.folder(), {"a.csv": kept("n")}, load="replace")
    client, run = web_as("officer"), world.request(job)
    page = client.get("/admin/").text
    assert "discovery has not seen" in page
    assert "none kept" not in page
    world.perform(world.approve(run))
    assert "keeps columns that discovery has not seen" in client.get("/admin/").text
    world.discover(job.source)
    world.request(job)
    assert "none kept" in client.get("/admin/").text


def test_the_inventory_of_an_undiscovered_source_does_not_count_nothing_sensitive(world, web_as):
    source = world.simple_job().source
    check_connection(actor=world.engineer, connection=source)
    address = f"/admin/connections/connection/{source.pk}/inventory/"
    assert "2 columns, not discovered yet." in web_as("engineer").get(address).text
    world.discover(source)
    assert "2 columns, 1 sensitive." in web_as("engineer").get(address).text
