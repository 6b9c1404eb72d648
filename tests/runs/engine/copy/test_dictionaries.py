from types import SimpleNamespace

import polars as pl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from connections.stores.storage import ASSIGNMENTS
from governance.errors import Refusal
from governance.models import AuditEvent
from rules.dictionaries import entries_of
from rules.models import Dictionary, Ruleset
from runs.engine.assignments import Assignments
from runs.review.risks import risks_of

PLACES = [("Ashby", "10001"), ("Bréa", "10002"), ("Colne", "10003")]
CSV = "SNO, CITY, ZIP\n" + "".join(f"{n}, {city}, {code}\n" for n, (city, code) in enumerate(PLACES, 1))


def substitute(**options):
    return {"technique": "substitute", "dictionary": "places", **options}


def upload(world, rows=PLACES):
    world.apply(dictionaries=[{"name": "places", "columns": ["city", "zip"], "rows": rows}])


def towns(world, *names):
    return world.folder({"p.csv": "town,code\n" + "".join(f"{name},99{len(name)}\n" for name in names)})


@pytest.mark.parametrize(
    "content", [CSV.encode(), CSV.replace(", ", ";").encode("cp1252"), f"My places\n\n{CSV}\n\n".encode("utf-16")]
)
def test_an_uploaded_file(world, web_as, content):
    web_as("engineer").post(
        "/admin/rules/dictionary/add/", {"name": "places", "file": SimpleUploadedFile("places.dic", content)}
    )
    assert entries_of(Dictionary.objects.get()).rows() == PLACES
    assert not AuditEvent.objects.filter(details_json__contains="Ashby").exists()


def test_dependent_columns_agree(world):
    upload(world)
    rules = {"town": substitute(), "code": substitute(column="ZIP", by="town")}
    world.mask(towns(world, "Dayton", "Salem", "Ashby", "Reno"), target := world.folder(), {"p.csv": rules})
    rows = [tuple(row.values()) for row in target.rows("p.csv")]
    assert set(rows) <= set(PLACES)
    assert rows[2][0] != "Ashby"


def test_a_table_on_a_connection_is_pinned_and_shown(world, postgres):
    lists = postgres.database("CREATE TABLE places AS SELECT 'Town' || n AS city FROM generate_series(1, 9) n")
    world.apply(
        connections=[{"name": "lists", "role": "source", "url": lists.url, "officers": 2}],
        dictionaries=[{"name": "places", "connection": "lists", "table": "public.places"}],
    )
    job = world.job(towns(world, "Dayton"), target := world.folder(), {"p.csv": {"town": substitute(), "code": "keep"}})
    second = world.user("second", "officer")
    run = world.perform(world.approve(world.approve(world.request(job)), second))
    assert target.rows("p.csv")[0]["town"].startswith("Town")
    assert "Its values reach the copy" in str(risks_of(run.plan.content, run.notes))
    job = world.job(towns(world, "Dayton"), world.folder(), job.ruleset.tables)
    run = world.approve(world.approve(world.request(job)), second)
    lists.run("INSERT INTO places VALUES ('Smuggled')")
    assert "has changed since the plan" in world.perform(run).problems[0]


def test_a_dictionary_s_author_cannot_approve(world):
    both = world.user("both", "engineer", "officer")
    world.apply(both, dictionaries=[{"name": "places", "columns": ["city", "zip"], "rows": PLACES}])
    job = world.job(towns(world, "Dayton"), world.folder(), {"p.csv": {"town": substitute(), "code": "keep"}})
    with pytest.raises(Refusal):
        world.approve(world.request(job), both)


@pytest.mark.parametrize("kind", ["folder", "database"])
def test_unique_substitution_is_remembered_by_digest(world, postgres, kind):
    storage = world.folder() if kind == "folder" else postgres.target()
    world.apply(connections=[{"name": "memory", "role": "storage", "url": storage.url}])
    upload(world)
    rules = {"p.csv": {"town": substitute(unique=True, storage="memory"), "code": "keep"}}

    def masked(*names):
        world.mask(towns(world, *names), target := world.folder(), rules)
        return [row["town"] for row in target.rows("p.csv")]

    dayton, salem, again = masked("Dayton", "Salem", "Dayton")
    assert dayton == again != salem
    assert "too small" in world.failure(towns(world, "Reno", "Boise"), world.folder(), rules)
    upload(world, [("Derry", "10004"), *reversed(PLACES)])
    later = masked("Reno", "Boise", "Salem", "Dayton")
    assert later[2:] == [salem, dayton]
    assert len(set(later)) == 4
    stored = str(storage.contents() if kind == "folder" else storage.rows("TABLE maskgov_assignments"))
    assert not any(name in stored for name in ("Dayton", dayton))


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        (substitute(column="state"), "has no column state"),
        (substitute(), "more than the column's 4 characters"),
        (substitute(unique=True, storage="absent"), "There is no connection absent"),
    ],
)
def test_refusals(world, postgres, rule, said):
    upload(world)
    source = postgres.database("CREATE TABLE p (town varchar(4))")
    assert said in world.refusal(source, postgres.target(), {"public.p": {"town": rule}})


