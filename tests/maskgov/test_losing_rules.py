"""No page or call weakens a rule, or drops what was typed, without a word."""

import json
import re

import pytest

from connections.models import Inventory
from connections.services import check_connection
from governance.errors import Refusal
from governance.web.pages import url_of
from rules.discovery.accepting import draft_rules
from rules.importers.service import ImportSpec, import_ruleset
from rules.models import InspectionTemplate, Ruleset
from runs.models import State
from tests.support.forms import Tab

PEOPLE = "id,email,pay\n1001,ida.quill@northmail.org,12.50\n1002,tom.reed@northmail.org,14.25\n"
RULES = {"id": "key", "email": "email", "pay": "nullify"}
DELPHIX = """Table Name,Column Name,Algorithm,Is Masked
HR.PEOPLE,ID,ACCOUNT SL,true
HR.PEOPLE,EMAIL,OUR OWN,true
HR.PEOPLE,PAY,OUR OWN,true
"""


@pytest.fixture
def folder(world):
    return world.folder({"people.csv": PEOPLE})


@pytest.fixture
def job(world, folder):
    job = world.job(folder, world.folder(), {"people.csv": RULES})
    check_connection(actor=world.engineer, connection=job.source)
    return job


@pytest.fixture
def client(web_as):
    return web_as("engineer")


def rules_of(ruleset):
    return Ruleset.objects.get(name=str(ruleset)).tables.get("people.csv")


def editor(client, ruleset):
    return Tab(client, f"{url_of(ruleset, 'table')}?name=people.csv", "fingerprint")


def digest_in(response):
    return re.search(r'name="confirmed" value="(\w+)"', response.text)[1]


def accepting(ruleset, *columns):
    return {"action": "accept", "ruleset": str(ruleset), "place": [json.dumps(["people.csv", c]) for c in columns]}


def test_suggestions_replace_rules_only_as_shown(world, job, client):
    world.discover(job.source)
    world.apply(rulesets=[{"name": job.name, "tables": {"people.csv": {"id": "key", "pay": "nullify"}}}])
    address, posted = url_of(job.source, "inventory"), accepting(job.ruleset, "email", "pay")

    asked = client.post(address, posted)
    assert "people.csv.pay" in asked.text
    assert "Less protection" in asked.text
    assert rules_of(job.ruleset) == {"id": "key", "pay": "nullify"}

    assert "suggestions for 1 column into" in client.post(address, posted | {"only_missing": ""}, follow=True).text
    assert rules_of(job.ruleset) == RULES

    world.apply(rulesets=[{"name": job.name, "tables": {"people.csv": RULES | {"email": "nullify"}}}])
    again = client.post(address, posted | {"confirmed": digest_in(asked)})
    assert "no longer those that you saw" in again.text
    client.post(address, posted | {"confirmed": digest_in(again)})
    assert rules_of(job.ruleset) == RULES | {"pay": "keep"}


def test_before_discovery_nothing_is_written_and_the_ticks_stay(job, client):
    tab = Tab(client, url_of(job.source, "inventory"), "fingerprint")
    posted = accepting("new", "email")
    assert "discovery has not run" in tab.send(**posted).text
    assert (tab.values["place"], tab.values["ruleset"]) == (posted["place"], ["new"])
    assert not Ruleset.objects.filter(name="new").exists()


def test_an_info_type_does_not_replace_a_newer_one_unsaid(job, client):
    first, second = (Tab(client, url_of(job.source, "inventory"), "fingerprint") for _ in range(2))
    posted = accepting("", "pay") | {"action": "correct"}
    first.send(**posted, info_type="PHONE_NUMBER")
    assert "people.csv.pay is now PHONE_NUMBER" in second.send(**posted, info_type="NONE").text
    assert second.send(action="correct").status_code == 302
    job.source.refresh_from_db()
    assert job.source.info_types == {"people.csv": {"pay": "NONE"}}


def test_an_emptied_table_asks_first_and_gets_its_rules_back(job, client):
    tab = editor(client, job.ruleset)
    asked = tab.send(empty="on")
    assert "people.csv.email" in asked.text
    assert rules_of(job.ruleset) == RULES
    tab.send(confirmed=digest_in(asked))
    assert rules_of(job.ruleset) == "empty"

    tab = editor(client, job.ruleset)
    tab.send(confirmed=digest_in(tab.send(empty=None)))
    assert rules_of(job.ruleset) == RULES


def test_a_stricter_rule_is_saved_at_once_and_an_older_page_does_not_undo_it(job, client):
    first, second = editor(client, job.ruleset), editor(client, job.ruleset)
    assert first.send(**{"technique:email": "nullify"}).status_code == 302
    assert "The rule for email is now nullify." in second.send(**{"key.domain:id": "hr"}).text
    assert second.send().status_code == 302
    assert rules_of(job.ruleset) == RULES | {"email": "nullify", "id": {"technique": "key", "domain": "hr"}}


def test_a_path_given_twice_is_refused_and_both_are_still_shown(job, client):
    tab = editor(client, job.ruleset)
    typed = {"technique:email": "json", "json.paths:email": ["4", "2"]}
    for number, technique in (("4", "email"), ("2", "keep")):
        typed |= {f"json.paths.{number}.path:email": "$.e", f"json.paths.{number}.technique:email": technique}
    assert "give each path once" in tab.send(**typed).text
    assert [tab.values[f"json.paths.{number}.technique:email"] for number in (0, 1)] == [["email"], ["keep"]]


