import importlib
import json

import pytest
from django.apps import apps
from django.db import transaction

from connections.services import check_connection
from governance.errors import Refusal
from governance.models import AuditEvent
from governance.secrets import references
from governance.secrets.ties import Tie
from governance.secrets.vault import VaultSecret
from rules.keys import services
from rules.keys.backups import back_up_keys, restore_keys
from rules.models import MaskingKey
from runs.models import State, Webhook
from runs.notifications.webhooks import post
from tests.support.receivers import ENDLESS, OWN_WORDS
from tests.support.servers import PASSWORD
from tests.support.vault import CLIENT_SECRET, TOKEN
from tests.support.vault import vault as vault

ONE, TWO, PASSPHRASE = "1f" * 32, "2e" * 32, "a long enough passphrase"


def save(world, url="postgresql://u@127.0.0.1:1/d", name="db", actor=None, **more):
    world.apply(actor, connections=[{"name": name, "role": "source", "url": url, **more}])
    return world.connection(name)


def approve(client, name="db"):
    path = f"/api/v1/connections/{name}/tie/"
    return client.post(path, client.get(path).json(), content_type="application/json")


def said_by_test(world, connection):
    try:
        return check_connection(actor=world.engineer, connection=connection)
    except Refusal as refusal:
        return str(refusal)


def test_every_spelling_of_a_reference_is_read(vault):
    reference = vault.put("pw", "old")
    (first,) = vault.secrets["pw"]
    vault.put("pw", "new")
    for ending, value in {"": "new", "/?api-version=7.0": "new", f"/{first}?api-version=2016-10-01": "old"}.items():
        assert references.fetch(reference.replace("/pw", "/PW") + ending) == value


@pytest.mark.parametrize(
    "ending", ["", "/keys/pw", "/secrets/", "/secrets/../keys", "/secrets/pw?x=1", "@127.0.0.2/secrets/a"]
)
def test_a_malformed_reference_is_refused(world, vault, ending):
    with pytest.raises(Refusal, match="must look like keyvault:"):
        save(world, password=f"keyvault:{vault.url}{ending}")


def test_only_listed_vaults_are_asked(world, vault, settings):
    reference = vault.put("pw", "x")
    with pytest.raises(Refusal, match="Write keyvault: before it"):
        save(world, password=reference.removeprefix("keyvault:"))
    settings.MASKGOV_VAULTS = []
    for use in (lambda: save(world, password=reference), lambda: references.fetch(reference)):
        with pytest.raises(Refusal, match="MASKGOV_VAULTS"):
            use()
    assert vault.reads == []


@pytest.mark.parametrize(
    ("trouble", "cause", "is_transient"),
    [
        (401, "refused maskgov's log-in", False),
        (403, "Key Vault Secrets User", False),
        (404, "has no secret pw", False),
        (429, "busy", True),
        (503, "out of order", True),
        ("down", "could not be reached", True),
        ("down later", "The vault 127.0.0.1.* could not be reached", True),
        ("log-in down", "log-in service .* could not be reached", True),
        ("wrong client", "refused maskgov's log-in", False),
        ("no client", "AZURE_CLIENT_SECRET", False),
        ("untrusted", "certificate", False),
    ],
)
def test_a_vaults_trouble_is_named(vault, monkeypatch, trouble, cause, is_transient):
    reference = vault.put("pw", "x")
    {
        "down": vault.close,
        "down later": lambda: (references.fetch(reference), vault.close()),
        "log-in down": lambda: monkeypatch.setenv("AZURE_AUTHORITY_HOST", "https://127.0.0.1:1"),
        "wrong client": lambda: monkeypatch.setenv("AZURE_CLIENT_SECRET", "wrong"),
        "no client": lambda: monkeypatch.delenv("AZURE_CLIENT_SECRET"),
        "untrusted": lambda: monkeypatch.delenv("REQUESTS_CA_BUNDLE"),
    }.get(trouble, lambda: setattr(vault, "status", trouble))()
    with pytest.raises(Refusal, match=cause) as refused:
        references.fetch(reference)
    assert refused.value.is_transient == is_transient
    assert "own words" not in str(refused.value)


