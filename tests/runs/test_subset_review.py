"""What an approver and an auditor are told of a subset."""

import json
import re
import shutil
from pathlib import Path

import pytest

from connections.catalogue import Column, ForeignKey, Table
from governance.errors import Refusal
from masking.columns import ColumnKind
from rules.treatment import TreatedTable, Treatment
from runs.lifecycle.run_requests import preview_plan
from runs.models import State
from runs.plan import PlanNotes
from runs.planning.preview import preview_rows
from runs.planning.preview_schema import PreviewSpec
from runs.planning.subset_estimates import estimate_subset
from runs.review.changes import differences
from runs.review.subset_drawing import MOST_BOXES
from runs.review.subset_section import subset_section
from runs.subset.settings import Subset
from tests.support.market import TENTH, market_job
from tests.support.pdf import text_of

ERASED = {"exclude": {"customer": "erased = 1"}}


def words_of(response):
    return " ".join(re.sub(r"<[^>]+>", " ", response.text).split())


def test_the_request_shows_the_subset_in_words_and_as_a_graph(world, web_as):
    subset = TENTH | {"start": {"customer": {"where": "country = $where", "percent": 10}}}
    run = world.request(market_job(world, subset), parameters={"where": "<b>NL"})
    page = web_as("officer").get(f"/admin/runs/run/{run.pk}/")
    words = words_of(page)
    assert "10% of the rows of customer where country = $where ($where is “&lt;b&gt;NL”)." in words
    assert (
        "orders Comes along about 200 a guess about 4,000 Comes through orders.buyer_id. Cut: orders.seller_id" in words
    )
    assert "Tables that the subset leaves empty translation What" in words
    assert "Rows of product arrive without their rows in translation." in words
    assert re.findall(r'<g class="role-(\w+)"[^>]*><title>(\w+)', page.text) == [
        ("start", "customer"),
        ("comes_along", "orders"),
        ("comes_along", "line"),
        ("only_needed", "product"),
        ("whole", "country"),
        ("empty", "session"),
        ("empty", "translation"),
    ]
    assert page.text.count('<path class="cut"') == 2
    assert "Count exactly" not in web_as("auditor").get(f"/admin/runs/run/{run.pk}/").text
    assert web_as("auditor").post(f"/admin/runs/run/{run.pk}/count/").status_code == 403
    assert "These rows were counted just now." in web_as("officer").post(f"/admin/runs/run/{run.pk}/count/").text


def test_a_count_that_fails_leaves_the_estimates_on_the_page(world, web_as):
    job = market_job(world, TENTH)
    run = world.request(job)
    Path(job.source.url.removeprefix("sqlite:///")).unlink()
    page = web_as("officer").post(f"/admin/runs/run/{run.pk}/count/").text
    assert page.index("Which rows") < page.index('role="alert"') < page.index("These are estimates")


def test_validate_says_why_a_table_is_large(world, web_as):
    job = market_job(world, {"start": {"customer": {"percent": 1}}})
    words = words_of(web_as("engineer").post(f"/admin/runs/job/{job.pk}/request/", {"action": "validate"}))
    assert re.search(r"customer gets about \d+ rows. Copied rows need them, through orders.\w+, orders", words)
    assert "For fewer, cut orders.seller_id and customer.referrer_id, or give orders a filter." in words
    assert "translation gets about 1,000 rows. It is copied whole. For fewer, give it a filter" in words
    assert "A row of customer that is only needed does not bring its rows in orders." in words


def test_the_graph_of_400_tables_in_long_cycles_stays_small(world):
    columns = tuple(Column(name=name, type="int", kind=ColumnKind.INTEGER) for name in ("id", "a", "b"))
    treatments = {column.name: Treatment(technique="keep") for column in columns}

    def table(number):
        parents = {"a": (number - 1) % 300, "b": 300 + number % 50} if number < 300 else {}
        keys = [ForeignKey(columns=(name,), parent=f"t{to}", parent_columns=("id",)) for name, to in parents.items()]
        return TreatedTable(table=Table(name=f"t{number}", columns=columns, foreign_keys=keys), treatments=treatments)

    subset = Subset(start={"t0": {"percent": 1}}, needed=[f"t{number}" for number in range(300, 375)])
    plan = preview_plan(actor=world.engineer, job=market_job(world, TENTH)).plan
    plan = plan.model_copy(update={"tables": tuple(map(table, range(400))), "subset": subset})
    estimates = estimate_subset(plan, {one.name: 10_000 for one in plan.tables})
    section = subset_section(plan, PlanNotes(subset_estimates=estimates), {})
    assert section.summary.endswith("start 1, comes along 299, only needed 50, whole 25, empty 25.")
    boxes = section.drawing.boxes
    assert len(boxes) <= MOST_BOXES + 2
    assert sum(int(box.name.split()[0]) if " " in box.name else 1 for box in boxes) == len(section.tables) == 400