def test_a_version_is_restored_with_its_references_once_confirmed(world, job, api_as):
    reference = {"table": "pets.csv", "columns": ["owner"], "parent": "people.csv", "parent_columns": ["id"]}
    later = {"people.csv": RULES | {"email": "nullify"}, "pets.csv": "empty"}
    world.apply(rulesets=[{"name": job.name, "tables": later, "references": [reference]}])
    client, address = api_as("engineer"), f"/api/v1/rulesets/{job.name}/restore/"

    asked = client.post(address, {"version": 1}, content_type="application/json")
    assert asked.status_code == 409
    assert "people.csv.email (less protection)" in asked.json()["detail"]
    confirmed = asked.json()["problems"][0].split()[-1]
    restored = client.post(address, {"version": 1, "confirmed": confirmed}, content_type="application/json").json()

    assert (restored["tables"], restored["references"]) == ({"people.csv": RULES}, [])
    assert job.ruleset.versions.count() == 3
    assert client.post(address, {"version": 9}, content_type="application/json").status_code == 404


@pytest.mark.parametrize("has_source", [True, False])
def test_a_draft_does_not_keep_what_an_import_masked(world, job, has_source):
    spec = ImportSpec(name="old", product="delphix", source=job.source.name if has_source else None)
    import_ruleset(actor=world.engineer, spec=spec, content=DELPHIX.encode())
    world.discover(job.source)
    drafted = rules_of(draft_rules(actor=world.engineer, source=job.source, ruleset="old"))
    assert drafted == {"email": "email"} | ({"id": "key"} if has_source else {})
    assert rules_of(draft_rules(actor=world.engineer, source=job.source, ruleset="new"))["pay"] == "keep"


def test_an_import_without_a_source_is_shown_and_moves_to_one(world, folder, client):
    world.apply(connections=[{"name": "hr", "role": "source", "url": folder.url}])
    spec = ImportSpec(name="old", product="delphix")
    ruleset, _ = import_ruleset(actor=world.engineer, spec=spec, content=DELPHIX.encode())
    assert "ID: key" in client.get(url_of(ruleset)).text
    Tab(client, url_of(ruleset), "source").send(source=world.connection("hr").pk)
    client.post(url_of(ruleset, "reread"))

    assert Tab(client, url_of(ruleset), "to").send().status_code == 302

    ruleset.refresh_from_db()
    assert ruleset.tables == {"people.csv": {"id": "key"}}
    assert "The imported file did not plainly keep it" in editor(client, ruleset).response.text


def test_the_rules_of_a_missing_table_are_removed_or_laid_over_others_only_when_confirmed(world, job, client):
    world.apply(rulesets=[{"name": job.name, "tables": {"gone.csv": {"EMAIL": "keep"}}}])
    moving = client.post(url_of(job.ruleset, "move"), {"from": "gone.csv", "to": "people.csv"})
    assert "Less protection" in moving.text
    asked = client.post(url_of(job.ruleset, "forget"), {"table": "gone.csv"})
    assert set(Ruleset.objects.get().tables) == {"people.csv", "gone.csv"}
    client.post(url_of(job.ruleset, "forget"), {"table": "gone.csv", "confirmed": digest_in(asked)})
    assert Ruleset.objects.get().tables == {"people.csv": RULES}


@pytest.mark.parametrize("met_by", ["request", "run"])
def test_after_drift_the_rule_pages_have_the_new_column(world, folder, job, client, met_by):
    approved = world.approve(world.request(job))
    folder.write("people.csv", "id,email,pay,note\n1001,ida.quill@northmail.org,12.50,x\n")
    if met_by == "run":
        assert world.perform(approved).state == State.FAILED
    else:
        assert "has no rule for note" in world.refused(job)
    page = client.get(url_of(job.ruleset)).text
    assert "1 without a rule" in page
    assert "Every column has a rule" not in page
    assert "technique:note" in editor(client, job.ruleset).values


def test_the_inventory_outlasts_another_tls_mode_but_not_another_database(world, postgres):
    source = world.discover(postgres.database("CREATE TABLE t (a int)")).source
    address = source.url.partition("?")[0]
    world.apply(connections=[source.as_policy() | {"url": f"{address}?sslmode=require"}])
    assert Inventory.objects.exists()
    world.apply(connections=[source.as_policy() | {"url": f"{address}2?sslmode=require"}])
    assert not Inventory.objects.exists()


def test_a_star_is_no_column(world):
    with pytest.raises(Refusal, match=r"t\.\*: No rule covers all other columns"):
        world.apply(rulesets=[{"name": "r", "tables": {"t": {"*": "keep"}}}])


def test_try_uses_and_keeps_a_templates_edits(world, client):
    world.apply(templates=[{"name": "notes", "info_types": ["EMAIL_ADDRESS"]}])
    template = InspectionTemplate.objects.get()
    tab = Tab(client, url_of(template), "fingerprint")
    typed = {"text": "Mail ida@northmail.org", "replacements-0-text": "[gone]"}

    tried = client.post(url_of(template, "try_text"), tab.values | typed).text
    assert "Mail [gone]" in tried
    assert 'value="[gone]"' in tried
    assert "not saved yet" in tried
    assert "replacements" not in InspectionTemplate.objects.get().document

    assert "Replacement 1 has a text" in tab.send(**typed, **{"replacements-0-replace": "fake"}).text
    tab.send(**{"replacements-0-replace": ""})
    assert InspectionTemplate.objects.get().document["replacements"] == [{"replace": "text", "text": "[gone]"}]
