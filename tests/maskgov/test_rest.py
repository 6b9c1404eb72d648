from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from runs.lifecycle.run_requests import RunSpec, request_run
from runs.models import Run

JSON = {"content_type": "application/json"}


def test_a_connection_is_created_changed_and_deleted(api_as):
    client, entry = api_as("engineer"), {"name": "a.b", "role": "source", "url": "postgresql://u:Canary@127.0.0.1/d"}
    created = client.post("/api/v1/connections/", entry, **JSON)
    assert (created.status_code, b"Canary" in created.content) == (201, False)
    assert client.post("/api/v1/connections/", entry, **JSON).status_code == 409
    assert client.put("/api/v1/connections/a.b/", entry | {"officers": 2}, **JSON).json()["officers"] == 2
    assert client.put("/api/v1/connections/a.b/", entry | {"name": "c"}, **JSON).status_code == 400
    assert client.delete("/api/v1/connections/a.b/").status_code == 204
    assert client.get("/api/v1/connections/a.b/").status_code == 404


def test_what_a_job_uses_is_not_deleted(world, api_as):
    refused = api_as("engineer").delete(f"/api/v1/rulesets/{world.simple_job().name}/")
    assert (refused.status_code, "while jobs refer to it" in refused.json()["detail"]) == (409, True)


def test_lists_are_filtered_and_paged(world, api_as):
    job = world.simple_job(load="replace")
    world.attempt(job)
    waiting = [world.request(job).pk for _ in range(3)]
    world.request(world.simple_job())
    client = api_as("auditor")
    page = client.get("/api/v1/runs/", {"job": job.name, "state": "pending_approval", "page_size": 2}).json()
    assert (page["count"], [run["id"] for run in client.get(page["next"]).json()["results"]]) == (3, waiting[:1])
    assert client.get("/api/v1/runs/?state=nope").status_code == 400
    assert client.get("/api/v1/audit/events/?action=run.approved").json()["count"] == 1


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b'{"plan_digest": 1}', b'{"plan_digest": "x", "until": "2030-01-01T00:00"}', b"\xff"]
)
def test_a_malformed_body_is_explained(world, api_as, body):
    answer = api_as("officer").post(f"/api/v1/runs/{world.request(world.simple_job()).pk}/approve/", body, **JSON)
    assert (answer.status_code, len(answer.json()["problems"])) == (400, 1)


def test_an_idempotency_key_gives_the_same_run_and_serves_one_request(world, api_as):
    client, jobs = api_as("engineer"), [world.simple_job(), world.simple_job()]
    first, again, other = (
        client.post(f"/api/v1/jobs/{job}/runs/", {}, headers={"Idempotency-Key": "k"}, **JSON)
        for job in (jobs[0], *jobs)
    )
    assert (again.json()["id"], other.status_code) == (first.json()["id"], 409)


def test_twin_requests_at_once_make_one_run(world):
    job = world.simple_job()

    def ask(_):
        try:
            return request_run(actor=world.engineer, job=job, spec=RunSpec(idempotency_key="k")).pk
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(ask, range(4))) == {Run.objects.get().pk}


def test_the_production_set_up_and_the_schema_pass_their_checks(install):
    site = install(MASKGOV_URL="https://maskgov.example")
    for command in (["check", "--deploy", "--fail-level=WARNING"], ["spectacular", "--validate", "--fail-on-warn"]):
        done = site.manage(*command)
        assert done.returncode == 0, done.stderr
    assert "/api/v1/runs/{id}/approve/" in done.stdout
