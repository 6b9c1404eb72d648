import json
import ssl
import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from governance.errors import Refusal
from governance.models import AuditEvent
from runs.delphix.client import executions
from runs.evidence.pack import pack_of
from runs.handover.data_factory import settings_of, with_canonical_names
from runs.lifecycle import run_requests
from runs.models import Handover, Job, Pipeline, Run, State
from runs.planning.preview import preview_rows
from runs.planning.preview_schema import PreviewSpec
from runs.workers import sweeper
from tests.support import delphix
from tests.support.delphix import PASSWORD, USER, masking, scripted_engine
from tests.support.places.buckets import Prefix
from tests.support.servers import wait_for
from tests.support.vault import vault  # noqa: F401
from tests.support.world import kept

SHOP = r"""
CREATE TABLE customer (id int PRIMARY KEY, email text UNIQUE, city text, note text, joined date, vip bool);
CREATE TABLE purchase (id int PRIMARY KEY, customer_id int REFERENCES customer, total numeric(8, 2));
CREATE TABLE size (name text NOT NULL, remark text);
CREATE VIEW vips AS SELECT id FROM customer WHERE vip;
INSERT INTO customer SELECT n, 'ida' || n || '@northmail.org', 'Town ' || n % 7,
    CASE WHEN n % 2 = 0 THEN E'a "quoted", back\\slashed\nnoté' END, date '2020-01-01' + n, n % 3 = 0
    FROM generate_series(1, 40) n;
INSERT INTO purchase SELECT n, n % 40 + 1, n * 1.5 FROM generate_series(1, 90) n;
INSERT INTO size VALUES ('small', NULL), ('', ''), (' \N ', 'x');
"""
SHOP_RULES = {
    "public.customer": kept("city", "note", "joined", "vip", id="key", email="email"),
    "public.purchase": kept("id", "total"),
    "public.size": kept("name", "remark"),
}
QUERY = (
    "SELECT TABLE_SCHEMA, TABLE_NAME FROM INFORMATION_SCHEMA.TABLES "
    "WHERE TABLE_TYPE = 'BASE TABLE' AND TABLE_SCHEMA = 'public';"
)
PEOPLE = "id,email,note\n" + "".join(f"{n},ida{n}@northmail.org,fine\n" for n in range(1, 21))
FILES = {"people.csv": PEOPLE, "sizes.csv": "size\nsmall\n"}
RULES = {"people.csv": kept("id", "note", email="email"), "sizes.csv": kept("size")}
SECRETS = {"VaultURLForUsername": "env:MASKGOV_SECRET_USER", "VaultURLForPassword": "env:MASKGOV_SECRET_PASSWORD"}


def tie(settings, server, secrets=SECRETS):
    settings.MASKGOV_TIES = [f"{secret}={server}" for secret in secrets.values()]


def files_in(folder):
    return {name: content for name, content in folder.contents().items() if content is not False}


@pytest.fixture
def share(world):
    folder = world.folder()
    (folder.path / "adf").mkdir()
    world.apply(connections=[{"name": "share", "role": "storage", "url": folder.url}])
    return folder


@pytest.fixture
def engine(share, settings, monkeypatch):
    monkeypatch.setenv("MASKGOV_SECRET_USER", USER)
    monkeypatch.setenv("MASKGOV_SECRET_PASSWORD", PASSWORD)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with scripted_engine(share.path / "adf") as scripted:
        scripted.jobs[7] = delphix.Job({"people.csv": masking("email")})
        scripted.settings = {
            "MaskingEngineIP": f"http://{scripted.server}",
            "Joblist": [7],
            "share": "share",
            "FileShareRootFolder": "adf",
            **SECRETS,
        }
        tie(settings, scripted.server)
        yield scripted


@pytest.fixture
def target(world):
    return world.folder()


@pytest.fixture
def job_with(world, engine, target):
    def make(files=FILES, rules=RULES, **more):
        return world.job(world.folder(files), target, rules, delphix=engine.settings | more)

    return make


