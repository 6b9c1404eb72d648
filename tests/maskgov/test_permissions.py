"""One table of who may open each page and make each call. A route that it lacks fails a test."""

import json
import re
from collections import Counter
from types import SimpleNamespace

import pytest
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP, generate_totp_secret
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver, resolve

from connections.models import Connection
from governance.models import AuditEvent
from governance.secrets.ties import Tie
from rules.models import Dictionary, InspectionTemplate
from runs.models import Job, Pipeline, Stream, Task, Webhook
from runs.recipients.holdings import PullSpec, begin_pull
from tests.support.sqlite import SqliteFile

TOWNS = {"name": "towns", "columns": ["town"], "rows": [["Ash"], ["Elm"]]}
FILES = {
    "tasks/new/import/": "$$other=1",
    "templates/new/import/": '{"inspectConfig": {}}',
    "/import/": "MAP a.b, TARGET c.b;",
    "/file/": "town\nAsh\nElm\n",
}
STAFF = "engineer officer auditor admin"
EVERYONE = f"{STAFF} recipient"
READERS = "engineer officer auditor"
OVERSEERS = "officer auditor"
EDITABLE = [
    "connections/{spare.name}",
    "rulesets/unused",
    "jobs/{idle.name}",
    "dictionaries/towns",
    "templates/notes",
    "tasks/nightly",
    "pipelines/both",
    "webhooks/chat",
]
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
    "GET /api/v1/audit/export/": OVERSEERS,
    "GET /api/v1/audit/chain/": OVERSEERS,
    "GET /api/v1/audit/events/": OVERSEERS,
    "GET /api/v1/audit/events/5/": OVERSEERS,
    "GET /api/v1/reports/copies/": OVERSEERS,
    "GET /api/v1/metrics/": READERS,
    "GET /api/v1/schema/": STAFF,
    **{
        f"GET /api/v1/{plural}/": READERS
        for plural in ["connections", "rulesets", "dictionaries", "jobs", "runs", "plans", "decisions", "copies"]
    },
    **{f"POST /api/v1/{plural}/": "engineer" for plural in ["connections", "rulesets", "dictionaries", "jobs"]},
    **{f"GET /api/v1/{path}/": READERS for path in EDITABLE},
    **{f"{method} /api/v1/{path}/": "engineer" for path in EDITABLE for method in ("PUT", "DELETE")},
    "GET /api/v1/runs/{done.pk}/evidence/": READERS,
    "GET /api/v1/plans/{run.plan_id}/": READERS,
    "GET /api/v1/decisions/{decision.pk}/": READERS,
    "GET /api/v1/standing-approvals/": READERS,
    "GET /api/v1/standing-approvals/{done.granted.pk}/": READERS,
    "GET /api/v1/standing-approvals/{done.granted.pk}/revoke/": "engineer officer auditor",
    "GET /admin/runs/standingapproval/{done.granted.pk}/revoke/": "officer",
    "POST /api/v1/standing-approvals/{done.granted.pk}/revoke/": "officer",
    "GET /api/v1/copies/{done.pk}/": READERS,
    "POST /api/v1/copies/{done.pk}/destroyed/": "engineer officer",
    "POST /api/v1/copies/{done.pk}/withdraw/": "officer",
    "POST /admin/runs/copy/{done.pk}/withdraw/": "officer",
    **{f"GET /api/v1/my-copies/{call}": "recipient" for call in ("", "laptop/", "laptop/runs/{held.run_id}/")},
    **{f"POST /api/v1/my-copies/laptop/{call}/": "recipient" for call in ("pulls", "runs")},
    "GET /api/v1/pulls/{held.pk}/file/": "recipient",
    **{f"POST /api/v1/pulls/{{held.pk}}/{call}/": "recipient" for call in ("restored", "destroyed")},
    "GET /admin/my-copies/": "recipient",
    **{f"POST /admin/my-copies/{button}/": "recipient" for button in ("download", "fresh", "destroyed")},
    "GET /api/v1/rulesets/unused/versions/": READERS,
    "GET /api/v1/rulesets/unused/differences/?before=0&after=0": READERS,
    "POST /api/v1/rulesets/unused/restore/": "engineer",
    "POST /api/v1/rulesets/new/import/?product=goldengate": "engineer",
    "PUT /api/v1/dictionaries/towns/file/": "engineer",
    "GET /api/v1/connections/vaulted/tie/": READERS,
    "POST /api/v1/connections/vaulted/tie/": "officer",
    "GET /api/v1/jobs/driven/tie/": READERS,
    "POST /api/v1/jobs/driven/tie/": "officer",
    "POST /admin/runs/job/{job.pk}/tie/": "officer",
    "GET /api/v1/ties/": READERS,
    "GET /api/v1/ties/{tie.pk}/": READERS,
    "DELETE /api/v1/ties/{tie.pk}/": "officer",
    "GET /admin/connections/connection/ties/": READERS,
    "POST /admin/connections/connection/ties/revoke/": "officer",
    "POST /admin/connections/connection/{source.pk}/tie/": "officer",
    "GET /api/v1/keys/": "admin",
    "POST /api/v1/keys/": "admin",
    "POST /api/v1/keys/default/rotate/": "admin",
    "GET /api/v1/keys/default/": "admin",
    "GET /api/v1/users/": "admin",
    "POST /api/v1/users/": "admin",
    "GET /api/v1/users/engineer/": "admin",
    "PUT /api/v1/users/engineer/": "admin",
    "POST /api/v1/users/engineer/restore/": "admin",
    "GET /api/v1/users/engineer/tokens/": "admin",
    "GET /api/v1/tokens/": EVERYONE,
    "POST /api/v1/tokens/": EVERYONE,
    "GET /api/v1/tokens/{token}/": EVERYONE,
    "DELETE /api/v1/tokens/{token}/": EVERYONE,
    "GET /api/docs/": STAFF,
    **{f"GET /accounts/{page}/": EVERYONE for page in ["confirm", "two-factor", "two-factor/confirm", "two-factor/on"]},
    **{f"GET /accounts/two-factor/{page}/": EVERYONE for page in ["off", "recovery", "recovery/new"]},
    "GET /admin/reports/": OVERSEERS,
    "GET /admin/reports/inventory/": OVERSEERS,
    "POST /admin/reports/roles/": OVERSEERS,
    "GET /admin/runs/standingapproval/": READERS,
    "POST /admin/runs/standingapproval/{done.granted.pk}/revoke/": "officer",
    "GET /admin/runs/copy/": READERS,
    "POST /admin/runs/copy/{done.pk}/destroyed/": "engineer officer",
    "GET /admin/": EVERYONE,
    "GET /admin/password_change/": EVERYONE,
    "GET /admin/password_change/done/": EVERYONE,
    "GET /admin/connections/connection/": READERS,
    "GET /admin/connections/connection/add/": "engineer",
    "GET /admin/connections/connection/{source.pk}/change/": READERS,
    "POST /admin/connections/connection/{source.pk}/change/": "engineer",
    "POST /admin/connections/connection/{source.pk}/delete/": "engineer",
    "GET /admin/connections/connection/{source.pk}/inventory/": READERS,
    "POST /admin/connections/connection/{source.pk}/inventory/": "engineer",
    "POST /admin/connections/connection/{source.pk}/discover/": "engineer",
    "GET /admin/connections/connection/{source.pk}/scan/": READERS,
    "POST /admin/rules/ruleset/{job.ruleset_id}/draft/": "engineer",
    "GET /admin/rules/inspectiontemplate/": READERS,
    "GET /admin/rules/inspectiontemplate/add/": "engineer",
    "POST /admin/rules/inspectiontemplate/import/": "engineer",
    "GET /admin/rules/inspectiontemplate/{notes.pk}/change/": READERS,
    "POST /admin/rules/inspectiontemplate/{notes.pk}/change/": "engineer",
    "POST /admin/rules/inspectiontemplate/{notes.pk}/delete/": "engineer",
    "POST /admin/rules/inspectiontemplate/{notes.pk}/try/": "engineer officer",
    "POST /admin/preview/?run={run.pk}": "officer",
    "GET /admin/runs/run/mine/": READERS,
    **{
        f"POST {side}/{{{run}.pk}}/{action}/": "engineer officer"
        for side in ("/api/v1/runs", "/admin/runs/run")
        for run, action in (("following", "pause"), ("paused", "resume"))
    },
    "POST /admin/runs/run/{done.pk}/again/": "engineer",
    "POST /api/v1/runs/{done.pk}/again/": "engineer",
    **{
        f"GET {side}/": READERS
        for side in ("/api/v1/tasks", "/api/v1/webhooks", "/admin/runs/task", "/admin/runs/webhook")
    },
    **{f"POST /api/v1/{plural}/": "engineer" for plural in ("tasks", "webhooks")},
    **{f"POST /api/v1/tasks/nightly/{call}/": "engineer" for call in ("plan", "runs")},
    "GET /api/v1/tasks/nightly/firings/": READERS,
    **{f"POST /api/v1/pipelines/{call}": "engineer" for call in ("", "both/plan/", "both/runs/")},
    **{f"GET {side}/": READERS for side in ("/api/v1/pipelines", "/admin/runs/pipeline")},
    "GET /admin/runs/pipeline/{both.pk}/change/": READERS,
    **{f"POST /admin/runs/pipeline/{page}/": "engineer" for page in ("add", "{both.pk}/delete", "{both.pk}/request")},
    "POST /api/v1/tasks/new/import/?job={job.name}": "engineer",
    "POST /api/v1/webhooks/chat/test/": "engineer",
    "GET /admin/runs/task/{task.pk}/change/": READERS,
    "GET /admin/runs/webhook/{chat.pk}/change/": READERS,
    "GET /admin/runs/webhook/deliveries/": READERS,
    **{f"POST /admin/runs/task/{page}/": "engineer" for page in ("add", "import", "{task.pk}/delete", "{task.pk}/run")},
    **{f"POST /admin/runs/webhook/{page}/": "engineer" for page in ("add", "{chat.pk}/delete", "{chat.pk}/test")},
    "POST /admin/runs/run/{done.pk}/file/": "engineer officer",
    "GET /api/v1/runs/{done.pk}/file/?name=people.csv": "engineer officer",
    "GET /api/v1/connections/{source.name}/draft/": READERS,
    "POST /api/v1/rulesets/{job.ruleset.name}/draft/": "engineer",
    "GET /api/v1/templates/": READERS,
    "POST /api/v1/templates/": "engineer",
    "POST /api/v1/templates/new/import/": "engineer",
    "POST /api/v1/redact/": "engineer officer",
    "POST /api/v1/preview/": "officer",
    "POST /admin/runs/run/{sample.pk}/count/": "officer",
    "POST /api/v1/runs/{sample.pk}/count/": "officer",
    "POST /api/v1/jobs/{sample.name}/count/": "",  # only an engineer who may preview
    "GET /admin/rules/ruleset/": READERS,
    "GET /admin/rules/ruleset/add/": "engineer",
    "GET /admin/rules/ruleset/{job.ruleset_id}/change/": READERS,
    "POST /admin/rules/ruleset/{job.ruleset_id}/change/": "engineer",
    "POST /admin/rules/ruleset/{job.ruleset_id}/delete/": "engineer",
    "GET /admin/rules/ruleset/{job.ruleset_id}/table/?name=people.csv": READERS,
    "POST /admin/rules/ruleset/{job.ruleset_id}/table/?name=people.csv": "engineer",
    "GET /admin/rules/ruleset/{job.ruleset_id}/references/": READERS,
    "POST /admin/rules/ruleset/{job.ruleset_id}/references/": "engineer",
    "POST /admin/rules/ruleset/{job.ruleset_id}/forget/": "engineer",
    "GET /admin/rules/ruleset/{job.ruleset_id}/versions/": READERS,
    "POST /admin/rules/ruleset/{job.ruleset_id}/restore/": "engineer",
    "POST /admin/rules/ruleset/{job.ruleset_id}/move/": "engineer",
    "POST /admin/rules/ruleset/{job.ruleset_id}/reread/": "engineer",
    "POST /admin/rules/ruleset/trial/": "engineer",
    "POST /admin/rules/ruleset/import/": "engineer",
    "GET /admin/rules/dictionary/": READERS,
    "GET /admin/rules/dictionary/{towns.pk}/entries/": READERS,
    "GET /api/v1/dictionaries/towns/entries/": READERS,
    "GET /admin/rules/dictionary/add/": "engineer",
    "GET /admin/rules/dictionary/{towns.pk}/change/": READERS,
    "POST /admin/rules/dictionary/{towns.pk}/change/": "engineer",
    "POST /admin/rules/dictionary/{towns.pk}/delete/": "engineer",
    "GET /admin/rules/maskingkey/": "admin",
    "POST /admin/rules/maskingkey/add/": "admin",
    "GET /admin/rules/maskingkey/{run.key_id}/": "admin",
    "POST /admin/rules/maskingkey/{run.key_id}/rotate/": "admin",
    "GET /admin/runs/job/": READERS,
    "GET /admin/runs/job/add/": "engineer",
    "GET /admin/runs/job/{job.pk}/change/": READERS,
    "POST /admin/runs/job/{job.pk}/change/": "engineer",
    "POST /admin/runs/job/{job.pk}/delete/": "engineer",
    "POST /admin/runs/job/{job.pk}/request/": "engineer",
    "GET /admin/runs/run/": READERS,
    "GET /admin/runs/run/{run.pk}/": READERS,
    "GET /admin/runs/run/{run.pk}/progress/": READERS,
    "POST /admin/runs/run/{run.pk}/decide/": "officer",
    "POST /admin/runs/run/{done.pk}/evidence/": READERS,
    "POST /admin/runs/run/{run.pk}/cancel/": "engineer officer",
    "GET /admin/governance/auditevent/": OVERSEERS,
    "GET /admin/governance/auditevent/5/": OVERSEERS,
    "POST /admin/governance/auditevent/export/": OVERSEERS,
    "POST /admin/governance/auditevent/verify/": OVERSEERS,
    "GET /admin/governance/user/": "admin",
    "GET /admin/governance/user/add/": "admin",
    "POST /admin/governance/user/{run.requested_by_id}/change/": "admin",
    "POST /admin/governance/user/{run.requested_by_id}/restore/": "admin",
    "POST /admin/governance/user/{run.requested_by_id}/revoke/": "admin",
    "GET /admin/governance/token/": EVERYONE,
    "POST /admin/governance/token/add/": EVERYONE,
    "POST /admin/governance/token/{token}/delete/": EVERYONE,
}
OPEN = {"", "healthz", "readyz", "admin/login/", "admin/logout/"} | {
    f"accounts/{page}/"
    for page in [
        "login",
        "logout",
        "inactive",
        "two-factor/code",
        "oidc/cancelled",
        "oidc/<provider_id>/login",
        "oidc/<provider_id>/login/callback",
    ]
}


