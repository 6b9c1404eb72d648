"""The engineer's connection, job and pipeline pages act on what is typed, and give it back."""

from urllib.parse import urlsplit

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from connections.models import Connection, Inventory
from connections.services import PASSWORD_PURPOSE
from governance.models import AuditEvent
from governance.secrets.sealing import unseal
from governance.web.pages import url_of
from runs.models import Job, Pipeline, Run, Task
from tests.support.forms import Tab

ADD = "/admin/connections/connection/add/?store="
TEST = {"try": ""}
PASSWORD = "quill-7-feather"
HOST = {"setting_host": "127.0.0.1", "setting_path": "shop", "setting_user": "ida"}


@pytest.fixture
def web(web_as):
    return web_as("engineer")


def password_of(name):
    return unseal(Connection.objects.get(name=name).sealed_password, purpose=PASSWORD_PURPOSE)


def test_a_connection_is_tested_as_typed_and_not_saved(world, web):
    source = world.simple_job().source
    tab = Tab(web, url_of(source), "fingerprint")
    assert "does not exist" in tab.send(setting_path=f"{world.files}/nowhere", **TEST).text
    assert tab.values["setting_path"] == [f"{world.files}/nowhere"]
    assert "not saved yet" in tab.send(setting_path=str(world.folder({"a.csv": "id\n1\n"}).path), **TEST).text
    assert (Connection.objects.get(pk=source.pk).url, Inventory.objects.count()) == (source.url, 0)
    assert not AuditEvent.objects.filter(action="connection.changed")
    assert "Tables found: 1" in Tab(web, url_of(source), "fingerprint").send(**TEST).text


def test_a_test_sends_the_stored_password_only_to_its_host(world, web, postgres):
    url = urlsplit(postgres.database("SELECT 1").url)
    world.apply(connections=[{"name": "prod", "role": "source", "url": url.geturl()}])
    tab = Tab(web, url_of(world.connection("prod")), "fingerprint")
    assert "Tables found" in tab.send(**TEST).text
    # The same server under another name, which would have taken the password.
    assert "never sent to another host" in tab.send(setting_host="localhost", **TEST).text
    page = tab.send(password=url.password, **TEST).text
    assert "not saved yet" in page
    assert tab.values["password"] == [""]
    tab.send()
    assert (password_of("prod"), "localhost" in world.connection("prod").url) == (url.password, True)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [({"queue": "private"}, "can test only what is saved"), ({"password": "env:MASKGOV_SECRET_X"}, "not tied")],
)
def test_what_cannot_be_tested_unsaved_says_so(web, typed, cause):
    assert cause in Tab(web, f"{ADD}postgresql", "name").send(name="new", role="source", **HOST, **typed, **TEST).text
    assert not Connection.objects.exists()


@pytest.mark.parametrize("typed", [HOST | {"password": PASSWORD}, {"address": f"postgres://u:{PASSWORD}@127.0.0.1/a"}])
def test_a_refused_connection_keeps_its_password_out_of_the_page(web, typed):
    tab = Tab(web, f"{ADD}postgresql", "name")
    assert PASSWORD not in tab.send(name="no spaces", role="source", **typed).text
    assert PASSWORD not in tab.send(name="still none").text
    assert tab.send(name="new").status_code == 302
    assert password_of("new") == PASSWORD


def test_a_kept_password_can_be_withdrawn_and_serves_no_other_log_in(world, web, web_as):
    tab = Tab(web, f"{ADD}any", "name")
    assert "takes no password" in tab.send(name="new", role="source", address=str(world.files), password="x").text
    assert "could not be kept" in web_as("engineer").post(f"{ADD}any", tab.values).text
    assert tab.send(**{"kept-password": None}).status_code == 302


def test_a_refused_upload_is_asked_for_again(web):
    tab = Tab(web, "/admin/rules/dictionary/add/", "name")
    assert "Choose the file again" in tab.send(name="no spaces", file=SimpleUploadedFile("a.csv", b"a\nb\n")).text