@pytest.fixture
def failure(world, job_with, share, target):
    def of(**more):
        before, run = files_in(share), world.attempt(job_with(**more))
        assert run.state == State.FAILED
        assert (files_in(share), target.contents()) == (before, {})
        assert not any(secret in str(run.problems) for secret in (USER, PASSWORD, "northmail"))
        return "\n".join(run.problems)

    return of


def started(world, job):
    """In a thread of its own, as a worker runs it."""
    run = world.approve(world.request(job))
    (thread := threading.Thread(target=world.perform, args=[Run.objects.get(pk=run.pk)])).start()
    return run, thread


def retried(world, run):
    assert run.state == State.APPROVED, run.problems
    Run.objects.update(retry_at=None)
    return world.perform(run)


def test_the_templates_whole_way(world, share, postgres, vault, settings, tmp_path, web_as):  # noqa: F811
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "vault.pem", tmp_path / "vault.key")
    source, target, container = postgres.database(SHOP), postgres.target(), Prefix("az", settings)
    container.write("theirs.csv", b"a\n")
    share.write("adf/theirs.csv", "a\n")
    world.apply(connections=[{"name": "blobs", "role": "storage", "url": container.url}])
    secrets = {"VaultURLForUsername": vault.put("user", USER), "VaultURLForPassword": vault.put("password", PASSWORD)}
    with scripted_engine(share.path / "adf", tls) as engine:
        tie(settings, engine.server, secrets)
        engine.jobs = {
            7: delphix.Job({"public.customer.csv": lambda rows: masking("id", "email")(rows)[::-1]}, looks=3),
            8: delphix.Job({"public.purchase.csv": masking("customer_id")}),
        }
        parameters = {name: f"{url.removeprefix('keyvault:')}?api-version=7.0" for name, url in secrets.items()} | {
            "Joblist": '["7", "8"]',
            "MaskingEngineIP": engine.server,
            "QueryToFetchTables": QUERY,
            "TargetSchemaName": "masked",
            "FileSharerootFolder": "/adf/",
            "ContainerRootFolder": "staging",
        }
        job = world.job(
            source.seen_by("reader"), target, SHOP_RULES, delphix=parameters | {"share": "share", "container": "blobs"}
        )
        page = web_as("officer").get(f"/admin/runs/run/{(run := world.request(job)).pk}/").text
        with pytest.raises(Refusal, match="cannot preview"):
            preview_rows(actor=world.officer, spec=PreviewSpec(run=run.pk, table="public.size"))
        assert world.perform(world.approve(run)).state == State.SUCCEEDED, run.problems
    assert engine.calls.index("GET executions/1") > max(
        n for n, call in enumerate(engine.calls) if call == "POST executions"
    )
    joined = "SELECT p.id, total, city, note, joined, vip FROM {0}.purchase p JOIN {0}.customer c ON c.id = customer_id"
    for query in (f"{joined} ORDER BY 1", "SELECT * FROM {0}.size ORDER BY 1"):
        assert target.rows(query.format("masked")) == source.rows(query.format("public"))
    assert "northmail" not in target.dump()
    assert (list(files_in(share)), list(container.contents())) == (["adf/theirs.csv"], ["theirs.csv"])
    pack = pack_of(run)
    assert [check["name"] for check in pack["checks"] if check["passed"]] == [
        *["The engine's jobs", "Rows from the engine", "Kept columns", "Masking by the engine", "Leak scan"],
        *["Row counts", "Keys and constraints", "Clean-up"],
    ]
    assert "deleted: 8." in pack["checks"][-1]["detail"]
    assert ({column["technique"] for column in pack["columns"]}, pack["key_id"]) == ({"keep", "delphix"}, None)
    for text in (page, json.dumps(pack)):
        assert "Unmasked extracts rest on the share for a while" in text
        assert "The Delphix engine must change these values" in text
        assert PASSWORD not in text
    assert run.key.fingerprint not in page