def as_stream(world, pause):
    run = world.request(world.simple_job())
    run.state, run.is_following, run.stream = "running", True, Stream.objects.create(pause=pause)
    run.save()
    return run


@pytest.fixture
def things(world, receiver):
    job = world.simple_job()
    world.discover(job.source)
    done = world.perform(world.approve(world.request(world.simple_job(load="replace")), days=7))
    world.apply(
        connections=[{"name": "spare", "role": "target", "url": world.folder().url}],
        rulesets=[{"name": "unused"}],
        dictionaries=[TOWNS],
        templates=[{"name": "notes"}],
        pipelines=[{"name": "both", "jobs": [job.name]}],
        tasks=[{"name": "nightly", "job": job.name, "cron": "0 2 * * *"}],
        webhooks=[{"name": "chat", "url": receiver.url, "secret": "s"}],
    )
    vaulted = {"name": "vaulted", "role": "source", "url": "postgresql://u@127.0.0.1:1/d"}
    world.apply(connections=[vaulted | {"password": "env:MASKGOV_SECRET_DB"}])
    engine = dict.fromkeys(["VaultURLForUsername", "VaultURLForPassword"], "env:MASKGOV_SECRET_DB")
    engine |= {"MaskingEngineIP": "127.0.0.1:1", "Joblist": [7], "share": "share"}
    world.apply(
        connections=[{"name": "share", "role": "storage", "url": world.folder().url}],
        jobs=[job.as_policy() | {"name": "driven", "delphix": engine}],
    )
    recipient = world.user("recipient")
    world.apply(
        connections=[{"name": "file", "role": "target", "url": SqliteFile(world).url}],
        jobs=[job.as_policy() | {"name": "laptop", "target": "file", "load": "replace", "recipients": ["recipient"]}],
    )
    pulled = world.perform(world.approve(world.request(Job.objects.get(name="laptop")), days=7))
    spare, others = Connection.objects.get(name="spare"), {"idle": world.simple_job(), "decision": done.decisions.get()}
    return SimpleNamespace(
        job=job,
        source=job.source,
        run=world.request(job),
        sample=world.request(world.simple_job(subset={"start": {"people.csv": {"rows": 1}}})),
        done=done,
        held=begin_pull(actor=recipient, job_name="laptop", spec=PullSpec(run=pulled.pk, destination="a laptop")),
        spare=spare,
        token=0,
        tie=Tie.objects.create(secret="env:MASKGOV_SECRET_DB", server="127.0.0.1:2"),
        towns=Dictionary.objects.get(),
        notes=InspectionTemplate.objects.get(),
        task=Task.objects.get(),
        both=Pipeline.objects.get(),
        chat=Webhook.objects.get(),
        hook_url=receiver.url,
        following=as_stream(world, ""),
        paused=as_stream(world, "asked"),
        **others,
    )


