import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from governance.models import AuditEvent, Token, User
from governance.signin.tokens import issue_token
from runs.delphix.server.models import EngineSession
from runs.models import Run, State
from tests.support.world import kept

BASE = "/masking/api/v5.1.11/"
FILES = {"dbo.people.csv": "id,email\n1001,ida.quill@northmail.org\n", "dbo.sizes.csv": "size,price\nsmall,3\n"}
RULES = {"dbo.people.csv": {"id": "key", "email": "email"}, "dbo.sizes.csv": kept("size", "price")}


def send(call, body=None, session="", base=BASE):
    method, path = call.split()
    client = Client(enforce_csrf_checks=True, headers={"Authorization": session})
    response = client.generic(method, base + path, json.dumps(body), content_type="application/json")
    return response.status_code, response.content and response.json()


def log_in(user):
    password = issue_token(user=user, name="factory")[1]
    status, answer = send("POST login", {"username": user.username.upper(), "password": password})
    assert status == 201
    return lambda call, body=None, **more: send(call, body, answer["Authorization"], **more)


@pytest.fixture
def call(world):
    return log_in(world.engineer)


def standing(world, job, **spec):
    assert world.perform(world.approve(world.request(job, **spec), days=1)).state == State.SUCCEEDED
    return job


def start(call, job, **more):
    status, answer = call("POST executions", {"jobId": job.pk, **more})
    assert status == 201, answer
    return Run.objects.get(pk=answer["executionId"])


def refusal(call, job, **more):
    runs = Run.objects.count()
    status, answer = call("POST executions", {"jobId": job.pk, **more})
    assert 400 <= status < 500
    assert Run.objects.count() == runs
    return answer["errorMessage"]


def test_the_password_is_the_users_own_token_and_guesses_lock_it(world):
    password = issue_token(user=world.engineer, name="factory")[1]
    for name, given in (("engineer", "wrong"), ("officer", password), ("", password)):
        assert send("POST login", {"username": name, "password": given})[0] == 401
    session = send("POST login", {"username": "engineer", "password": password})[1]["Authorization"]
    assert session not in str(EngineSession.objects.values())
    for _ in range(5):
        send("POST login", {"username": "engineer", "password": password[:-48] + "0" * 48})
    assert send("POST login", {"username": "engineer", "password": password})[0] == 429
    assert send("GET applications", session=session)[0] == 200


@pytest.mark.parametrize(
    "end",
    [
        lambda call: call("PUT logout"),
        lambda _: Token.objects.all().delete(),
        lambda _: Token.objects.update(expires_at=timezone.now()),
        lambda _: EngineSession.objects.update(expires_at=timezone.now()),
        lambda _: User.objects.update(is_active=False),
    ],
)
def test_a_session_ends(call, end):
    assert call("GET applications", base="/masking/api/")[0] == 200
    end(call)
    assert call("GET applications")[0] == 401


def test_an_execution_needs_a_standing_approval_and_leaves_no_request(world, call):
    job = world.simple_job(load="replace")
    assert "no standing approval" in refusal(call, job)
    world.change(standing(world, job), purpose="Something else.")
    requested = AuditEvent.objects.filter(action="run.requested").count()
    assert "No standing approval covers" in refusal(call, job)
    assert AuditEvent.objects.filter(action="run.requested").count() == requested
    assert AuditEvent.objects.values_list("action", "door").first() == ("run.refused", "api")


def test_an_execution_is_followed_to_its_end(world, call, django_assert_num_queries):
    job = standing(world, world.simple_job(load="replace"))
    run = start(call, job)
    with django_assert_num_queries(2):
        queued = call(f"GET executions/{run.pk}")[1]
    assert (queued["status"], queued["jobId"], queued["rowsTotal"], "endTime" in queued) == (
        "QUEUED",
        job.pk,
        -1,
        False,
    )
    parts = f"GET execution-components?execution_id={run.pk}"
    assert call(parts)[1]["responseList"][0]["status"] == "WAITING"
    world.perform(run)
    ended, (part,) = call(f"GET executions/{run.pk}")[1], call(parts)[1]["responseList"]
    for shown in (ended, part):
        assert (shown["status"], shown["rowsMasked"], shown["rowsTotal"]) == ("SUCCEEDED", 1, 1)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}\+0000", shown["endTime"])
    assert part["componentName"] == "people.csv"


