"""The job's form builds a subset without YAML."""

from tests.support.forms import Tab
from tests.support.market import TENTH, market_job

WRITTEN = {
    "start": {
        "customer": {"where": "country = 'N\"L'\n  AND id <> $who", "percent": 0.123456789, "rows": 1000000},
        "a <b>, c": {},
    },
    "filter": {"orders": "id > 5", "line": "false"},
    "exclude": {"customer": "erased = 1"},
    "cut": ["orders.seller_id", "customer.referrer_id"],
    "whole": ["country", " spaced "],
    "needed": ["product"],
}


def tab_of(client, job):
    return Tab(client, f"/admin/runs/job/{job.pk}/change/", "subset_start-name")


def stored(job):
    job.refresh_from_db()
    return job.subset


def test_saving_loses_nothing_that_a_policy_wrote_even_without_a_source(world, web_as):
    job = world.change(market_job(world, WRITTEN), source="$source")
    tab = tab_of(web_as("engineer"), job)
    assert '<option value="translation">' in tab.response.text
    assert tab.send(purpose="Other").status_code == 302
    assert (stored(job), job.purpose) == (WRITTEN, "Other")
    assert "Never copied: The rows of customer where erased = 1" in web_as("auditor").get(tab._path).text


def test_a_subset_is_built_and_what_was_typed_stays_after_a_mistake(world, web_as):
    job = market_job(world, {})
    tab = tab_of(web_as("engineer"), job)
    typed = {
        "subset_start-name": ["customer", "", "orders"],
        "subset_start-percent": ["1%", "", "200"],
        "subset_start-rows": ["", "", ""],
        "subset_start-where": ["", "", "id >"],
        "subset_exclude-name": ["line", "line", "", "product"],
        "subset_exclude-where": ["id = 1", "id = 2", "id = 3", ""],
        "subset_cut-name": ["orders.seller_id", ""],
    }
    page = tab.send(**typed).text
    for said in (
        "orders.percent",
        "orders.where",
        "line has two rows",
        "A row has no table",
        "product has no condition",
    ):
        assert said in page
    assert tab.values["subset_start-where"] == ["", "id >"]
    assert tab.values["subset_exclude-name"] == typed["subset_exclude-name"]
    assert stored(job) == {}
    mended = {"subset_start-percent": ["1%", ""], "subset_start-where": ["", "id > 9"]}
    assert tab.send(**mended, **{"subset_exclude-name": "", "subset_exclude-where": ""}).status_code == 302
    assert stored(job) == {
        "start": {"customer": {"percent": 1}, "orders": {"where": "id > 9"}},
        "cut": ["orders.seller_id"],
    }


def test_a_stale_tab_does_not_undo_an_exclusion(world, web_as):
    job = market_job(world, TENTH)
    tab = tab_of(web_as("engineer"), job)
    excluding = {"exclude": {"customer": "erased = 1"}}
    world.change(job, subset=TENTH | excluding)
    assert "Exclude is now" in tab.send(**{"subset_start-percent": "5"}).text
    assert stored(job) == TENTH | excluding
    assert tab.send().status_code == 302
    assert stored(job) == TENTH | excluding | {"start": {"customer": {"percent": 5}}}
