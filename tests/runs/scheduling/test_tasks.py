"""What a task depends on, and what depends on it."""

import re
from html import unescape

import pytest

from governance.services import save_user
from runs.lifecycle.run_requests import request_run
from runs.models import Run, Task

RULES = {"people.csv": {"email": "email"}}


@pytest.fixture
def task(world):
    world.source = world.folder({"people.csv": "id,email\n1001,ida.quill@northmail.org\n"})
    rules = {"people.csv": {"id": "key", "email": "keep"}}
    job = world.job(world.source, world.folder(), rules, mask_rules="$extra", tables=["$table"])
    values = {"table": "people.csv", "extra": RULES}
    world.apply(tasks=[{"name": "nightly", "job": job.name, "cron": "0 2 * * *", "parameters": values}])
    return Task.objects.get()


def test_a_task_that_an_edit_of_its_job_breaks_says_so_everywhere_and_can_be_paused(world, task, web_as, api_as):
    web, said = web_as("engineer"), "The parameter to is missing"
    assert "Cannot run" not in web.get("/admin/runs/task/").text
    assert world.apply(jobs=[task.job.as_policy() | {"target": "$to"}])["cannot_run"] == ["task nightly"]
    assert "Cannot run" in web.get("/admin/runs/task/").text
    for page in ("", f"runs/job/{task.job_id}/change/", f"runs/task/{task.pk}/change/"):
        assert said in web.get(f"/admin/{page}").text, page
    assert said in api_as("engineer").get("/api/v1/tasks/nightly/").json()["problems"][0]
    world.apply(tasks=[task.as_policy() | {"paused": True}])
    assert said not in web.get("/admin/").text


def test_a_task_is_broken_by_a_value_of_its_pipeline_that_the_job_no_longer_takes(world, task):
    world.apply(
        pipelines=[{"name": "all", "jobs": [{"job": task.job.name, "parameters": task.parameters}]}],
        tasks=[{"name": "nightly", "pipeline": "all"}],
    )
    assert world.apply(jobs=[task.job.as_policy() | {"tables": []}])["cannot_run"] == ["task nightly"]


def test_switching_its_owner_off_shows_until_an_engineer_takes_the_task_over(world, task, web_as):
    other, admin = world.user("other", "engineer"), web_as("admin")
    page = f"/admin/governance/user/{world.engineer.pk}/change/"
    world.apply(tasks=[task.as_policy() | {"notify": ["engineer"]}])
    assert "nightly. They stop if the user is switched off" in admin.get(page).text
    save_user(actor=None, username="engineer", roles=["engineer"], is_active=False)
    assert "tasks cannot run" in admin.get(page).text
    assert "Cannot run" in web_as(other).get("/admin/runs/task/").text
    assert "cannot_run" not in world.apply(other, tasks=[task.as_policy()])
    assert Task.objects.get().owner == other


def test_a_connection_that_a_task_or_a_job_names_is_not_deleted(world, task, api_as):
    world.apply(
        connections=[{"name": role, "role": role, "url": world.folder().url} for role in ("target", "storage")],
        jobs=[task.job.as_policy() | {"target": "$to", "storage_connection": "storage"}],
        tasks=[task.as_policy() | {"parameters": task.parameters | {"to": "target"}}],
    )
    assert "these use it: task nightly" in api_as("engineer").delete("/api/v1/connections/target/").text
    assert f"these use it: job {task.job}" in api_as("engineer").delete("/api/v1/connections/storage/").text


def test_the_runs_of_a_deleted_task_still_name_it(world, task, web_as, api_as):
    run, api = request_run(actor=world.engineer, job=task.job, task=task), api_as("engineer")
    Run.objects.update(is_scheduled=True)
    assert api.delete("/api/v1/tasks/nightly/").status_code == 204
    page = web_as("auditor").get(f"/admin/runs/run/{run.pk}/").text
    assert "on the schedule of the task nightly (since deleted)" in page
    assert [found["task"] for found in api.get("/api/v1/runs/?task=nightly").json()["results"]] == ["nightly"]


def test_a_standing_approval_of_other_values_is_not_shown_as_the_tasks(world, task, web_as):
    client, page = web_as("engineer"), f"/admin/runs/task/{task.pk}/change/"
    world.approve(world.request(task.job, parameters=task.parameters | {"extra": {}}), days=7)
    assert "will wait for an officer" in client.get(page).text
    world.approve(world.request(task.job, parameters=task.parameters), days=7)
    assert "has one until" in client.get(page).text


def as_posted(page):
    """Return what a browser would send from a page that has only hidden inputs and a chosen table."""
    hidden = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page.text)
    tables = re.findall(r'<option value="([^"]+\.csv)" selected', page.text)
    return {name: unescape(value) for name, value in hidden} | {"value-table": tables, "action": "task"}


@pytest.mark.parametrize(
    ("typed", "saved"),
    [(None, "email"), ({"technique:people.csv.email": "scramble", "value-table": "people.csv"}, "scramble")],
    ids=["opened while it is down", "down after it was opened"],
)
def test_saving_the_values_while_the_source_is_down_loses_no_rule(world, task, web_as, typed, saved):
    client, address = web_as("engineer"), f"/admin/runs/job/{task.job_id}/request/?task=nightly"
    moved = world.source.path.rename(world.files / "away")
    refused = client.post(address, typed | {"action": "task"} if typed else as_posted(client.get(address)))
    assert "Nothing was saved" in refused.text
    assert Task.objects.get().parameters == task.parameters
    moved.rename(world.source.path)
    assert client.post(address, as_posted(refused)).status_code == 302
    assert Task.objects.get().parameters == {"table": "people.csv", "extra": {"people.csv": {"email": saved}}}


def test_saving_the_values_keeps_a_rule_that_no_field_shows(world, task, web_as):
    values = task.parameters | {"extra": {"people.csv": {"EMAIL": "email"}}}
    world.apply(tasks=[task.as_policy() | {"parameters": values}])
    client, address = web_as("engineer"), f"/admin/runs/job/{task.job_id}/request/?task=nightly"
    page = client.get(address)
    assert "also has rules for people.csv.EMAIL" in page.text
    assert client.post(address, as_posted(page)).status_code == 302
    assert Task.objects.get().parameters == values