def test_every_ending_stops_a_poller(world, call):
    run = start(call, standing(world, world.simple_job(load="replace")))
    for state in State:
        Run.objects.filter(pk=run.pk).update(state=state)
        run.refresh_from_db()
        status = call(f"GET executions/{run.pk}")[1].get("status")
        assert (status in ("QUEUED", "RUNNING")) == run.is_under_way
        assert (status == "SUCCEEDED") == (state == State.SUCCEEDED)


def test_a_pipeline_shows_as_its_jobs(world, call, api_as):
    jobs = [world.simple_job(), world.simple_job()]
    world.apply(pipelines=[{"name": "both", "jobs": [job.name for job in jobs]}])
    api_as("engineer").post("/api/v1/pipelines/both/runs/", {}, "application/json")
    assert [shown["jobId"] for shown in call("GET executions")[1]["responseList"]] == [job.pk for job in jobs]


def test_a_stream_which_never_ends_is_no_execution(world, call):
    job = world.job("postgresql://u@127.0.0.1:1/a", "postgresql://u@127.0.0.1:1/b", {}, follow={"publication": "p"})
    assert "would never end" in refusal(call, job)


def test_cancelling(world, call):
    run = start(call, standing(world, world.simple_job(load="replace")))
    assert call(f"POST executions/{run.pk}/cancel?expectedStatus=RUNNING")[0] == 409
    assert call(f"POST executions/{run.pk}/cancel?expectedStatus=QUEUED")[1]["status"] == "CANCELLED"
    assert call(f"POST executions/{run.pk}/cancel")[0] == 409
    listed = call(f"GET executions?job_id={run.job_id}&execution_status=CANCELLED")[1]["responseList"]
    assert [shown["executionId"] for shown in listed] == [run.pk]


def test_paging_and_errors(world, call):
    last = [world.simple_job() for _ in range(3)][-1]
    page = call("GET masking-jobs?page_size=2&page_number=2")[1]
    assert page == {
        "_pageInfo": {"numberOnPage": 1, "total": 3},
        "responseList": [call(f"GET masking-jobs/{last.pk}")[1]],
    }
    assert page["responseList"][0]["onTheFlyMaskingSource"] == {"connectorId": last.source_id, "connectorType": "FILE"}
    for wrong, body, status in [
        ("GET masking-jobs?page_number=0", None, 400),
        (f"GET executions?job_id={10**30}", None, 400),
        (f"GET executions/{10**30}", None, 404),
        ("GET executions/", None, 404),
        ("GET execution-components", None, 400),
        ("POST executions", {"jobId": 10**6}, 404),
        ("POST executions", [], 400),
        ("POST masking-jobs", {}, 405),
        ("POST login", {"password": "Canary"}, 400),
    ]:
        got, answer = call(wrong, body)
        assert (got, list(answer)) == (status, ["errorMessage"]), wrong
        assert "Canary" not in str(answer)


def test_roles_hold(world, call):
    run = start(call, standing(world, world.simple_job(load="replace")))
    readers = "engineer officer auditor"
    allowed = {
        "GET masking-jobs": readers,
        f"GET masking-jobs/{run.job_id}": readers,
        "GET executions": readers,
        f"GET executions/{run.pk}": readers,
        f"GET execution-components?execution_id={run.pk}": readers,
        "POST executions": "engineer",
        f"POST executions/{run.pk}/cancel": "engineer officer",
    }
    for role in [*readers.split(), "admin"]:
        theirs = log_in(world.user(role))
        for asked, roles in allowed.items():
            assert (theirs(asked, {"jobId": run.job_id})[0] != 403) == (role in roles), (role, asked)
    token = issue_token(user=world.user("recipient"), name="test")[1]
    assert send("POST login", {"username": "recipient", "password": token})[0] == 403
    assert {send(asked)[0] for asked in [*allowed, "PUT logout", "GET applications", "GET other"]} == {401}