def body_for(path, things):
    name = {"name": "new"} if path.count("/") == 4 else {}
    bodies = {
        r"/approve/$": {"plan_digest": things.run.plan_id},
        r"/(reject|cancel|revoke|destroyed|withdraw)/$": {"comment": "Seen."},
        r"/pulls/$": {"run": things.held.run_id, "destination": "a laptop"},
        r"/connections/(spare/)?$": things.spare.as_policy() | name,
        r"/rulesets/.*/restore/$": {"version": 0},
        r"/rulesets/": {"name": "unused"} | name,
        r"/jobs/(\w+/)?$": things.idle.as_policy() | name,
        r"/users/(\w+/)?$": {"username": "new" if name else "engineer", "roles": [], "password": "long-enough-one"},
        r"/(tokens|keys)/$": name,
        r"/tasks/(\w+/)?$": {"name": "nightly", "job": things.job.name} | name,
        r"/pipelines/(\w+/)?$": {"name": "both", "jobs": [things.job.name]} | name,
        r"/webhooks/": {"name": "chat", "url": things.hook_url, "secret": "s"} | name,
        r"/templates/": {"name": "notes"} | name,
        r"/tie/$": {"server": "127.0.0.1:1", "secrets": ["env:MASKGOV_SECRET_DB"]},
        r"/redact/": {"texts": ["x"]},
        r"/preview/": {"run": things.run.pk, "table": "people.csv"},
        r"/dictionaries/": TOWNS | name,
    }
    return next((body for pattern, body in bodies.items() if re.search(pattern, path)), {})