def test_the_query_is_asked_again_at_the_run(world, engine, postgres, target, share):
    source = postgres.database(SHOP)
    job = world.job(source, target, SHOP_RULES, delphix=engine.settings | {"QueryToFetchTables": QUERY})
    run = world.approve(world.request(job))
    source.run("CREATE TABLE late (id int)")
    assert "table public.late is new" in world.perform(run).problems[0]
    assert (engine.executions, files_in(share)) == ([], {})
    with_views = {"QueryToFetchTables": QUERY.replace("TABLE_TYPE = 'BASE TABLE' AND", "")}
    assert "returns public.vips" in world.refused(world.change(job, delphix=job.delphix | with_views))


@pytest.mark.parametrize("ending", ["FAILED", "CANCELLED", "NON-CONFORMANT", "WARNING"])
def test_anything_but_success_fails_and_cancels_the_other_jobs(engine, failure, ending):
    engine.jobs[7].ending, engine.jobs[8] = ending, delphix.Job({}, looks=None)
    assert f"Job 7 ended as {ending}" in failure(Joblist="7, 8")
    assert engine.statuses == [(7, ending), (8, "CANCELLED")]


def test_a_job_that_takes_too_long_is_cancelled(engine, failure):
    engine.jobs[7].looks = None
    assert "had not finished" in failure(timeout_minutes=0.005)
    assert engine.statuses == [(7, "CANCELLED")]


def test_a_job_that_the_engine_lacks_cancels_those_that_started(engine, failure):
    assert "refused the start of job 9 (404)" in failure(Joblist=[7, 9])
    assert engine.statuses == [(7, "CANCELLED")]


def test_cancelling_the_run_cancels_the_executions(world, engine, job_with, share):
    engine.jobs[7].looks = None
    run, worker = started(world, job_with())
    wait_for(lambda: engine.executions)
    assert "northmail" in share.read("adf/Source/people.csv").decode()
    run_requests.cancel_run(actor=world.engineer, run=run, comment="Wrong day.")
    worker.join()
    assert (Run.objects.get().state, engine.statuses, files_in(share)) == (State.CANCELLED, [(7, "CANCELLED")], {})


def test_an_execution_that_will_not_stop_keeps_the_folder_until_it_has(world, engine, job_with, share):
    engine.jobs[7].looks, engine.obeys_cancel = None, False
    job = job_with(timeout_minutes=0.001, answer_seconds=0.5)
    assert "has not ended" in world.attempt(job).checks[-1]["detail"]
    assert files_in(share) == {}
    assert "is using" in world.attempt(job).retries[0]["problems"][0]
    share.write("adf/Target/people.csv", "Written late.")
    engine.obeys_cancel = True
    Handover.objects.update(tried_at=None)
    sweeper.sweep()
    assert (engine.statuses, files_in(share)) == ([(7, "CANCELLED")], {})


def test_expiring_tokens_and_passing_faults_start_nothing_twice(world, engine, job_with, target):
    engine.calls_a_token, engine.jobs[7].looks = 1, 2
    engine.faults = {"GET executions/1": [503, "lose the call"]}
    world.succeed(job_with())
    assert engine.statuses == [(7, "SUCCEEDED")]
    assert engine.calls.count("POST login") > 3
    assert (len(target.rows("people.csv")), target.rows("sizes.csv")) == (20, [{"size": "small"}])


def test_a_start_whose_answer_is_lost_is_found_again(world, engine, job_with):
    engine.executions = [{"executionId": n, "jobId": 7, "status": "FAILED"} for n in (1, 2)]
    engine.faults = {"POST executions": ["lose the answer"]}
    assert "job 7 as execution 3" in world.succeed(job_with()).checks[0]["detail"]
    assert engine.calls.count("POST executions") == 1


@pytest.mark.parametrize("fault", ["lose the call", 502])
def test_a_start_that_stays_in_doubt_is_not_repeated(engine, failure, fault):
    engine.faults = {"POST executions": [fault]}
    assert "never started twice" in failure(answer_seconds=0.5)
    assert engine.calls.count("POST executions") == 1


