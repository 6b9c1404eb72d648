"""The plan's estimate of the time that the model for names takes."""

import pytest

from governance.errors import Refusal
from runs.planning import model_time
from runs.review.model_time import model_time_in_words
from tests.support.world import kept

pytestmark = pytest.mark.slow
FILLER = "The parcel came late. "
PASSAGE = "Zxyrbel took parcel {:04}."


@pytest.fixture(autouse=True)
def _model(settings):
    settings.MASKGOV_NER_MODEL = "dslim/distilbert-NER"


@pytest.fixture
def job(world):
    world.apply(templates=[{"name": "quick", "use_model": False}])
    lines = (f"{n},{FILLER}{PASSAGE.format(n)},{PASSAGE.format(0)},{PASSAGE.format(n)}\n" for n in range(1000))
    source = world.folder({"a.csv": "id,note,same,other\n" + "".join(lines)})
    rules = kept("id", note="redact", same="redact", other={"technique": "redact", "template": "quick"})
    return world.job(source, world.folder(), {"a.csv": rules})


def test_the_estimate_counts_the_distinct_passages_of_the_columns_that_the_model_reads(world, job, web_as, api_as):
    run = world.request(job)
    size = len(PASSAGE.format(0))
    shown = api_as("officer").get(f"/api/v1/runs/{run.pk}/plan/").json()["model_estimate"]
    assert shown["columns"] == {
        "a.csv.note": {"text_bytes": 1000 * (len(FILLER) + size), "read_bytes": 1000 * size},
        "a.csv.same": {"text_bytes": 1000 * size, "read_bytes": size},
    }
    sentence = f"The model needs about {shown['seconds']} s"
    assert shown["seconds"] == 1001 * size // model_time.BYTES_A_SECOND + 1
    assert sentence in web_as("officer").get(f"/admin/runs/run/{run.pk}/").text
    assert sentence in web_as("engineer").post(f"/admin/runs/job/{job.pk}/request/", {"action": "validate"}).text


@pytest.mark.parametrize("statistics", ["ANALYZE t", ""])
def test_a_large_table_is_estimated_from_a_sample(world, postgres, statistics):
    source = postgres.database(f"""CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT 'Zxyrbel took parcel ' || n || '.' AS note, '{PASSAGE.format(0)}' AS same
        FROM generate_series(100000, 599999) n; {statistics}""")
    job = world.job(source, postgres.target(), {"public.t": {"note": "redact", "same": "redact"}})
    estimate = world.request(job).notes.model_estimate
    assert estimate.columns["public.t.note"].read_bytes == pytest.approx(500_000 * 27, rel=0.05)
    assert estimate.columns["public.t.same"].read_bytes == len(PASSAGE.format(0))
    assert "That time goes to public.t.note (" in model_time_in_words(estimate)[1]


def test_a_source_that_cannot_be_sampled_changes_nothing_but_the_estimate(world, job, monkeypatch):
    def refuse(*_):
        raise Refusal("The source went away.")

    first = world.request(job)
    monkeypatch.setattr(model_time, "read_source", refuse)
    second = world.request(job)
    assert second.plan_id == first.plan_id
    assert model_time_in_words(second.notes.model_estimate) == [
        "The model's time could not be estimated. The source went away."
    ]


def test_a_subset_is_estimated_by_the_rows_that_it_takes(world, job):
    whole = world.request(job).notes.model_estimate
    tenth = world.request(world.change(job, subset={"start": {"a.csv": {"percent": 10}}})).notes.model_estimate
    assert tenth.read_bytes == pytest.approx(whole.read_bytes / 10, rel=0.05)


def test_a_plan_without_the_model_has_no_estimate(world, job, settings):
    settings.MASKGOV_NER_MODEL = ""
    assert world.request(job).notes.model_estimate is None
