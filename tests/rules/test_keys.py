import stat

import pytest
from allauth.mfa.totp.internal.auth import TOTP
from allauth.mfa.utils import decrypt
from django.core.management import CommandError, call_command

from connections.models import Connection
from connections.opening import open_store
from connections.stores.base import Store
from governance.errors import Refusal
from maskgov.master_key import reseal_secrets
from rules.keys.services import key_in_use
from rules.models import MaskingKey

PASSPHRASE = "a long enough passphrase"


def masked_id(world, **options):
    source, target = world.folder({"p.csv": "id\n48213377\n"}), world.folder()
    world.mask(source, target, {"p.csv": {"id": "key"}}, **options)
    return target.rows("p.csv")[0]["id"]


def test_a_job_names_its_key(world, api_as):
    with pytest.raises(Refusal, match="no masking key supplier"):
        masked_id(world, key="supplier")
    assert api_as("admin").post("/api/v1/keys/", {"name": "supplier"}, "application/json").status_code == 201
    assert masked_id(world, key="supplier") == masked_id(world, key="supplier") != masked_id(world)


def test_rotation_lists_old_copies_and_ends_approvals(world, api_as):
    job = world.simple_job(load="replace")
    done = world.perform(world.approve(world.request(job), days=7))
    waiting = world.approve(world.request(world.simple_job()))
    old = api_as("admin").post("/api/v1/keys/default/rotate/", {}, "application/json").json()
    assert [copy["run"] for copy in old["copies"]] == [done.pk]
    assert (world.perform(waiting).state, "was rotated" in waiting.cancellation_comment) == ("cancelled", True)
    run = world.request(job)
    assert run.state == "pending_approval"
    assert run.plan.content.key_id != old["fingerprint"]
    world.perform(world.approve(run))
    assert api_as("admin").get(f"/api/v1/keys/?fingerprint={old['fingerprint']}").json()["results"][0]["copies"] == []


def test_a_backup_needs_only_its_passphrase(world, settings, tmp_path, monkeypatch):
    before, file = masked_id(world), tmp_path / "keys.json"
    world.user("admin")
    monkeypatch.setenv("MASKGOV_BACKUP_PASSPHRASE", PASSPHRASE)
    call_command("backup_keys", file, username="admin")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with pytest.raises(CommandError, match="new file"):
        call_command("backup_keys", file, username="admin")
    settings.MASKGOV_MASTER_KEY = "the old one was lost"
    monkeypatch.setenv("MASKGOV_BACKUP_PASSPHRASE", "another")
    with pytest.raises(CommandError, match="passphrase is wrong"):
        call_command("restore_keys", file, username="admin")
    monkeypatch.setenv("MASKGOV_BACKUP_PASSPHRASE", PASSPHRASE)
    call_command("restore_keys", file, username="admin")
    assert masked_id(world) == before


def test_a_backup_moves_keys_to_another_installation(world, tmp_path, monkeypatch):
    original, file = key_in_use("default").open(), tmp_path / "keys.json"
    world.user("admin")
    monkeypatch.setenv("MASKGOV_BACKUP_PASSPHRASE", PASSPHRASE)
    call_command("backup_keys", file, username="admin")
    MaskingKey.objects.all().delete()
    key_in_use("default")
    call_command("restore_keys", file, username="admin")
    assert key_in_use("default").open() == original
    assert MaskingKey.objects.count() == 2


def test_every_secret_opens_under_a_new_master_key(world, settings, tmp_path, monkeypatch):
    before, admin = masked_id(world), world.user("admin")
    world.apply(connections=[{"name": "db", "role": "source", "url": "postgresql://u:secret@127.0.0.1/d"}])
    authenticator = TOTP.activate(admin, "ABCDEFGH").instance
    settings.MASKGOV_HOME = tmp_path / "home"
    monkeypatch.delenv("MASKGOV_MASTER_KEY", raising=False)
    (folder := tmp_path / "home/keys").mkdir(parents=True)
    (folder / "new_master.key").write_text(new_key := "n" * 40)
    reseal_secrets(actor=admin, new_key=new_key)  # as if a first attempt had ended before it moved the file
    call_command("rotate_master_key", username="admin")
    with pytest.raises(Refusal, match="does not open"):
        key_in_use("default").open()
    settings.MASKGOV_MASTER_KEY = (folder / "master.key").read_text()
    authenticator.refresh_from_db()
    assert masked_id(world) == before
    with open_store(Connection.objects.get(name="db"), Store) as store:
        assert store._password == "secret"
    assert decrypt(authenticator.data["secret"]) == "ABCDEFGH"
