"""One table of who may open each page and make each call. A route that it lacks fails a test."""

import re
from types import SimpleNamespace

import pytest
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver, resolve

from connections.services import check_connection
from governance.models import AuditEvent

EVERYONE = "engineer officer auditor admin"
READERS = "engineer officer auditor"
ALLOWED = {
    "GET /api/v1/policy/": READERS,
    "POST /api/v1/policy/": "engineer",
    "POST /api/v1/connections/{source.name}/test/": "engineer",
    "POST /api/v1/connections/{source.name}/discover/": "engineer",
    "GET /api/v1/connections/{source.name}/inventory/": READERS,
    "POST /api/v1/jobs/{job.name}/plan/": "engineer",
    "POST /api/v1/jobs/{job.name}/runs/": "engineer",
    "GET /api/v1/runs/{run.pk}/": READERS,
    "GET /api/v1/runs/{run.pk}/plan/": READERS,
    "POST /api/v1/runs/{run.pk}/approve/": "officer",
    "POST /api/v1/runs/{run.pk}/reject/": "officer",
    "POST /api/v1/runs/{run.pk}/cancel/": "engineer officer",
    "GET /api/v1/audit/export/": "officer auditor",
    "GET /admin/": EVERYONE,
    "GET /admin/password_change/": EVERYONE,
    "GET /admin/password_change/done/": EVERYONE,
    "GET /admin/connections/connection/": READERS,
    "GET /admin/connections/connection/add/": "engineer",
    "GET /admin/connections/connection/{source.pk}/change/": READERS,
    "POST /admin/connections/connection/{source.pk}/change/": "engineer",
    "POST /admin/connections/connection/{source.pk}/delete/": "engineer",
    "POST /admin/connections/connection/{source.pk}/test/": "engineer",
    "GET /admin/connections/connection/{source.pk}/inventory/": READERS,
    "GET /admin/rules/ruleset/": READERS,
    "GET /admin/rules/ruleset/add/": "engineer",
    "GET /admin/rules/ruleset/{job.ruleset_id}/change/": READERS,
    "POST /admin/rules/ruleset/{job.ruleset_id}/change/": "engineer",
    "POST /admin/rules/ruleset/{job.ruleset_id}/delete/": "engineer",
    "GET /admin/rules/ruleset/{job.ruleset_id}/table/?name=people.csv": READERS,
    "POST /admin/rules/ruleset/{job.ruleset_id}/table/?name=people.csv": "engineer",
    "POST /admin/rules/ruleset/{job.ruleset_id}/forget/": "engineer",
    "GET /admin/rules/maskingkey/": "admin",
    "GET /admin/runs/job/": READERS,
    "GET /admin/runs/job/add/": "engineer",
    "GET /admin/runs/job/{job.pk}/change/": READERS,
    "POST /admin/runs/job/{job.pk}/change/": "engineer",
    "POST /admin/runs/job/{job.pk}/delete/": "engineer",
    "POST /admin/runs/job/{job.pk}/request/": "engineer",
    "GET /admin/runs/run/": READERS,
    "GET /admin/runs/run/{run.pk}/": READERS,
    "GET /admin/runs/run/{run.pk}/progress/": READERS,
    "POST /admin/runs/run/{run.pk}/approve/": "officer",
    "POST /admin/runs/run/{run.pk}/reject/": "officer",
    "POST /admin/runs/run/{run.pk}/cancel/": "engineer officer",
    "GET /admin/governance/auditevent/": "officer auditor",
    "GET /admin/governance/auditevent/5/": "officer auditor",
    "POST /admin/governance/auditevent/export/": "officer auditor",
    "POST /admin/governance/auditevent/verify/": "officer auditor",
    "GET /admin/governance/user/": "admin",
    "GET /admin/governance/user/add/": "admin",
    "POST /admin/governance/user/{run.requested_by_id}/change/": "admin",
    "GET /admin/governance/token/": EVERYONE,
    "POST /admin/governance/token/add/": EVERYONE,
    "POST /admin/governance/token/{token}/delete/": EVERYONE,
}
OPEN = {"", "healthz", "admin/login/", "admin/logout/"}


@pytest.fixture
def things(world):
    job = world.simple_job()
    check_connection(actor=world.engineer, connection=job.source)
    return SimpleNamespace(job=job, source=job.source, run=world.request(job), token=0)


def send(client, call, things):
    method, path = call.format(**vars(things)).split()
    if method == "GET":
        return client.get(path)
    decision = {"comment": "Seen."} if path.endswith(("/approve/", "/reject/", "/cancel/")) else {}
    decision |= {"plan_digest": things.run.plan_id} if path.endswith("/approve/") else {}
    if path.startswith("/api/"):
        return client.post(path, decision, content_type="application/json")
    return client.post(path, {"format": "csv", "table": "people.csv", "name": "new", "post": "yes", **decision})


@pytest.mark.parametrize("role", EVERYONE.split())
def test_only_the_listed_roles_get_through(role, things, api_as, web_as, world):
    api, web, wrong = api_as(role), web_as(role), []
    things.token = world.user(role).tokens.get().pk
    for call, allowed in ALLOWED.items():
        with transaction.atomic():
            events = AuditEvent.objects.count()
            status = send(api if "/api/" in call else web, call, things).status_code
            is_refused = status == 403 and AuditEvent.objects.count() == events
            if not (status < 400 if role in allowed else is_refused):
                wrong.append((call, status))
            transaction.set_rollback(True)
    assert wrong == []


def test_a_stranger_gets_nowhere(things):
    for call in ALLOWED:
        response = send(Client(), call, things)
        assert response.status_code == 401 if "/api/" in call else "/login/" in response.url, call


def test_no_page_changes_anything_on_get(things, web_as, world):
    client = web_as(world.user("all", *EVERYONE.split()))
    events = AuditEvent.objects.count()
    for call in ALLOWED:
        client.get(call.format(**vars(things)).split()[1])
    assert AuditEvent.objects.count() == events


def test_every_route_is_in_the_table(things):
    def routes(patterns, prefix=""):
        for entry in patterns:
            route = prefix + re.sub(r"^\^", "", str(entry.pattern))
            yield from routes(entry.url_patterns, route) if hasattr(entry, "url_patterns") else [route]

    listed = {resolve(call.format(**vars(things)).split()[1].partition("?")[0]).route for call in ALLOWED}
    assert set(routes(get_resolver().url_patterns)) - listed == OPEN


def test_lists_take_the_same_queries_however_long_they_are(world, web_as):
    client = web_as(world.user("all", *EVERYONE.split()))
    lists = [call.split()[1] for call in ALLOWED if re.fullmatch(r"GET /admin/(\w+/\w+/)?", call)]

    def queries():
        world.request(world.simple_job())
        world.attempt(world.simple_job())
        with CaptureQueriesContext(connection) as captured:
            assert {client.get(path).status_code for path in lists} == {200}
        return len(captured)

    assert queries() == queries()
