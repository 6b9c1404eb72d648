"""A preview shows what a run would do with known values."""

import pytest

from runs.planning import preview_scan
from runs.planning.preview import preview_rows
from runs.planning.preview_schema import PreviewSpec
from tests.support.world import kept

SOURCE = """
CREATE TABLE person (id int, login text, surname text, about text);
INSERT INTO person VALUES (1, 'zbrightwell7', 'Wu', 'Fine.'), (2, 'tquillon22', 'Garcia', 'Call Mr Garcia.');
CREATE TABLE note (body bytea, kept text, allowed text);
INSERT INTO note VALUES ('Ask zbrightwell7.', 'Nothing here.', 'tquillon22'), ('Done.', 'By tquillon22', NULL);
"""
RULES = {
    "public.person": kept("id", "about", login="username", surname="last_name"),
    "public.note": kept(
        "kept",
        body={"technique": "redact", "scope": "known"},
        allowed={"technique": "keep", "allow": ["USER_NAME"], "reason": "Public."},
    ),
}


@pytest.fixture
def job(world, postgres):
    world.engineer.may_preview = True
    world.engineer.save()
    return world.job(postgres.database(SOURCE), postgres.target(), RULES)


def cells_of(world, **spec):
    preview = preview_rows(actor=world.engineer, spec=PreviewSpec(**spec))
    return preview, {column.name: column.cells for column in preview.columns}


def test_values_of_other_tables_are_replaced_or_marked(world, job, web_as):
    for asked in ({"source": job.source.name, "ruleset": job.name}, {"run": (run := world.request(job)).pk}):
        preview, cells = cells_of(world, table="public.note", **asked)
        assert cells["body"][0].original == "Ask zbrightwell7."
        assert cells["body"][0].masked.startswith("Ask ")
        assert "brightwell" not in cells["body"][0].masked
        assert [[leak.origin for leak in cell.leaks] for cell in cells["kept"]] == [[], ["public.person.login"]]
        assert not cells["allowed"][0].leaks
        assert not preview.knows_a_sample
    page = web_as("engineer").post(f"/admin/preview/?run={run.pk}", {"table": "public.note", "rows": 10}).text
    assert "would stop a run: kept holds user names that are masked in public.person.login." in page
    assert page.count("Stops the run") == 1


def test_a_rows_own_name_is_marked(world, job):
    cells = cells_of(world, table="public.person", source=job.source.name, ruleset=job.name)[1]
    assert [bool(cell.leaks) for cell in cells["about"]] == [False, True]


def test_a_preview_that_runs_out_of_time_says_so(world, job, monkeypatch):
    monkeypatch.setattr(preview_scan, "SECONDS", -1)
    preview, cells = cells_of(world, table="public.note", source=job.source.name, ruleset=job.name)
    assert preview.knows_a_sample
    assert cells["body"][0].masked == cells["body"][0].original