@pytest.mark.parametrize(
    "faults", [{"GET executions/1": [503]}, {"POST executions": ["lose the answer"], "GET executions": [None, 503]}]
)
def test_a_retried_run_goes_on_with_its_executions(world, engine, job_with, share, monkeypatch, faults):
    monkeypatch.setattr(executions, "_LONGEST_OUTAGE", 0)
    engine.faults = faults
    assert retried(world, world.attempt(job_with())).state == State.SUCCEEDED
    assert (engine.calls.count("POST executions"), files_in(share)) == (1, {})


def test_a_job_that_someone_else_is_running_is_left_alone(world, engine, job_with):
    engine.executions = [{"executionId": 1, "jobId": 7, "status": "RUNNING"}]
    run = world.attempt(job_with())
    engine.executions[0]["status"] = "SUCCEEDED"
    assert retried(world, run).state == State.SUCCEEDED
    assert "is running on the engine already" in run.retries[0]["problems"][0]


def test_a_stale_file_in_target_neither_counts_nor_goes(engine, failure, share):
    share.write("adf/Target/people.csv", PEOPLE.replace("northmail.org", "example.com"))
    engine.jobs[7].files = {}
    assert "No job of the engine wrote people.csv, so email would be copied unmasked" in failure()


def test_another_file_in_source_is_not_overwritten(engine, failure, share):
    share.write("adf/Source/people.csv", "theirs\n")
    assert "already has people.csv" in failure()
    assert not engine.executions


def _changing(column, value):
    return lambda rows: [row | {column: value(row)} for row in masking("email")(rows)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[::-1], "email: all 20 values came back unchanged"),
        (lambda rows: [row | {"email": row["email"].upper()} for row in rows], "all 20 values came back unchanged"),
        (lambda rows: masking("email")(rows[1:]) + rows[:1], "email: 1 of 20 values came back unchanged"),
        (lambda rows: masking("email")(rows[1:]), "20 rows were extracted, but the engine's file holds 19"),
        (masking("email", "note"), "note is ruled keep, but the engine changed it"),
        (
            _changing("email", lambda row: f"Was ida{row['id']}@northmail.org"),
            "holds e-mail addresses that the plan masks",
        ),
        (_changing("ida1@northmail.org", lambda row: "more"), "people.csv"),
    ],
)
def test_output_that_is_not_as_planned_is_refused(engine, failure, change, cause):
    engine.jobs[7].files["people.csv"] = change
    assert cause in failure()


def test_the_leak_scan_reads_the_kept_columns(failure):
    assert "people.csv.note holds e-mail" in failure(files=FILES | {"people.csv": PEOPLE + "21,,ida3@northmail.org\n"})


def test_the_leak_scan_knows_the_values_of_an_emptied_table(world, engine, target):
    guests = "email\n" + "".join(f"tom.reed{n}@southmail.org\n" for n in range(9))
    source = world.folder(FILES | {"guests.csv": guests})
    people = RULES["people.csv"] | {"note": {"technique": "keep", "reason": "It is always one word."}}
    job = world.job(source, target, RULES | {"people.csv": people, "guests.csv": "empty"}, delphix=engine.settings)
    world.discover(job.source)
    source.write("sizes.csv", "size\nask tom.reed3@southmail.org\n")
    said = str(world.attempt(job).problems)
    assert "sizes.csv.size holds e-mail" in said
    assert "that the plan masks in guests.csv.email" in said


def test_nullify_and_redact_are_checked_as_far_as_they_can_be(world, engine, failure, job_with, target):
    rules = RULES | {"people.csv": {"id": "keep", "email": "nullify", "note": "redact"}}
    said = failure(rules=rules)
    assert "email is ruled nullify, but the engine left 20" in said
    assert "note: all 20 values came back unchanged" in said
    engine.jobs[7].files["people.csv"] = lambda rows: [r | {"email": ""} for r in masking("note")(rows[:1]) + rows[1:]]
    world.succeed(job_with(rules=rules))
    assert target.read("people.csv").endswith(b"\n20,,fine\n")


