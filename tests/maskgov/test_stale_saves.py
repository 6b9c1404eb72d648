"""Two people have one form open."""

import pytest
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone

from connections.models import Connection
from governance.models import AuditEvent, Token, User
from governance.web.pages import ServiceAdmin, url_of
from rules.models import Dictionary, InspectionTemplate, MaskingKey, Ruleset
from runs.models import Job, Pipeline, Task, Webhook
from tests.support.forms import Tab

# For each form: what a colleague saves first, and what is typed on the page that was opened before.
EDITS = {
    Connection: ({"officers": "2", "profiles": "pci_dss"}, {"most_readers": "7"}),
    Dictionary: ({"table": "b.csv"}, {"connection": "2"}),
    InspectionTemplate: (
        {"info_types": "US_SOCIAL_SECURITY_NUMBER", "custom-0-name": "BADGE", "custom-0-pattern": "B-[0-9]{5}"},
        {"description": "Mine"},
    ),
    Job: ({"load": "replace", "tables": "a.csv\r\nb.csv"}, {"purpose": "Mine"}),
    Pipeline: ({"in_turn": "on"}, {"purpose": "Mine"}),
    Ruleset: ({"source": "2"}, {}),
    Task: ({"paused": "on", "mail_success": None}, {"cron": "0 3 * * *"}),
    User: ({"is_active": None, "roles": None}, {"full_name": "Mine"}),
    Webhook: ({"events": "failed"}, {"format": "slack"}),
}
NEVER_EDITED = {MaskingKey, Token}
SERVED = [model for model, page in admin.site._registry.items() if isinstance(page, ServiceAdmin)]
EDITED = pytest.mark.parametrize("model", [m for m in SERVED if m not in NEVER_EDITED], ids=lambda m: m.__name__)


@pytest.fixture
def things(world, receiver):
    """One of each, named x."""
    world.apply(
        connections=[
            {"name": name, "role": role, "url": world.folder().url}
            for name, role in (("x", "source"), ("second", "source"), ("out", "target"))
        ],
        dictionaries=[{"name": "x", "connection": "x", "table": "a.csv"}],
        templates=[{"name": "x"}],
        rulesets=[{"name": "x", "source": "x", "tables": {}}],
        jobs=[{"name": "x", "source": "x", "ruleset": "x", "target": "out"}],
        pipelines=[{"name": "x", "jobs": ["x"]}],
        tasks=[{"name": "x", "job": "x", "cron": "0 2 * * *"}],
        webhooks=[{"name": "x", "url": receiver.url, "secret": "s" * 32}],
    )
    return {model: model.objects.get(name="x") for model in EDITS if model is not User} | {
        User: world.user("x", "auditor")
    }


@pytest.fixture
def tab_of(world, web_as, things):
    def open_form(name, model):
        client = web_as(world.user(name, "engineer", "admin"))
        return Tab(client, url_of(things[model]), "fingerprint")

    return open_form


def resolved(world, changes):
    """Selects name a connection by its number."""
    second = str(world.connection("second").pk)
    return changes | {name: second for name in ("connection", "source") if name in changes}


def shown(tab, names):
    return {name: tab.values[name][0] if tab.values[name] else None for name in names}


@EDITED
def test_a_stale_save_is_refused_and_then_keeps_both_peoples_changes(world, tab_of, model):
    theirs, mine = (resolved(world, changes) for changes in EDITS[model])
    stale = tab_of("ida", model)
    assert tab_of("maria", model).send(**theirs).status_code == 302
    events = AuditEvent.objects.count()

    assert "Nothing was saved: maria changed x" in stale.send(**mine).text
    assert AuditEvent.objects.count() == events
    assert stale.send().status_code == 302
    assert shown(tab_of("ida", model), theirs | mine) == theirs | mine


@EDITED
def test_saving_the_same_twice_is_not_stale(world, tab_of, model):
    changes = resolved(world, EDITS[model][0])
    tab = tab_of("ida", model)
    assert [tab.send(**changes).status_code for _ in range(2)] == [302, 302]
    assert shown(tab_of("ida", model), changes) == changes


def test_a_field_that_both_changed_shows_theirs_and_keeps_mine(tab_of):
    stale = tab_of("ida", Job)
    tab_of("maria", Job).send(purpose="<Theirs>")
    assert "Purpose is now “&lt;Theirs&gt;”. You changed that too" in stale.send(purpose="Mine").text
    tab_of("omar", Job).send(recipient="QA")
    assert "omar changed x" in stale.send().text
    stale.send()
    assert Job.objects.values_list("purpose", "recipient").get() == ("Mine", "QA")


def test_two_peoples_ticks_are_both_kept(tab_of):
    stale = tab_of("ida", Webhook)
    tab_of("maria", Webhook).send(events="failed")
    stale.send(events="decided")
    stale.send()
    assert sorted(Webhook.objects.get().events) == ["decided", "failed"]


def test_a_page_that_came_back_with_an_error_is_still_guarded(tab_of):
    stale = tab_of("ida", Task)
    assert "five fields" in stale.send(cron="often").text
    tab_of("maria", Task).send(paused="on")
    assert "Paused is now ticked" in stale.send(cron="0 3 * * *").text


def test_an_upload_does_not_replace_a_colleagues_unsaid(tab_of):
    def upload(tab, city):
        return tab.send(connection="", table="", file=SimpleUploadedFile("a.csv", f"city\n{city}\nOslo\n".encode()))

    stale = tab_of("ida", Dictionary)
    upload(tab_of("maria", Dictionary), "Bern")
    assert "File was replaced" in upload(stale, "Rome").text
    assert ["Bern"] in Dictionary.objects.get().rows


def test_what_the_form_cannot_overwrite_does_not_make_it_stale(tab_of):
    task, user = tab_of("ida", Task), tab_of("ida", User)
    Task.objects.update(due_at=timezone.now())
    User.objects.filter(username="x").update(last_login=timezone.now(), password="reset")
    assert task.send(paused="on").status_code == user.send(full_name="Mine").status_code == 302


@EDITED
def test_adding_a_name_that_is_in_use_is_refused(world, web_as, tab_of, receiver, model):
    filled = tab_of("ida", model).values | resolved(world, EDITS[model][0])
    filled |= {
        "name": "x",
        "username": "x",
        "role": "source",
        "url": receiver.url,
        "new_password": "tall green doors",
    }
    add = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_add", query={"store": "file"})
    client = web_as("ida")
    events = AuditEvent.objects.count()
    assert "already" in client.post(add, {name: value for name, value in filled.items() if value}).text
    assert AuditEvent.objects.count() == events
