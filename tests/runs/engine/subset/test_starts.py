"""Samples, parameters and dates."""

from datetime import UTC, date, datetime, timedelta

import pytest

from connections.catalogue import Table
from runs.lifecycle.run_requests import request_run
from runs.models import State, Task
from runs.subset.conditions import bind
from tests.support.subset_sources import check_of, tags

PEOPLE = """
    CREATE TABLE person (id INTEGER PRIMARY KEY, tag TEXT, odd INT);
    CREATE TABLE keyless (id INT, tag TEXT);
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
    INSERT INTO person SELECT n, 'p' || n, n % 2 FROM numbers;
    INSERT INTO keyless SELECT id, tag FROM person"""


def sampled(lite, source, **start):
    target = lite.copy(source, {"start": {"person": start, "keyless": start}})
    return [set(target.column(f"SELECT id FROM {table}")) for table in ("person", "keyless")]


def test_a_percent_is_stable_and_among_each_larger_one(lite):
    source = lite.source(PEOPLE)
    small = sampled(lite, source, percent=5)
    source.run("INSERT INTO person SELECT id + 1000, tag, odd FROM person; INSERT INTO keyless VALUES (1001, 'new')")

    again = sampled(lite, source, percent="5%")
    large = sampled(lite, source, percent=20)

    for first, second, wider in zip(small, again, large, strict=True):
        assert 20 < len(first) < 90
        assert first == {number for number in second if number <= 1000}
        assert second < wider


def test_rows_takes_so_many_and_the_smallest_percent_takes_one(lite):
    source = lite.source(PEOPLE)
    one = sampled(lite, source, percent=1e-9)
    seven = sampled(lite, source, rows=7)
    assert [len(found) for found in (*one, *seven)] == [1, 1, 7, 7]
    assert one[0] < seven[0]


def test_rows_are_counted_among_those_that_meet_where_and_are_not_excluded(lite):
    subset = {"start": {"person": {"where": "odd = 1", "rows": 4}}, "exclude": {"person": "id > 8"}}
    assert tags(lite.copy(lite.source(PEOPLE), subset), "person") == "p1 p3 p5 p7"


def test_a_parameter_is_only_ever_a_value(lite):
    source = lite.source(PEOPLE)
    subset = {"start": {"person": "id = $id OR tag = $tag"}}
    target = lite.copy(source, subset, parameters={"id": 7, "tag": "x' OR 1=1 --"})
    assert tags(target, "person") == "p7"


@pytest.mark.parametrize("is_in_pipeline", [False, True])
def test_a_task_or_its_pipeline_gives_the_parameter(lite, world, is_in_pipeline):
    job = lite.job(lite.source(PEOPLE), {"start": {"person": "id = $id"}})
    if is_in_pipeline:
        world.apply(pipelines=[{"name": "all", "jobs": [job.name]}])
        world.apply(tasks=[{"name": "bug", "pipeline": "all", "parameters": {"id": 47}}])
    else:
        world.apply(tasks=[{"name": "bug", "job": job.name, "parameters": {"id": 47}}])
    task = Task.objects.get()

    run = world.finish(world.approve(request_run(actor=world.engineer, job=task.work, task=task)))

    assert run.state == State.SUCCEEDED, run.problems
    assert tags(lite.last_target, "person") == "p47"


def test_the_last_days_are_counted_from_the_day_of_the_run(db):
    today = datetime.now(UTC).date()
    rows = ", ".join(f"('d{days}', '{today - timedelta(days)} 12:00:00')" for days in (3, 20, 50, 200))
    source = db.source(f"CREATE TABLE sale (tag text, placed timestamp NULL); INSERT INTO sale VALUES {rows}")
    subset = {
        "filter": {"sale": "placed >= CURRENT_DATE - INTERVAL '3 months'"},
        "exclude": {"sale": "placed BETWEEN CURRENT_DATE - $days AND CURRENT_DATE - INTERVAL '1' WEEK"},
    }

    target = db.copy(source, subset, parameters={"days": 30})

    assert tags(target, "sale") == "d3 d50"
    assert "CURRENT_DATE was 2" in check_of(db.run)["detail"]


@pytest.mark.parametrize(
    ("written", "day"),
    [
        ("CURRENT_DATE - INTERVAL '1 month'", "2024-02-29"),
        ("CURRENT_DATE - INTERVAL '1 year' + 1", "2023-04-01"),
        ("(CURRENT_DATE + INTERVAL '3 quarters') - INTERVAL '2 weeks'", "2024-12-17"),
    ],
)
def test_intervals_follow_the_calendar(written, day):
    assert f"'{day}'" in bind(f"day < {written}", Table(name="t", columns=()), {}, date(2024, 3, 31)).sql()