@pytest.mark.parametrize("typed", ["{}", "true", "publication: maskgov"])
def test_follow_follows_however_it_is_written(world, web, typed):
    job = world.simple_job()
    Tab(web, url_of(job), "fingerprint").send(follow=typed)
    assert Job.objects.get().follow == {"publication": "maskgov", "most_retained_mb": 10240}
    Tab(web, url_of(job), "fingerprint").send(follow="")
    assert Job.objects.get().follow is None


def test_saving_a_job_unchanged_keeps_its_digest(world, web):
    job = world.simple_job(tables=["people.csv"], purpose="One\nTwo")
    digest = world.request(job).plan_id
    assert Tab(web, url_of(job), "fingerprint").send().status_code == 302
    assert world.request(Job.objects.get()).plan_id == digest


def test_a_jobs_form_drops_nothing_unsaid(world, web):
    job = world.simple_job()
    assert "Name the parameter" in Tab(web, url_of(job), "fingerprint").send(mask_rule_techniques="email").text
    Job.objects.update(dictionary_connection="gone")
    assert "There is no connection gone" in Tab(web, url_of(job), "fingerprint").send().text


@pytest.fixture
def job(world):
    """It asks for the target, the table and more rules. Its ruleset keeps everything."""
    source = world.folder({"people.csv": "id,city\n1001,Bern\n", "towns.csv": "town\nOslo\n"})
    rules = {"people.csv": {"id": "keep", "city": "keep"}, "towns.csv": {"town": "keep"}}
    made = world.job(source, world.folder(), rules, mask_rules="$extra", tables=["$table"])
    world.apply(connections=[{"name": "last", "role": "target", "url": world.folder().url}])
    made = world.change(made, target="$to")
    made.folder = source.path
    return made


VALUES = {"to": "last", "table": "people.csv", "extra": {"people.csv": {"city": "scramble"}}}
CHOSEN = {"value-to": "last", "value-table": "people.csv"}


def test_a_pipelines_validate_keeps_the_values(world, web, job):
    world.apply(pipelines=[{"name": "all", "jobs": [job.name]}])
    tab = Tab(web, url_of(Pipeline.objects.get()), "ticket")
    assert tab.values["value-to"] == [""]
    typed = CHOSEN | {"ticket": "T-1", "value-extra": "{people.csv: {city: scrumble}}"}
    assert "Did you mean scramble" in tab.send(action="validate", **typed).text
    assert "Nothing stands" in tab.send(action="validate", **{"value-extra": "people.csv: {city: scramble}"}).text
    tab.send(action="request")
    run = Run.objects.get(job=None)
    assert (run.ticket, run.terms.parameters) == ("T-1", VALUES)


def test_a_field_with_no_technique_is_refused_and_stays(web, job):
    tab = Tab(web, url_of(job, "request_run"), "ticket")
    tab.send(add="", field="people.csv.city", **CHOSEN)
    assert "people.csv.city has no technique" in tab.send(action="request").text
    assert not Run.objects.exists()
    tab.send(action="request", **{"technique:people.csv.city": "scramble"})
    assert Run.objects.get().terms.parameters == VALUES


def test_rules_come_back_with_their_table(web, job):
    tab = Tab(web, url_of(job, "request_run"), "ticket")
    tab.send(add="", field="people.csv.city", **CHOSEN)
    tab.send(**{"technique:people.csv.city": "scramble", "value-table": "towns.csv"})
    tab.send(**{"value-table": "people.csv"})
    tab.send(action="request")
    assert Run.objects.get().terms.parameters == VALUES


@pytest.fixture
def values_of_task(world, web_as, job):
    world.apply(tasks=[{"name": "nightly", "job": job.name, "parameters": VALUES}])
    return lambda user: Tab(
        web_as(world.user(user, "engineer")), url_of(job, "request_run") + "?task=nightly", "ticket"
    )


def test_a_tasks_values_are_guarded_against_a_stale_save(values_of_task):
    stale = values_of_task("ida")
    values_of_task("maria").send(action="task", **{"technique:people.csv.id": "key"})
    assert "maria changed nightly" in stale.send(action="task", **{"technique:people.csv.city": "nullify"}).text
    stale.send(action="task")
    assert Task.objects.get().parameters["extra"] == {"people.csv": {"id": "key", "city": "nullify"}}