def test_without_extracting_the_files_in_source_are_the_source_and_stay(world, engine, share, postgres, job_with):
    assert "the files in" in world.refused(job_with(ExtractData="False"))
    share.write("adf/Source/dbo.people.csv", PEOPLE + '21,a@northmail.org,"a \\"b\\""\n')
    engine.jobs[7].files = {"dbo.people.csv": masking("email")}
    before, target, container = files_in(share), postgres.target(), world.folder()
    world.apply(connections=[{"name": "blobs", "role": "storage", "url": container.url}])
    more = {"ExtractData": False, "QueryToFetchTables": QUERY, "TargetSchemaName": "masked", "container": "blobs"}
    source = f"{share.url}/adf/Source?escape=backslash"
    world.mask(source, target, {"dbo.people.csv": RULES["people.csv"]}, delphix=engine.settings | more)
    assert target.value("SELECT max(note) FILTER (WHERE id = '21') FROM masked.people") == 'a "b"'
    assert (files_in(share), container.contents()) == (before, {})
    assert "overlaps a source" in world.refused(job_with())


def test_originals_may_not_rest_in_a_target(world, engine, share):
    assert "whose readers must not" in world.refusal(world.folder(FILES), share, RULES, delphix=engine.settings)


def test_the_secrets_go_only_to_a_host_that_they_are_tied_to(world, engine, job_with, settings, api_as, web_as):
    job = job_with()
    run, address = world.approve(world.request(job)), f"/api/v1/jobs/{job}/tie/"
    settings.MASKGOV_TIES = []
    assert "is not tied" in world.perform(run).problems[0]
    assert f"={engine.server} to MASKGOV_TIES" in world.refused(job)
    assert not engine.calls
    assert "would send these secrets" in web_as("officer").get(f"/admin/runs/job/{job.pk}/change/").text
    seen = api_as("officer").get(address).json()
    assert api_as("officer").post(address, seen | {"server": "127.0.0.1:1"}, "application/json").status_code == 409
    assert api_as("officer").post(address, seen, "application/json").status_code == 200
    world.succeed(job)


@pytest.mark.parametrize(
    ("status", "cause"), [(307, "never followed"), (401, "refused the log-in"), (200, "did not answer the log-in as")]
)
def test_a_failed_log_in_extracts_nothing(engine, failure, status, cause):
    engine.faults = {"POST login": [status]}
    assert cause in failure()
    assert (engine.calls, Handover.objects.get().extracts) == (["POST login"], {})


def test_https_is_the_default(engine, failure):
    assert "does not speak HTTPS" in failure(MaskingEngineIP=engine.server)


def test_values_may_be_parameters_and_are_in_the_digest(world, engine, job_with, web_as):
    job = job_with(Joblist="$jobs", share="$share", ExtractData="$extract")
    given = {"jobs": [7], "share": "share", "extract": True}
    run = world.succeed(job, parameters=given)
    assert run.plan.content.delphix.settings.Joblist == (7,)
    assert "Joblist: it must be the numbers" in world.refused(job, parameters=given | {"jobs": "seven"})
    assert 'name="value-jobs"' in web_as("engineer").get(f"/admin/runs/job/{job.pk}/request/").text
    plain = world.change(job, delphix=engine.settings, load="replace")
    other = world.request(plain).plan_id
    assert world.request(world.change(plain, delphix=engine.settings | {"Joblist": [8]})).plan_id != other


def test_it_is_one_of_a_pipelines_jobs(world, job_with, share, target):
    world.apply(pipelines=[{"name": "both", "jobs": [job_with().name, world.simple_job().name]}])
    assert world.finish(world.approve(world.request(Pipeline.objects.get()))).state == State.SUCCEEDED
    assert (files_in(share), len(target.rows("people.csv"))) == ({}, 20)


