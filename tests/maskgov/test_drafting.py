"""A draft as people meet it: through the API, the inventory, a policy file and the rule editor."""

from urllib.parse import urlencode

import pytest
from django.core.management import call_command
from django.urls import reverse

from connections.names import Place
from governance.documents import read_document
from maskgov.policy import apply_policy
from rules.discovery.accepting import draft_rules
from rules.discovery.drafts import Advice
from rules.discovery.followable_references import followable
from rules.models import Ruleset
from rules.references import Reference
from rules.rule import Rule
from runs.models import Job
from tests.support.forms import Tab
from tests.support.world import kept

CRM = """
CREATE TABLE person (id int PRIMARY KEY, email text, password text);
INSERT INTO person SELECT n, 'ida.quill' || n || '@northmail.org', md5(n::text) FROM generate_series(101, 130) n;
CREATE TABLE product (id int PRIMARY KEY, price numeric);
INSERT INTO product SELECT n, n FROM generate_series(101, 130) n;
CREATE TABLE session (session_key text PRIMARY KEY, expires timestamp);
INSERT INTO session SELECT md5('s' || n), now() FROM generate_series(1, 30) n;
CREATE TABLE invoice (id int PRIMARY KEY, person_id int, session_key text REFERENCES session);
INSERT INTO invoice SELECT n, 100 + n, md5('s' || n) FROM generate_series(1, 30) n;
CREATE TABLE tag (id int PRIMARY KEY, owner_type text, owner_id int);
INSERT INTO tag SELECT n, (ARRAY['Person', 'Product'])[n % 2 + 1], 100 + n FROM generate_series(1, 30) n;
CREATE TABLE remark_link (id int PRIMARY KEY, resource text);
INSERT INTO remark_link SELECT n, (ARRAY['crm.person/', 'crm.product/'])[n % 2 + 1] || 100 + n
    FROM generate_series(1, 30) n;
CREATE TABLE person_meta (id int PRIMARY KEY, person_id int, meta_key text, meta_value text);
INSERT INTO person_meta SELECT row_number() OVER (), id, name, value FROM person, LATERAL (
    VALUES ('billing_email', email), ('theme', 'dark'), ('card', json_build_object('email', email)::text),
        ('it''s: #1', 'on'), ('show_the_welcome_panel_after_logging_in', 'on'),
        ('show_the_toolbar_on_every_page', 'on'), ('use_the_rich_text_editor_for_all_posts', 'on')
) AS meta (name, value);
"""
JOINS = """SELECT (SELECT count(*) FROM invoice JOIN person p ON p.id = person_id),
    (SELECT count(*) FROM tag JOIN person p ON p.id = owner_id AND owner_type = 'Person'),
    (SELECT count(*) FROM tag JOIN product p ON p.id = owner_id AND owner_type = 'Product'),
    (SELECT count(*) FROM remark_link JOIN person p ON resource = 'crm.person/' || p.id),
    (SELECT count(*) FROM remark_link JOIN product p ON resource = 'crm.product/' || p.id)"""
OF_INVOICES = Reference.between(Place("public.invoice", "person_id"), Place("public.person", "id"))


@pytest.fixture
def crm(postgres):
    return postgres.database(CRM)


def parsed(tables):
    return {
        name: rules if rules == "empty" else {column: Rule.parse(rule) for column, rule in rules.items()}
        for name, rules in tables.items()
    }


def test_a_draft_that_masks_keys_runs_and_still_joins(world, postgres, crm, api_as):
    job = world.job(crm, target := postgres.target(), {})
    world.discover(job.source)
    client, address = api_as("engineer"), f"/api/v1/connections/{job.source.name}/"
    plain = client.get(f"{address}draft/").json()
    assert (plain["tables"]["public.person"]["id"], plain["tables"]["public.session"]) == ("keep", "empty")
    assert OF_INVOICES.as_written() in plain["references"]
    world.apply(rulesets=[{"name": job.name, "tables": plain["tables"]}])
    assert world.request(job).plan.content.references == ()
    assert client.get(f"{address}draft/?keys=yes").status_code == 400

    world.apply(rulesets=[{"name": job.name, **client.get(f"{address}draft/?keys=mask").json()}])
    world.succeed(job)
    assert set(target.column("SELECT id FROM person")) != set(crm.column("SELECT id FROM person"))
    assert target.rows(JOINS) == crm.rows(JOINS) == [(30, 15, 15, 15, 15)]
    assert target.value("SELECT count(session_key) FROM invoice") == 0

    tables = {table["name"]: table for table in client.get(f"{address}inventory/").json()["tables"]}
    assert tables["public.session"]["emptied_as"] == "sessions"
    assert [column["review"] for column in tables["public.person"]["columns"]] == ["plain", "masked", "masked"]