@pytest.mark.parametrize(
    ("part", "trouble", "cause", "is_transient"),
    [
        ("trouble", "hang", "did not answer within 1 s", True),
        ("trouble", "drip", "did not answer within 1 s", True),
        ("trouble", "hang up", "The vault .* could not be reached", True),
        ("trouble", "cut off", "The vault .* could not be reached", True),
        ("trouble", 502, "out of order", True),
        ("trouble", 302, "does not answer as a Key Vault does", False),
        ("trouble", b"<p>A proxy's page</p>", "does not answer as a Key Vault does", False),
        ("trouble", b"{}", "does not answer as a Key Vault does", False),
        ("trouble", b"[]", "does not answer as a Key Vault does", False),
        ("log_in_trouble", "hang", "did not answer within 1 s", True),
        ("log_in_trouble", "hang up", "log-in service .* could not be reached", True),
        ("log_in_trouble", 429, "log-in service .* busy", True),
        ("log_in_trouble", 503, "log-in service .* out of order", True),
    ],
)
def test_a_broken_answer_is_named_and_leaves_no_trace(vault, settings, caplog, part, trouble, cause, is_transient):
    reference = vault.put("pw", "x")
    setattr(vault, part, trouble)
    if trouble in ENDLESS:
        settings.MASKGOV_ANSWER_SECONDS = 1
    with pytest.raises(Refusal, match=cause) as refused:
        references.fetch(reference)
    assert refused.value.is_transient == is_transient
    assert not [words for words in (OWN_WORDS, CLIENT_SECRET, TOKEN) if words in f"{refused.value}{caplog.text}"]

    setattr(vault, part, None)
    settings.MASKGOV_ANSWER_SECONDS = 15
    assert references.fetch(reference) == "x"


@pytest.mark.parametrize(("name", "value"), [("AZURE_TENANT_ID", "a b"), ("AZURE_CLIENT_CERTIFICATE_PATH", "gone.pem")])
def test_a_mistake_in_the_log_in_is_named(vault, monkeypatch, name, value):
    if "CERTIFICATE" in name:
        monkeypatch.delenv("AZURE_CLIENT_SECRET")
    monkeypatch.setenv(name, value)
    with pytest.raises(Refusal, match=name):
        references.fetch(vault.put("pw", "x"))


def test_a_managed_identity_logs_in(vault, settings, monkeypatch):
    """These two variables, which App Service sets, keep the SDK from looking anywhere else."""
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"{vault.url}/identity")
    monkeypatch.setenv("IDENTITY_HEADER", CLIENT_SECRET)
    monkeypatch.delenv("AZURE_CLIENT_SECRET")
    settings.MASKGOV_VAULT_LOGIN = "managed_identity"
    assert references.fetch(vault.put("pw", "x")) == "x"


def test_a_user_from_the_vault_is_hidden_in_what_a_run_or_a_plan_refuses(world, vault, postgres, api_as):
    source = postgres.database("CREATE TABLE t (id int)")
    source.run("CREATE ROLE shy_egret LOGIN PASSWORD 'Plover'; GRANT SELECT ON t TO shy_egret")
    job = world.job(source, postgres.database(), {"public.t": {"id": "key"}})
    log_in = {"user": vault.put("user", "shy_egret"), "password": vault.put("pw", "Plover")}
    connection = save(world, f"postgresql://127.0.0.1:{source.port}/{source.name}", job.source.name, **log_in)
    approve(api_as("officer"), connection.name)
    run = world.approve(world.request(job))
    source.run("REVOKE SELECT ON t FROM shy_egret")

    for said in (" ".join(world.perform(run).problems), world.refused(job)):
        assert "[hidden user]" in said
        assert "egret" not in said