@given(st.lists(st.lists(st.integers(0, 40), min_size=1), min_size=1, max_size=5))
def test_assignments_are_one_to_one_across_batches(batches):
    def digests(numbers):
        return pl.Series([f"{number:02x}".ljust(32, "0") for number in numbers])

    assignments, pairs = Assignments({"s": SimpleNamespace(load=lambda scope: ASSIGNMENTS.to_frame())}), set()
    for batch in batches:
        pairs |= set(zip(batch, assignments.assign("s", "", digests(batch), lambda: digests(range(41))), strict=True))
    assert len(pairs) == len({original for original, _ in pairs}) == len({row for _, row in pairs})


def test_a_rule_cannot_name_a_dictionary_that_is_not_there(world, api_as):
    inner = {"technique": "json", "paths": {"$.town": substitute(dictionary="absent")}}
    ruleset = {"name": "shop", "tables": {"p.csv": {"town": inner}}}
    with pytest.raises(Refusal, match=r"p\.csv\.town: There is no dictionary absent"):
        world.apply(rulesets=[ruleset])
    assert "no dictionary absent" in api_as("engineer").post("/api/v1/rulesets/", ruleset, "application/json").text
    assert not Ruleset.objects.exists()


def test_a_dictionary_connection_supplies_any_name_and_without_it_the_rule_is_not_complete(world, web_as):
    world.apply(connections=[{"name": "lists", "role": "source", "url": world.folder({"places": CSV}).url}])
    rules = {"p.csv": {"town": substitute(), "code": "keep"}}
    job = world.job(towns(world, "Reno"), world.folder(), rules, dictionary_connection="lists")
    world.discover(job.source)
    client, page = web_as("engineer"), f"/admin/rules/ruleset/{job.ruleset_id}"
    assert "A rule cannot work" not in client.get(f"{page}/change/").text
    job = world.change(job, dictionary_connection="")
    assert "A rule cannot work" in client.get(f"{page}/change/").text
    assert "There is no dictionary places" in client.get(f"{page}/table/?name=p.csv").text
    assert "There is no dictionary places" in world.refused(job)


def test_a_dictionary_is_not_deleted_while_anything_uses_it(world, api_as, web_as):
    upload(world)
    rules = {"p.csv": {"town": substitute(), "code": "keep"}}
    job = world.job(towns(world, "Reno"), world.folder(), rules, mask_rules="$extra")
    run = world.request(job, parameters={"extra": {}})
    world.apply(
        tasks=[{"name": "nightly", "job": job.name, "parameters": {"extra": rules}}],
        pipelines=[{"name": "all", "jobs": [{"job": job.name, "parameters": {"extra": rules}}]}],
    )
    api, page = api_as("engineer"), f"/admin/rules/dictionary/{Dictionary.objects.get().pk}/delete/"
    refused = api.delete("/api/v1/dictionaries/places/")
    assert refused.status_code == 409
    assert f"ruleset {job.name}, pipeline all, task nightly, unfinished run {run.pk}" in refused.text
    assert "Task nightly" in web_as("engineer").post(page, {"post": "yes"}).text
    for path in ("tasks/nightly", "pipelines/all"):
        api.delete(f"/api/v1/{path}/")
    world.apply(rulesets=[{"name": job.name, "tables": {"p.csv": None}}])
    api.post(f"/api/v1/runs/{run.pk}/cancel/", {"comment": ""}, "application/json")
    assert api.delete("/api/v1/dictionaries/places/").status_code == 204


def test_entries_are_shown_and_those_of_a_source_only_as_an_audited_preview(world, api_as, web_as):
    upload(world)
    world.apply(
        connections=[{"name": "lists", "role": "source", "url": world.folder({"real.csv": CSV}).url}],
        dictionaries=[{"name": "real", "connection": "lists", "table": "real.csv"}],
    )
    uploaded, real = (f"/admin/rules/dictionary/{found.pk}/entries/" for found in Dictionary.objects.all())
    assert "Bréa" in web_as("auditor").get(uploaded).text
    listed = api_as("auditor").get("/api/v1/dictionaries/places/entries/").json()
    assert (listed["count"], listed["results"][0]) == (3, {"city": "Ashby", "zip": "10001"})
    for role in ("auditor", "engineer"):
        assert web_as(role).post(real).status_code == 403
        assert api_as(role).get("/api/v1/dictionaries/real/entries/").status_code == 403
    assert web_as("officer").get(real).status_code == 302
    assert "Bréa" in web_as("officer").post(real).text
    assert AuditEvent.objects.get(action="preview.viewed").source == "lists"
