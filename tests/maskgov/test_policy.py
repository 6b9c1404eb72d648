import json

import pytest

from connections.models import Connection
from governance.documents import read_document
from governance.errors import Refusal
from governance.models import AuditEvent
from maskgov.policy import apply_policy, export_policy
from rules.models import Ruleset

POLICY = """
connections:
  - {name: prod, role: source, url: "postgresql://reader:Canary@127.0.0.1/shop"}
  - {name: staging, role: target, url: "postgresql://loader@127.0.0.1/copy", password: "env:MASKGOV_SECRET_X"}
rulesets:
  - name: shop
    tables:
      public.customer: &customer
        no: key
        2024: keep
        born: {technique: date_shift, days: 180}
        mailbox: {technique: keep, allow: [EMAIL_ADDRESS], reason: Zoë's shared mailbox}
      public.lead: {<<: *customer, no: keep}
      public.log: empty
jobs:
  - {name: refresh, source: prod, target: staging, ruleset: shop, load: replace, purpose: nightly}
"""


@pytest.fixture
def apply(world):
    return lambda text: apply_policy(actor=world.engineer, content=text if isinstance(text, bytes) else text.encode())


def test_applying_again_or_applying_the_export_changes_nothing(world, apply):
    assert len(apply(POLICY)["changed"]) == 4
    events, exported = AuditEvent.objects.count(), json.dumps(export_policy(actor=world.engineer))
    assert apply(POLICY)["changed"] == apply(exported)["changed"] == []
    assert AuditEvent.objects.count() == events
    assert "Canary" not in exported


def test_names_stay_as_typed_and_anchors_work(apply):
    apply(POLICY)
    lead = Ruleset.objects.get().tables["public.lead"]
    assert (lead["no"], lead["2024"], lead["born"]) == ("keep", "keep", {"technique": "date_shift", "days": 180})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [POLICY.replace("\n", "\r\n"), '\n{\n\t"jobs": [],\n\t"é": null}'])
def test_a_file_saved_on_windows_reads_the_same(text, encoding):
    assert read_document(text.encode(encoding)) == read_document(text.encode())


def test_a_named_table_is_replaced_and_the_others_are_left(apply):
    apply(POLICY)
    apply("rulesets: [{name: shop, tables: {public.customer: {id: key}, public.lead: null}}]")
    assert Ruleset.objects.get().tables == {"public.customer": {"id": "key"}, "public.log": "empty"}


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        (
            POLICY.replace("no: key", "no: kee"),
            "ruleset shop: public.customer.no: There is no technique kee. Did you mean keep?",
        ),
        (POLICY.replace("days: 180", "dais: 180"), "public.customer.born: dais: there is no such setting"),
        (POLICY.replace("days: 180", "days: 0"), "public.customer.born: days: it must be at least 1"),
        (POLICY.replace(", reason: Zoë's shared mailbox", ""), "allow needs a reason"),
        (POLICY.replace("EMAIL_ADDRESS", "MAIL"), "public.customer.mailbox: allow"),
        (POLICY.replace("public.log: empty", "public.log: keep"), "public.log: a table takes a rule for each column"),
        (POLICY.replace("2024: keep", "no: keep"), "no appears twice"),
        (
            POLICY.replace("target: staging", "target: prod"),
            "job refresh: prod is a source, and cannot serve as a target",
        ),
        (POLICY.replace("ruleset: shop", "ruleset: shops"), "There is no ruleset shops"),
        (POLICY.replace("load: replace", "load: merge"), "job refresh: load: it must be 'create', 'replace'"),
        (POLICY.replace("role: source, ", ""), "connection prod: role: this is required"),
        (POLICY.replace("name: staging", "name: prod"), "connection prod: It appears twice"),
        (POLICY.replace("jobs:", "job:"), "There is no section job"),
        (POLICY.replace('/shop"}', '/shop"}}'), "The YAML is not valid at line 3"),
        (POLICY.encode("cp1252"), "Save it as UTF-8"),
        ('{"jobs": [],}', "The JSON is not valid at line 1"),
        ('{"jobs": "\\ud800"}', "not readable text"),
        ("jobs: {name: x}", "jobs must be a list"),
        ("", "A policy is a mapping"),
        ("[" * 5000, "nested more than 30 deep"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)),
            "more than 2,000,000 values",
        ),
    ],
    ids=lambda value: "" if len(value) > 100 else None,
)
def test_a_wrong_policy_is_explained_and_nothing_is_applied(apply, wrong, said):
    with pytest.raises(Refusal) as refused:
        apply(wrong)
    assert said in str(refused.value)
    assert "Canary" not in str(refused.value)
    assert not Connection.objects.exists()


def test_the_api_takes_yaml_and_explains_refusals(api_as):
    client = api_as("engineer")
    assert client.post("/api/v1/policy/", POLICY, content_type="application/yaml").status_code == 200
    refused = client.post("/api/v1/jobs/refresh/runs/", {"parameters": {"to": "x"}}, content_type="application/json")
    assert (refused.status_code, refused.json()["problems"]) == (
        400,
        ["The job has no parameter named to. It has none."],
    )
    assert (
        client.post("/api/v1/jobs/nope/runs/", {}, content_type="application/json").json()["detail"]
        == "There is no job nope."
    )
    assert AuditEvent.objects.get(action="job.created").door == "api"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (lambda: "jobs: [" + "x," * 2_000_000 + "]", "more than 500,000 names and values"),
        (lambda: f"a: &a {dict.fromkeys(range(9000), 1)}\nb: [" + "{<<: *a}," * 9000 + "]", "more than 2,000,000"),
    ],
    ids=["written out", "merged"],
)
def test_a_huge_yaml_document_is_refused_before_it_is_built(monkeypatch, text, said):
    monkeypatch.delattr("yaml.load")
    with pytest.raises(Refusal, match=said):
        read_document(text().encode())