def test_a_log_in_from_the_vault_is_neither_stored_nor_echoed_and_may_rotate(world, vault, postgres, api_as):
    source = postgres.database("CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
    source.run("CREATE ROLE quiet_heron LOGIN PASSWORD 'first-Plover' IN ROLE pg_read_all_data")
    job = world.job(source, postgres.database(), {"public.t": {"id": "key"}}, load="replace")
    log_in = {"user": vault.put("user", "quiet_heron"), "password": vault.put("pw", "wrong")}
    connection = save(world, f"postgresql://127.0.0.1:{source.port}/{source.name}", job.source.name, **log_in)
    assert "is not tied to 127.0.0.1" in world.refused(job)
    assert vault.reads == []
    assert approve(api_as("officer"), connection.name).status_code == 200
    assert "refused the log-in of [hidden user]" in said_by_test(world, connection)
    vault.put("pw", "first-Plover")
    assert "as [hidden user]" in said_by_test(world, connection)
    assert world.perform(world.approve(world.request(job), days=1)).state == State.SUCCEEDED

    source.run("ALTER ROLE quiet_heron PASSWORD 'second-Plover'")
    vault.put("pw", "second-Plover")
    run, vault.status = world.request(job), 429
    assert world.perform(run).state == State.APPROVED
    assert "busy" in str(run.retries)
    vault.status = None
    type(run).objects.update(retry_at=None)
    assert world.perform(run).state == State.SUCCEEDED
    stored = str([list(model.objects.values()) for model in apps.get_models()])
    assert "heron" not in stored
    assert "Plover" not in stored
    assert log_in.items() <= connection.as_policy().items()
    assert world.apply(connections=[connection.as_policy()])["changed"] == []


def test_a_tie_holds_for_one_host_until_it_is_revoked(world, vault, api_as, postgres):
    officer, reference, url = (
        api_as("officer"),
        vault.put("pw", PASSWORD),
        postgres.main.url.replace(f":{PASSWORD}", ""),
    )
    connection = save(world, url, password=reference)
    approve(officer)
    assert AuditEvent.objects.get(action="tie.approved").details["server"] == f"127.0.0.1:{postgres.main.port}"
    elsewhere = save(world, name="other", password=reference)
    assert f"add {reference}=127.0.0.1:1 to MASKGOV_TIES" in said_by_test(world, elsewhere)
    assert vault.reads == []
    assert "Logged in" in said_by_test(world, connection)
    (tie,) = officer.get("/api/v1/ties/").json()["results"]
    assert tie["approved_by"] == "officer"
    officer.delete(f"/api/v1/ties/{tie['id']}/")
    assert "is not tied" in said_by_test(world, connection)


def test_an_officer_approves_only_what_they_saw_and_did_not_edit(world, api_as):
    both = world.user("both", "engineer", "officer")
    save(world, actor=both, password="env:MASKGOV_SECRET_DB")
    assert approve(api_as(both)).status_code == 403
    seen = api_as("officer").get("/api/v1/connections/db/tie/").json()
    save(world, "postgresql://u@127.0.0.1:2/d", password="env:MASKGOV_SECRET_DB")
    assert api_as("officer").post("/api/v1/connections/db/tie/", seen, "application/json").status_code == 409
    assert not Tie.objects.exists()


def test_no_connection_gets_a_keys_secret(world, vault, settings, api_as):
    admin, key, master = world.user("admin"), vault.put("key", ONE), vault.put("master", TWO)
    early = save(world, password=f"{key}/{next(iter(vault.secrets['key']))}")
    services.create_key(actor=admin, spec=services.KeySpec(name="vaulted", reference=key))
    assert "own keys" in approve(api_as("officer")).json()["detail"]
    settings.MASKGOV_MASTER_KEY, settings.MASKGOV_TIES = master, [f"{key}=127.0.0.1:1"]
    assert "own keys" in said_by_test(world, early)
    for field in ("password", "user"):
        with pytest.raises(Refusal, match="own keys"):
            save(world, "postgresql://127.0.0.1:1/d", **{"user": "u", field: master.replace("master", "MASTER/1")})
    settings.MASKGOV_TIES = [f"{vault.put('sent', '3d' * 32)}=127.0.0.1:1"]
    for reference in (master, settings.MASKGOV_TIES[0].rpartition("=")[0]):
        with pytest.raises(Refusal, match="secret of its own"):
            services.create_key(actor=admin, spec=services.KeySpec(name="second", reference=reference))


def test_a_webhook_is_no_way_round(world, receiver, settings, monkeypatch):
    monkeypatch.setenv("MASKGOV_SECRET_DB", "x")
    settings.MASKGOV_TIES = ["env:MASKGOV_SECRET_DB=127.0.0.1:1"]
    world.apply(webhooks=[{"name": "chat", "url": receiver.url, "secret": "env:MASKGOV_SECRET_DB"}])
    message = {"title": "Test", "lines": [], "url": ""}
    with pytest.raises(Refusal, match="env:MASKGOV_SECRET_DB=@webhook"):
        post(Webhook.objects.get(), message, "1")
    settings.MASKGOV_TIES = ["env:MASKGOV_SECRET_DB=@webhook"]
    post(Webhook.objects.get(), message, "2")
    assert len(receiver.received) == 1


def test_references_from_before_ties_keep_their_hosts(world, receiver):
    save(world, "postgresql://u@LOCALHOST/d", password="env:MASKGOV_SECRET_DB")
    world.apply(webhooks=[{"name": "chat", "url": receiver.url, "secret": "env:MASKGOV_SECRET_HOOK"}])
    importlib.import_module("connections.migrations.0002_references").tie_references_in_use(apps, None)
    assert [*map(str, Tie.objects.all())] == [
        "env:MASKGOV_SECRET_DB to localhost:5432",
        "env:MASKGOV_SECRET_HOOK to @webhook",
    ]


def test_a_masking_key_that_changes_in_the_vault_needs_a_new_approval(world, vault, api_as):
    body = {"name": "vaulted", "reference": vault.put("key", "too short")}
    assert "64 hexadecimal" in api_as("admin").post("/api/v1/keys/", body, "application/json").json()["detail"]
    vault.put("key", ONE)
    assert api_as("admin").post("/api/v1/keys/", body, "application/json").status_code == 201
    job = world.simple_job(key="vaulted", load="replace")
    first = world.approve(world.request(job), days=1)
    vault.put("key", TWO)
    assert "has changed at keyvault:" in world.perform(first).problems[0]
    second = world.request(job)
    assert second.state == State.PENDING_APPROVAL
    assert second.plan.content.key_id != first.plan.content.key_id
    vault.put("key", ONE)
    assert world.perform(world.request(job)).state == State.SUCCEEDED
    assert (
        "Change it there"
        in api_as("admin").post("/api/v1/keys/vaulted/rotate/", {}, "application/json").json()["detail"]
    )
    assert {key.sealed_secret for key in MaskingKey.objects.filter(name="vaulted")} == {body["reference"]}


def test_a_key_can_move_to_the_vault_and_a_backup_then_holds_only_its_reference(world, vault):
    admin, stored = world.user("admin"), services.key_in_use("default")
    original = stored.open()
    assert services.rotate_key(actor=admin, key=stored, reference=vault.put("key", original.secret.hex())) == stored
    vault.reads.clear()
    backup = back_up_keys(actor=admin, passphrase=PASSPHRASE)
    MaskingKey.objects.all().delete()
    Tie.objects.all().delete()
    restore_keys(actor=admin, content=backup, passphrase=PASSPHRASE)
    assert vault.reads == []
    assert services.key_in_use("default").open() == original


def test_a_server_runs_with_its_master_key_in_the_vault(vault, install, postgres):
    master, password = vault.put("master", "m4ster-" * 8), vault.put("pw", PASSWORD)
    source = postgres.database("CREATE TABLE t (id int); INSERT INTO t VALUES (1)")
    site = install(**vault.environment, MASKGOV_MASTER_KEY=master, MASKGOV_TIES=f"{password}=127.0.0.1:{source.port}")
    site.add_users("engineer", "officer").start()
    url = source.url.replace(PASSWORD, password.replace("/", "%2F"))
    run = site.request("copy", url, postgres.database().url, {"public.t": {"id": "key"}})
    site.approve(run)
    assert site.ended(run)["state"] == "succeeded"
    assert password in json.dumps(site.call("engineer", "GET", "policy/"))
    assert not (site.home / "keys/master.key").exists()
    assert b"m4ster" not in site.everything_stored()


def test_a_webhooks_address_is_fetched_before_the_audit_lock(
    world, vault, receiver, settings, monkeypatch, api_as, web_as
):
    address = vault.put("hook", receiver.url)
    entry = {"name": "policy", "url": address, "secret": "s3"}
    with pytest.raises(Refusal, match="is not tied to @webhook"):
        world.apply(webhooks=[entry])
    assert vault.reads == []
    settings.MASKGOV_TIES = [f"{address}=@webhook"]
    fetch = VaultSecret.fetch
    in_transaction = []

    def watched_fetch(secret):
        in_transaction.append(transaction.get_connection().in_atomic_block)
        return fetch(secret)

    monkeypatch.setattr(VaultSecret, "fetch", watched_fetch)
    api = api_as("engineer")
    web = web_as("engineer")

    world.apply(webhooks=[entry])
    world.apply(webhooks=[{"name": "policy", "events": ["failed"]}])
    api.post("/api/v1/webhooks/", entry | {"name": "api"}, "application/json")
    api.put("/api/v1/webhooks/api/", {"name": "api", "events": ["failed"]}, "application/json")
    web.post("/admin/runs/webhook/add/", entry | {"name": "web"})
    web.post(f"/admin/runs/webhook/{Webhook.objects.get(name='web').pk}/change/", {"events": ["failed"]})
    assert [hook.events for hook in Webhook.objects.all()] == [["failed"]] * 3
    vault.status = 503
    with pytest.raises(Refusal, match=r"webhook policy: .* is busy or out of order"):
        world.apply(webhooks=[entry])

    assert in_transaction == [False] * 7
