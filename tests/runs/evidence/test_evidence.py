import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from governance.audit import signatures
from governance.errors import Refusal
from runs.evidence.exports import verify_file
from runs.models import Evidence
from tests.support.pdf import text_of


@pytest.fixture
def fetch(api_as):
    client = api_as("auditor")
    return lambda run, kind="json": client.get(f"/api/v1/runs/{run.pk}/evidence/?format={kind}").getvalue()


@pytest.fixture
def run(world):
    return world.attempt(world.simple_job(purpose="Prüfung <b>für</b> Иван 山", recipient="QA", retention_days=30))


def test_the_pack_verifies_with_a_public_key_and_no_code_of_ours(run, fetch):
    pack = json.loads(fetch(run))
    signature = bytes.fromhex(pack.pop("signature"))
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(signatures.public_key())).verify(
        signature, json.dumps(pack, sort_keys=True, separators=(",", ":")).encode()
    )
    assert (pack["requested_by"], pack["decisions"][0]["officer"], pack["rows"]) == (
        "engineer",
        "officer",
        {"people.csv": 1},
    )
    assert (pack["key_id"], pack["plan_digest"], pack["software"][:8]) == (run.key.fingerprint, run.plan_id, "maskgov ")
    assert [(found["column"], found["technique"]) for found in pack["columns"]] == [("id", "key"), ("email", "email")]


def test_the_pdf_says_what_the_pack_does(run, fetch):
    text = text_of(fetch(run, "pdf"))
    for wanted in (
        "Prüfung <b>für</b> Иван [U+5C71]",
        "30 days",
        "by officer",
        "Leak scan Passed",
        "Masked (email)",
        run.plan_id,
    ):
        assert wanted in text
    assert "quill" not in text.lower()


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [("json", b'"officer": "officer"', b'"officer": "someone"'), ("pdf", b"/Lang (en)", b"/Lang (de)")],
)
def test_any_change_or_another_key_shows(run, fetch, settings, kind, old, new):
    content, key = fetch(run, kind), signatures.public_key()
    settings.MASKGOV_AUDIT_KEY = "another installation"
    verify_file(content, key)
    for attempt in ((content.replace(old, new), key), (content + b"x", key), (content, signatures.public_key())):
        with pytest.raises(Refusal):
            verify_file(*attempt)


def test_evidence_that_was_changed_in_the_database_is_not_signed_again(run, fetch):
    Evidence.objects.update(text=run.evidence.text.replace('"officer":"officer"', '"officer":"someone"'))
    assert b"does not match its signature" in fetch(run)


def test_every_run_has_evidence_once_it_has_ended(world, fetch):
    job = world.job(
        world.folder({"a.csv": "a,b\nida@x.org,ida@x.org\n"}), world.folder(), {"a.csv": {"a": "email", "b": "keep"}}
    )
    run = world.approve(world.request(job))
    assert b"once it has ended" in fetch(run)
    text = text_of(fetch(world.perform(run), "pdf"))
    assert "Nothing was published" in text
    assert "Leak scan Failed" in text


def test_a_run_under_a_standing_approval_names_its_officers(world, fetch):
    job = world.simple_job(load="replace")
    first = world.perform(world.approve(world.request(job), days=7))
    assert f"given with run {first.pk}" in text_of(fetch(world.perform(world.request(job)), "pdf"))


def test_the_pdf_names_rows_that_were_not_searched_and_tables_without_rows(world, fetch):
    source = world.folder({"a.csv": "role,email\nstaff,ida@northmail.org\nuser,tom@northmail.org\n", "b.csv": "n\n1\n"})
    staff = {"if": "role = 'staff'", "then": {"technique": "keep", "reason": "They log in."}}
    rules = {"a.csv": {"role": "keep", "email": {"technique": "case", "when": [staff], "else": "email"}}}
    text = text_of(fetch(world.mask(source, world.folder(), rules | {"b.csv": "empty"}), "pdf"))
    assert "a.csv.email keeps its real values where the real role is “staff”. Reason: “They log in.”" in text
    assert "b.csv Copied without its rows." in text
