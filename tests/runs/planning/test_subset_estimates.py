"""Estimates of a subset, which read no row, and its exact counts, which do."""

import pytest

from connections.models import Connection
from governance.errors import Refusal
from governance.models import AuditEvent
from runs.lifecycle.run_requests import RunSpec, preview_plan
from runs.planning import subset_counts
from runs.planning.preview import preview_rows
from runs.planning.preview_schema import PreviewSpec
from runs.planning.subset_estimates import estimate_subset
from runs.review.pace import pace_of
from runs.subset.settings import Subset
from tests.support.market import TENTH, market_job
from tests.support.world import kept


def proposed(world, job, **parameters):
    return preview_plan(actor=world.engineer, job=job, spec=RunSpec(parameters=parameters))


def test_each_table_gets_a_role_and_an_estimate_that_the_run_bears_out(world):
    run = world.request(market_job(world, TENTH))
    estimates = run.notes.subset_estimates
    assert {name: (one.role, one.rows, one.source_rows, one.is_guess) for name, one in estimates.items()} == {
        "customer": ("start", 100, 1000, False),
        "orders": ("comes_along", 400, 4000, False),
        "line": ("comes_along", 400, 4000, False),
        "product": ("only_needed", 275, 500, True),
        "country": ("whole", 2, 2, False),
        "translation": ("empty", 0, 1000, False),
        "session": ("empty", 0, 1, False),
    }
    assert pace_of(run).expected == 1177
    assert "estimate" not in run.plan.text
    for table in world.perform(world.approve(run)).tables:
        assert table["rows"] == pytest.approx(estimates[table["name"]].rows, rel=0.5)


def test_a_condition_is_guessed_by_its_form_and_never_by_its_values(world):
    proposal = proposed(world, market_job(world, TENTH))
    source_rows = {name: one.source_rows for name, one in proposal.notes.subset_estimates.items()}

    def customers(start, rows=source_rows):
        plan = proposal.plan.model_copy(update={"subset": Subset(**TENTH | {"start": {"customer": start}})})
        estimate = estimate_subset(plan, rows)["customer"]
        return estimate.rows, estimate.is_guess

    assert customers("id = 7") == customers("99999999 = ID") == customers("id = $who AND erased = 0") == (1, False)
    assert customers("id IN (1, 2) OR id = 3") == (3, False)
    assert customers("country = 'NL'") == customers("country = 'XX'") == (500, True)
    assert customers("erased = 0") == customers("erased = 1") == (100, True)
    assert customers("id < 2") == customers("id < 1000000") == (333, True)
    assert customers({"where": "NOT erased = 1", "percent": 10}) == (90, True)
    assert customers({"percent": 0.001}) == (1, False)
    assert customers({"percent": 50, "rows": 30}) == (30, False)
    assert [customers(start, {})[0] for start in ("id = 7", {"rows": 30}, {"percent": 1})] == [1, 30, 0]


def test_warnings(world):
    job = market_job(world, TENTH)

    def warned(subset):
        warnings = proposed(world, world.change(job, subset=subset)).notes.warnings
        return " ".join(warning for warning in warnings if warning.startswith("The subset"))

    assert warned(TENTH) == warned({"exclude": {"customer": "erased = 1"}}) == ""
    assert "nearly everything: by estimate, 100%" in warned(
        {"start": {"customer": {"percent": 60}, "orders": {"rows": 1}}}
    )
    assert "very few rows: about 1 of customer. A recipient" in warned({"start": {"customer": "id = 7"}})
    assert "very few" not in warned({"start": {"country": "code = 'NL'"}})


def test_a_count_is_what_the_run_copies_and_is_audited(world, api_as):
    job = market_job(world, TENTH | {"exclude": {"customer": "id < $first"}})
    run = world.request(job, parameters={"first": 200})
    body = {"data": {"parameters": {"first": 200}}, "content_type": "application/json"}
    for person in ("engineer", "auditor", "admin"):
        assert api_as(person).post(f"/api/v1/runs/{run.pk}/count/").status_code == 403
        assert api_as(person).post(f"/api/v1/jobs/{job.name}/count/", **body).status_code == 403
    assert not AuditEvent.objects.filter(action="subset.counted").exists()

    counts = api_as("officer").post(f"/api/v1/runs/{run.pk}/count/").json()
    event = AuditEvent.objects.get(action="subset.counted")
    assert (event.actor, event.details["parameters"]) == ("officer", {"first": "200"})
    world.engineer.may_preview = True
    world.engineer.save()
    assert api_as("engineer").post(f"/api/v1/jobs/{job.name}/count/", **body).json() == counts
    assert counts["rows"] == {table["name"]: table["rows"] for table in world.perform(world.approve(run)).tables}


def test_a_count_stops_at_its_time_limit(world, monkeypatch):
    run = world.request(market_job(world, TENTH))
    monkeypatch.setattr(subset_counts, "SECONDS", 0)
    with pytest.raises(Refusal, match="Counting took more than 0 seconds"):
        subset_counts.count_run(actor=world.officer, run=run)


def test_a_source_on_another_queue_is_not_counted_from_here(world, settings):
    job = market_job(world, TENTH)
    Connection.objects.update(queue="vault")
    settings.MASKGOV_QUEUES = ["vault"]
    run = world.request(world.change(job))
    settings.MASKGOV_QUEUES = [""]
    with pytest.raises(Refusal, match="Only workers of the queue vault"):
        subset_counts.count_run(actor=world.officer, run=run)


@pytest.mark.parametrize("store", ["postgres", "mariadb", "files"])
def test_counts_and_previews_leave_excluded_rows_out_in_each_kind_of_source(world, request, store):
    if store == "files":
        source = world.folder({"person.csv": "id,erased\n1,1\n2,0\n3,0\n", "note.csv": "person_id\n1\n3\n"})
        person, note = "person.csv", "note.csv"
    else:
        source = request.getfixturevalue(store).database("""
            CREATE TABLE person (id int PRIMARY KEY, erased int); INSERT INTO person VALUES (1, 1), (2, 0), (3, 0);
            CREATE TABLE note (person_id int); INSERT INTO note VALUES (1), (3)""")
        person, note = ("public.person", "public.note") if store == "postgres" else ("person", "note")
    rules = {person: kept("id", "erased"), note: kept("person_id")}
    job = world.job(source, world.folder(), rules, subset={"exclude": {person: "erased = 1"}})
    reference = {"table": note, "columns": "person_id", "parent": person, "parent_columns": "id"}
    world.apply(rulesets=[{"name": job.name, "references": [reference]}])
    run = world.request(world.change(job))
    assert subset_counts.count_run(actor=world.officer, run=run).rows == {person: 2, note: 1}
    preview = preview_rows(actor=world.officer, spec=PreviewSpec(run=run.pk, table=note))
    assert [cell.original for cell in preview.columns[0].cells] == ["3"]