def test_suggestions_are_accepted_beside_what_a_ruleset_has(world, crm, api_as, web_as):
    source = world.discover(crm).source
    own = Reference.between(Place("public.tag", "id"), Place("public.invoice", "id"))
    tables = {"public.person": {"id": {"technique": "key", "domain": "crm"}}}
    world.apply(rulesets=[{"name": "r", "source": source.name, "tables": tables, "references": [own.as_written()]}])
    drafted = api_as("engineer").get(f"/api/v1/connections/{source.name}/draft/?ruleset=r").json()
    assert drafted["references"][0] == own.as_written()
    assert "id" not in drafted["tables"]["public.tag"]

    places = [Place("public.session", "expires"), Place("public.invoice", "person_id")]
    ruleset = draft_rules(actor=world.engineer, source=source, ruleset="r", places=places)
    assert ruleset.tables["public.session"] == "empty"
    assert ruleset.tables["public.invoice"] == {"person_id": tables["public.person"]["id"], "session_key": "nullify"}
    assert ruleset.written_references == [own, OF_INVOICES]

    world.apply(rulesets=[{"name": "r", "references": []}])
    assert OF_INVOICES not in draft_rules(actor=world.engineer, source=source, ruleset="r").written_references
    beside_rules = Advice(source, {"public.session": kept("expires")}).draft().tables
    assert beside_rules["public.session"]["session_key"] != "keep"
    assert "session_key" not in beside_rules["public.invoice"]

    client, inventory = web_as("engineer"), reverse("admin:connections_connection_inventory", args=[source.pk])
    page = client.get(inventory).text
    assert (
        page.index("it seems to hold sessions") < page.index("public.person_meta") < page.index("public.person.email")
    )
    assert "public.product.price" not in page
    assert "It is an amount" in client.get(f"{inventory}?group=plain&q=price").text
    client.post(f"{inventory}?mask_keys=on", {"action": "draft", "ruleset": "keys"})
    assert Ruleset.objects.get(name="keys").tables["public.person"]["id"] == "key"


def test_a_reference_that_the_rules_cannot_follow_is_left_out(world):
    source = world.folder({"p.csv": "id\n1\n", "c.csv": "a,b,c,d\n1,1,1,1\n"})
    catalogue = world.discover(source).catalogue
    rules = {"p.csv": {"id": "key"}, "c.csv": {"a": "key", "b": "scramble", "c": "nullify", "d": "hash"}}
    proposed = [Reference.between(Place("c.csv", name), Place("p.csv", "id")) for name in "abcd"]
    assert followable(catalogue, rules, [], proposed) == [proposed[0], proposed[2]]


def test_the_file_of_init_is_the_draft_and_runs_twice(world, postgres, crm, tmp_path, capsys):
    path, target = tmp_path / "policy.yaml", postgres.target()
    call_command("init", crm.url, target.url, "--mask-keys", name="crm", out=path)
    said, text = capsys.readouterr().out, path.read_text()
    assert "Copied without rows: 1 table\n" in said
    assert "with the password masked-copy" in said
    assert "#   public.person_meta: meta_value\n" in text.partition("connections:")[0]
    assert "public.session: empty  # [emptied] It seems to hold sessions.\n" in text
    assert "public.product: {id: keep, price: keep}\n" in text
    assert "- if: >-\n" in text
    draft = Advice(world.connection("crm"), masks_keys=True).draft()
    assert parsed(read_document(text.encode())["rulesets"][0]["tables"]) == parsed(draft.tables)
    apply_policy(actor=world.engineer, content=path.read_bytes())
    assert Ruleset.objects.get().written_references == draft.references
    world.succeed(Job.objects.get())
    world.succeed(Job.objects.get())
    assert "northmail" not in target.dump()


def test_saving_a_page_without_edits_changes_no_rule(world, postgres, web_as):
    source = world.discover(postgres.database(CRM + "CREATE TABLE odd (a bytea, b text, c text, d xml, e text)")).source
    draft_rules(actor=world.engineer, source=source, ruleset="r", masks_keys=True)
    staff = {"if": "c = 'staff'", "then": {"technique": "keep", "reason": "They log in."}}
    two_lines = {"technique": "constant", "value": "\na\nb"}
    coded = {"if": "c = 'a'\nOR c = 'b'", "then": {"technique": "regex", "pattern": "[0-9]+", "then": two_lines}}
    odd = {
        "a": {"technique": "redact", "scope": "known", "distinct": True, "own_values": False},
        "b": {"technique": "password", "all_schemes": False},
        "c": {"technique": "document", "paths": {"$..['a b']": "token"}, "allow": ["USER_NAME"], "reason": "Public."},
        "d": {"technique": "constant", "value": ""},
        "e": {"technique": "case", "when": [staff, coded], "else": "email"},
    }
    world.apply(rulesets=[{"name": "r", "tables": {"public.odd": odd}}])
    before, client = Ruleset.objects.get(), web_as("engineer")
    for table in before.tables:
        address = f"{reverse('admin:rules_ruleset_table', args=[before.pk])}?{urlencode({'name': table})}"
        assert Tab(client, address, "fingerprint").send().status_code == 302, table
    assert Ruleset.objects.get().tables == before.tables

    typed = {"column": "c", "technique:c": "document", "document.paths:c": ["0", "1"]}
    typed |= {"document.paths.0.path:c": "$.e", "document.paths.0.technique:c": "email"}
    typed |= {"document.paths.1.path:c": "$.t", "document.paths.1.technique:c": "keep"}
    typed["value"] = 'a:2:{s:1:"e";s:17:"ida@northmail.org";s:1:"t";s:4:"dark";}'
    result = client.post(reverse("admin:rules_ruleset_trial"), typed).json()["result"]
    assert "@example." in result
    assert result.endswith('s:4:"dark";}')