def test_the_form_takes_the_templates_parameters_as_exported(world, engine, web_as):
    job = world.simple_job()
    exported = json.dumps(
        {name.lower(): {"type": "string", "defaultValue": value} for name, value in engine.settings.items()}
    )
    ends = {"source_name": job.source.name, "target_name": job.target.name, "ruleset": job.ruleset_id}
    form = {"name": job.name, "key": "default", "load": "create", "delphix": exported, **ends}
    assert web_as("engineer").post(f"/admin/runs/job/{job.pk}/change/", form).status_code == 302
    assert Job.objects.get().delphix == engine.settings


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"Joblist": "[]"}, "numbers of the engine's jobs"),
        ({"Joblists": 7}, "Joblists is unknown"),
        ({"share": None}, "share is required"),
        ({"ContainerRootFolder": "staging"}, "container is required"),
        ({"FileShareRootFolder": "../up"}, "inside its connection"),
        ({"MaskingEngineIP": "user@127.0.0.1"}, "must be a host"),
        ({"VaultURLForPassword": "hunter2"}, "A reference must look like"),
    ],
)
def test_a_wrong_setting_is_named(more, cause):
    with pytest.raises(Refusal, match=cause) as refused:
        settings_of(
            with_canonical_names({"MaskingEngineIP": "127.0.0.1", "Joblist": 7, "share": "a", **SECRETS} | more)
        )
    assert "hunter2" not in str(refused.value)


def test_maskgov_drives_another_maskgov(world, install, postgres, settings, monkeypatch, target):
    site = install().add_users("engineer", "officer").start()
    (extracts := site.files / "Source").mkdir()
    (extracts / "public.people.csv").write_text("id,email\n1,a@example.com\n")
    ends = [f"{(site.files / name).as_uri()}?escape=backslash" for name in ("Source", "Target")]
    first = site.request("all", *ends, {"public.people.csv": kept("id", email="email")}, load="replace")
    until = (timezone.now() + timedelta(days=1)).isoformat()
    site.call("officer", "POST", f"runs/{first['id']}/approve/", {"plan_digest": first["plan_digest"], "until": until})
    site.ended(first)
    (extracts / "public.people.csv").unlink()

    monkeypatch.setenv("MASKGOV_SECRET_USER", "engineer")
    monkeypatch.setenv("MASKGOV_SECRET_PASSWORD", site.tokens["engineer"])
    settings.MASKGOV_FILE_ROOTS = [world.files, site.files]
    tie(settings, f"127.0.0.1:{site.port}")
    world.apply(connections=[{"name": "share", "role": "storage", "url": site.files.as_uri()}])
    source = postgres.database(
        "CREATE TABLE people AS SELECT n AS id, 'ida' || n || '@northmail.org' AS email FROM generate_series(1, 50) n"
    )
    driven = {"MaskingEngineIP": site.url, "Joblist": [1], "share": "share", "QueryToFetchTables": QUERY, **SECRETS}
    world.mask(source, target, {"public.people": kept("id", email="email")}, delphix=driven)
    assert len({row["email"] for row in target.rows("public.people.csv") if "northmail" not in row["email"]}) == 50
    assert not list(site.files.rglob("*.csv"))


def test_the_sweeper_clears_up_after_a_killed_worker(world, engine, job_with, share, monkeypatch):
    """The worker's thread ends without a last word, as a killed process does."""
    engine.jobs[7].looks, engine.jobs[8] = None, delphix.Job({"sizes.csv": list})
    with monkeypatch.context() as dying:
        dying.setattr("runs.workers.worker.clear_up", lambda run: None)
        dying.setattr("runs.workers.worker.conclude", lambda *args, **kwargs: None)
        run = world.attempt(job_with(Joblist=[7, 8], timeout_minutes=0.001))
    assert (run.state, len(files_in(share))) == (State.RUNNING, 3)
    Run.objects.update(heartbeat_at=timezone.now() - timedelta(minutes=5))
    sweeper.sweep()
    assert (Run.objects.get().state, files_in(share)) == (State.FAILED, {})
    assert engine.statuses == [(7, "CANCELLED"), (8, "SUCCEEDED")]
    assert AuditEvent.objects.filter(action="run.cleared_up").count() == 1