def send(client, call, things):
    method, path = call.format(**vars(things)).split()
    if method == "GET":
        return client.get(path)
    if path.startswith("/api/") and (file := next((text for part, text in FILES.items() if part in path), None)):
        return client.generic(method, path, file, content_type="text/plain")
    if path.startswith("/api/"):
        return client.generic(method, path, json.dumps(body_for(path, things)), content_type="application/json")
    decision = {"choice": "once", "plan_digest": things.run.plan_id, "comment": "Seen."}
    return client.post(path, {"format": "pdf", "table": "people.csv", "name": "new", "post": "yes", **decision})


@pytest.mark.parametrize("role", EVERYONE.split())
def test_only_the_listed_roles_get_through(role, things, api_as, web_as, world):
    api, web, wrong = api_as(role), web_as(role), []
    TOTP.activate(world.user(role), generate_totp_secret())
    RecoveryCodes.activate(world.user(role))
    things.token = world.user(role).tokens.get().pk
    for call, allowed in ALLOWED.items():
        with transaction.atomic():
            events = AuditEvent.objects.count()
            status = send(api if "/api/v1/" in call else web, call, things).status_code
            is_refused = status == 403 and AuditEvent.objects.count() == events
            if not (status < 400 if role in allowed else is_refused):
                wrong.append((call, status))
            transaction.set_rollback(True)
    assert wrong == []