def test_which_changes_protect_less(world):
    plan = preview_plan(actor=world.engineer, job=market_job(world, TENTH)).plan

    def protects_less(before, now, old_value="1", new_value="1"):
        plans = [
            plan.model_copy(update={"subset": Subset(**subset) if subset else None, "parameters": {"x": value}})
            for subset, value in ((before, old_value), (now, new_value))
        ]
        found = differences(*plans)
        assert found
        return any(difference.exposes_more for difference in found)

    def start(**settings):
        return {"start": {"customer": settings}}

    stricter_then_looser = [
        (TENTH, {}),
        (ERASED, {}),
        (TENTH | ERASED, TENTH),
        (ERASED, {"exclude": {"customer": "erased = 1 AND id > 5"}}, True),
        ({"exclude": {"customer": "(id < 9) OR erased=1"}}, ERASED),
        (ERASED, ERASED | {"cut": ["orders.seller_id"]}),
        (start(percent=1), start(percent=2)),
        (start(rows=5), start()),
        (start(where="id > 5 AND erased = 0"), start(where="erased = 0")),
        (start(rows=5), {"start": {"customer": {"rows": 5}, "orders": {"rows": 1}}}),
        (TENTH | {"filter": {"orders": "id > 5"}}, TENTH),
        (TENTH, TENTH | {"cut": []}),
        (TENTH, TENTH | {"needed": []}),
        (TENTH, TENTH | {"whole": ["line"]}),
    ]
    for stricter, looser, *is_unclear in stricter_then_looser:
        assert protects_less(stricter, looser), looser
        assert protects_less(looser, stricter) == bool(is_unclear), stricter
    for subset, expected in (
        (start(where="id = $x"), False),
        (start(where="id > $x"), True),
        ({"exclude": {"customer": "id = $x"}}, True),
    ):
        assert protects_less(subset, subset, "1", "2") == expected


def test_a_dropped_foreign_key_protects_less_though_the_subset_is_the_same(world):
    plan = preview_plan(actor=world.engineer, job=market_job(world, TENTH | ERASED)).plan
    tables = [
        one.model_copy(update={"table": one.table.model_copy(update={"foreign_keys": ()})})
        if one.name == "line"
        else one
        for one in plan.tables
    ]
    found = differences(plan, plan.model_copy(update={"tables": tuple(tables)}))
    assert [one.what for one in found if one.exposes_more] == ["The rows of line", "Exclusions in line"]


def test_the_inbox_marks_a_lost_exclusion(world, web_as):
    job = market_job(world, TENTH | ERASED)
    world.approve(world.request(job))
    world.request(world.change(job, subset=TENTH | ERASED | {"start": {"customer": {"percent": 5}}}))
    assert "Less protection" not in web_as("officer").get("/admin/").text
    run = world.request(world.change(job, subset=TENTH))
    assert web_as("officer").get("/admin/").text.count("Less protection") == 1
    assert "Never copied Less protection" in words_of(web_as("officer").get(f"/admin/runs/run/{run.pk}/"))


def test_a_stricter_subset_supersedes_requests_for_other_rows_and_other_values_do_not(world):
    one = {"start": {"customer": "id = $who"}}
    job = market_job(world, one, load="append")
    shutil.copy(*(end.url.removeprefix("sqlite:///") for end in (job.source, job.target)))
    waiting = world.request(job, parameters={"who": 7})
    world.approve(world.request(job, parameters={"who": 8}))
    waiting.refresh_from_db()
    assert waiting.state == State.PENDING_APPROVAL
    world.approve(world.request(world.change(job, subset=one | ERASED), parameters={"who": 9}))
    waiting.refresh_from_db()
    assert (waiting.state, "superseded" in waiting.cancellation_comment) == (State.CANCELLED, True)


def test_no_preview_shows_an_excluded_row_or_one_that_refers_to_it(world):
    job = market_job(world, TENTH | ERASED)
    run = world.request(job)
    for asked in ({"run": run.pk}, {"source": job.source.name, "ruleset": job.name}):
        for table, first, jobs in (("customer", 4, [job.name]), ("line", 13, [job.name]), ("product", 1, [])):
            preview = preview_rows(actor=world.officer, spec=PreviewSpec(table=table, rows=2, **asked))
            assert [cell.original for cell in preview.columns[0].cells] == [str(first), str(first + 1)]
            assert preview.excluded_by == jobs
    world.change(job, subset={"exclude": {"customer": "erazed = 1"}})
    with pytest.raises(Refusal, match="cannot be left out"):
        preview_rows(actor=world.officer, spec=PreviewSpec(table="line", source=job.source.name, ruleset=job.name))


def test_the_request_form_previews_only_once_it_knows_what_is_excluded(world, web_as):
    world.engineer.may_preview = True
    world.engineer.save()
    job = market_job(world, {"exclude": {"customer": "id < $first"}}, mask_rules="$more")
    address = f"/admin/runs/job/{job.pk}/request/"
    asked = {"action": "preview", "preview_table": "customer"}
    assert "excludes rows by $first" in web_as("engineer").post(address, asked).text
    words = words_of(web_as("engineer").post(address, asked | {"value-first": "505"}))
    assert re.search(r"Row 1 id keep (\d+)", words)[1] == "505"


def test_evidence_and_the_page_give_rows_against_the_sources(world, api_as, web_as):
    run = world.succeed(market_job(world, TENTH | {"start": {"customer": "id = 7"}}))
    client = api_as("auditor")
    pack = json.loads(b"".join(client.get(f"/api/v1/runs/{run.pk}/evidence/").streaming_content))
    assert pack["subset"]["orders"] == {"role": "comes_along", "rows": 4, "estimated_source_rows": 4000}
    assert "Subset" in [check["name"] for check in pack["checks"]]
    pdf = text_of(b"".join(client.get(f"/api/v1/runs/{run.pk}/evidence/?format=pdf").streaming_content))
    assert "orders Comes along 4 about 4,000" in pdf
    assert "very few rows" in pdf
    words = words_of(web_as("auditor").get(f"/admin/runs/run/{run.pk}/"))
    assert "orders 4 rows of about 4,000 in the source" in words
    assert "The run counted these rows." in words