def test_a_multi_tenant_job_is_given_its_connections(world, call):
    fixed = world.simple_job(load="replace")
    job = standing(world, world.change(fixed, target="$to"), parameters={"to": fixed.target.name})
    assert call(f"GET masking-jobs/{job.pk}")[1]["multiTenant"]
    assert "targetConnectorId" in refusal(call, job)
    assert "is always" in refusal(call, job, sourceConnectorId=fixed.target_id, targetConnectorId=fixed.target_id)
    assert start(call, job, targetConnectorId=fixed.target_id).target == fixed.target


def test_kept_files_too_are_written_afresh(world, call):
    target = world.folder()
    job = standing(world, world.job(world.folder(FILES), target, RULES, load="replace"))
    for name in FILES:
        os.utime(target.path / name, (0, 0))
    world.perform(start(call, job))
    assert all((target.path / name).stat().st_mtime > time.time() - 60 for name in FILES)


def test_a_file_that_no_approved_job_writes_is_refused(world, call):
    source, target = world.folder(FILES), world.folder()
    people, sizes, elsewhere = (
        world.job(source, to, {name: RULES[name]}, tables=[name], load="replace")
        for name, to in zip([*FILES, "dbo.sizes.csv"], [target, target, world.folder()], strict=True)
    )
    standing(world, people), standing(world, elsewhere)
    assert "writes dbo.sizes.csv" in refusal(call, people)
    standing(world, sizes)
    start(call, people)
    source.write("notes.doc", "Not a table.")
    assert "writes notes.doc" in refusal(call, people)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"load": "append"}, "load to replace"),
        ({"load": "replace", "target_tables": {"people.csv": "other.csv"}}, "writes people.csv"),
    ],
)
def test_a_load_that_leaves_the_old_file_or_its_rows_is_refused(world, call, options, cause):
    assert cause in refusal(call, standing(world, world.simple_job(**options)))


def test_jobs_on_one_folder_start_together_as_the_template_starts_them(install):
    site = install().add_users("engineer", "officer").start()
    (source := site.files / "Source").mkdir()
    until, target = (timezone.now() + timedelta(days=1)).isoformat(), site.files / "Target"
    ends = [f"{folder.as_uri()}?escape=backslash" for folder in (source, target)]
    for name, content in FILES.items():
        (source / name).write_text(content)
        run = site.request(name, *ends, {name: RULES[name]}, tables=[name], load="replace")
        site.call("officer", "POST", f"runs/{run['id']}/approve/", {"plan_digest": run["plan_digest"], "until": until})
        site.ended(run)
    triggered = time.time()
    session = site.http("POST", f"{BASE}login", {"username": "engineer", "password": site.tokens["engineer"]})[1]

    def follow(job):
        execution = site.http("POST", f"{BASE}executions", {"jobId": job["maskingJobId"]}, session)[1]
        while execution["status"] not in ("SUCCEEDED", "FAILED", "CANCELLED") and time.time() < triggered + 90:
            execution = site.http("GET", f"{BASE}executions/{execution['executionId']}", None, session)[1]
        return execution["status"]

    with ThreadPoolExecutor() as pool:
        jobs = site.http("GET", f"{BASE}masking-jobs", None, session)[1]["responseList"]
        assert list(pool.map(follow, jobs)) == ["SUCCEEDED"] * len(FILES)
    assert all((target / name).stat().st_mtime > triggered for name in FILES)
    assert "northmail" not in (target / "dbo.people.csv").read_text()