def test_a_recipient_is_refused_by_every_method_of_every_other_route(things, api_as, web_as):
    """The table has every route, but not every method of each."""
    api, web = api_as("recipient"), web_as("recipient")
    closed = {call.format(**vars(things)).split()[1] for call, allowed in ALLOWED.items() if "recipient" not in allowed}
    statuses = {
        (path, method): (api if "/api/v1/" in path else web).generic(method, path).status_code
        for path in closed
        for method in ("HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
    }
    assert {call: status for call, status in statuses.items() if status not in (403, 405)} == {}


def test_a_stranger_gets_nowhere(things):
    for call in ALLOWED:
        response = send(Client(), call, things)
        assert response.status_code == 401 if "/api/v1/" in call else "/login/" in response.url, call


def test_no_page_changes_anything_on_get(things, web_as, world):
    client = web_as(world.user("all", *EVERYONE.split()))
    events = AuditEvent.objects.count()
    for call in (call for call in ALLOWED if "/api/v1/" not in call):
        client.get(call.format(**vars(things)).split()[1])
    assert AuditEvent.objects.count() == events


def test_every_route_is_in_the_table(things):
    def routes(patterns, prefix=""):
        for entry in patterns:
            route = prefix + re.sub(r"^\^", "", str(entry.pattern))
            yield from routes(entry.url_patterns, route) if hasattr(entry, "url_patterns") else [route]

    listed = {resolve(call.format(**vars(things)).split()[1].partition("?")[0]).route for call in ALLOWED}
    # The engine's calls have a log-in of their own, and their table is in tests/runs/delphix/server/test_serving.py.
    own = {route for route in routes(get_resolver().url_patterns) if not route.startswith("masking/api/")}
    assert own - listed == OPEN


def test_lists_take_the_same_queries_however_long_they_are(world, web_as, api_as):
    api = api_as(world.user("all", *EVERYONE.split()))
    client = web_as(world.user("all", *EVERYONE.split()))
    lists = [
        call.split()[1]
        for call in ALLOWED
        if re.fullmatch(r"GET /(admin/(?!reports)(\w+/\w+/)?|api/v1/(?!policy|schema)[a-z-]+/)", call)
    ]

    def queries():
        world.request(world.simple_job())
        world.perform(world.approve(world.request(world.simple_job(retention_days=1)), days=1))
        with CaptureQueriesContext(connection) as captured:
            assert {(api if "/api/" in path else client).get(path).status_code for path in lists} == {200}
        return Counter(re.sub(r"\d+|'.*?'", "", query["sql"].partition(" WHERE")[0]) for query in captured)

    queries()
    assert queries() == queries()
