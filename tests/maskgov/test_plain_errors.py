"""What a slip is answered with."""

import json
import re

import pytest
from django.contrib import admin

from connections.tables import read_upload
from governance.errors import Refusal
from maskgov.policy import apply_policy
from masking.techniques import TECHNIQUES
from masking.validation import UNWORDED, pattern_in_words
from runs.models import Job

RAW = re.compile(r"should|instance of|\w\[|\^|function-|constrained|Input|Value error")


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("name", "a b", "name: it must be a name of letters, digits"),
        ("source", "$1", "or a parameter such as $extra"),
        ("mask_rules", "extra", "mask_rules.name: it must be a parameter"),
        ("follow", "often", "follow: it must be true, false, or settings"),
        ("follow", {"most_retained_mb": "x"}, "follow.most_retained_mb: it must be a whole number."),
        ("retention_days", 0, "it must be at least 1."),
        ("recipient", "x" * 201, "at most 200 characters"),
        ("target_schema", "a.b", "without a dot"),
        ("match_on", {"a": [""]}, "match_on.a.0: it must not be empty."),
        ("match_on", 3, "it must be a mapping, written name: value; or it must be a list"),
        ("column_map", {"": {}}, "it must not be empty"),
    ],
)
def test_a_slip_is_answered_in_plain_words(world, api_as, field, value, words):
    entry = {"name": "a", "source": "a", "target": "b", field: value}
    [problem] = api_as("engineer").post("/api/v1/jobs/", entry, content_type="application/json").json()["problems"]
    assert words in problem
    assert not RAW.search(problem)


def test_every_pattern_has_words(api_as):
    schemas = [technique.options.model_json_schema() for technique in TECHNIQUES.values()]
    schemas.append(api_as("engineer").get("/api/v1/schema/?format=json").json())
    patterns = {json.loads(found) for found in re.findall(r'"pattern": ("(?:[^"\\]|\\.)*")', json.dumps(schemas))}
    assert len(patterns) > 8
    assert [pattern for pattern in patterns if pattern_in_words(pattern) == UNWORDED] == []


@pytest.mark.parametrize(("written", "follows"), [("true", True), ("{}", True), ("false", False), ("", False)])
def test_follow_in_a_yaml_policy(world, written, follows):
    name = world.simple_job().name
    entry = f"name: {name}, ruleset: {name}, source: {name}-source, target: {name}-target, follow: {written}"
    apply_policy(actor=world.engineer, content=f"jobs: [{{{entry} }}]".encode())
    assert (Job.objects.get().follow is not None) == follows


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"city,people\nBern,1\nOslo,2\nTotal,3\n", "row of totals"),
        (b'city,people\nRome,0\n"Be"rn",1\nOslo,2\n', "quote"),
        ("city\nBern\n".encode("utf-16-le"), "UTF-16"),
        (b"\xef\xbb\xbfcity\n\xff\xfe\n", "text at or after"),
    ],
)
def test_an_upload_gets_no_advice_about_an_address(content, cause):
    with pytest.raises(Refusal, match=cause) as refused:
        read_upload(content)
    assert not re.search(r"address|\?\w+=", str(refused.value))


def test_reopening_a_buttons_address_leads_to_its_page(world, web_as):
    run = world.request(world.simple_job())
    client = web_as(world.user("all", "engineer", "officer", "auditor", "admin"))
    page = client.get(f"/admin/runs/run/{run.pk}/decide/", follow=True)
    assert page.redirect_chain == [(f"/admin/runs/run/{run.pk}/", 302)]
    assert "opening it did nothing" in page.text
    addresses = [
        f"/admin/{model._meta.app_label}/{model._meta.model_name}/{url.pattern}".replace("<int:pk>", "1")
        for model, pages in admin.site._registry.items()
        for url in pages.get_urls()
    ]
    for address in [*(address for address in addresses if "<" not in address), "/admin/logout/"]:
        assert client.get(address, follow=True).status_code != 405, address
