import csv
import io
import json
import logging
import sys

import pytest
from django.test import Client

from connections.models import Connection
from governance.audit import chain, signatures
from governance.audit.exports import export_trail
from governance.audit.verification import BrokenChain, verify_export, verify_stored
from governance.errors import Refusal
from governance.logs import SafeFormatter
from governance.models import AuditEvent
from governance.services import save_user


@pytest.fixture
def lines(world):
    world.attempt(world.simple_job())
    return list(export_trail(actor=world.user("auditor"), file_format="jsonl", given={}).chunks)


def test_a_run_is_in_the_trail_from_set_up_to_export(lines):
    assert [json.loads(line).get("action") for line in lines] == [
        *["user.created"] * 2,
        *["connection.created"] * 2,
        *["ruleset.created", "job.created", "maskingkey.created"],
        *["run.requested", "run.approved", "run.running", "run.succeeded"],
        *["user.created", "audit.exported", None],
    ]
    assert verify_stored() == verify_export(lines) == verify_export(lines, public_key=signatures.public_key()) == 13


def test_a_change_is_recorded_with_before_and_after(world):
    job = world.simple_job()
    world.apply(rulesets=[{"name": job.name, "tables": {"people.csv": {"id": "key", "email": "keep"}}}])
    details = AuditEvent.objects.first().details
    assert [details[side]["tables"]["people.csv"]["email"] for side in ("before", "after")] == ["email", "keep"]


def test_a_change_whose_event_cannot_be_written_is_not_made(world, monkeypatch):
    monkeypatch.setattr(signatures, "mac_of", lambda event: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        world.simple_job()
    assert not Connection.objects.exists()


@pytest.mark.parametrize(
    ("tamper", "said"),
    [
        (lambda: AuditEvent.objects.filter(pk=9).update(actor="engineer"), "Event 9 was changed"),
        (lambda: AuditEvent.objects.filter(pk=4).update(details_json="{"), "Event 4 was changed"),
        (lambda: AuditEvent.objects.filter(pk=5).delete(), "Event 5 is missing"),
        (lambda: AuditEvent.objects.filter(pk__gt=10).delete(), "Event 11 .* cut short"),
        (lambda: AuditEvent.objects.all().delete(), "Event 1 .* cut short"),
        (
            lambda: (AuditEvent.objects.filter(pk=13).delete(), chain.record("x", actor=None, subject="y")),
            "Event 13 .* restored",
        ),
    ],
)
def test_tampering_with_the_database_shows(lines, tamper, said):
    tamper()
    with pytest.raises(BrokenChain, match=said):
        verify_stored()


def test_missing_checkpoints_show(lines, settings):
    settings.MASKGOV_CHECKPOINTS.unlink()
    with pytest.raises(BrokenChain, match="is missing"):
        verify_stored()


@pytest.mark.parametrize("with_public_key", [False, True])
@pytest.mark.parametrize(
    "tamper",
    [
        lambda lines: [line.replace("Reviewed", "Refused") for line in lines],
        lambda lines: [lines[0].replace("{", '{"actor":"mallory",', 1), *lines[1:]],
        lambda lines: lines[:2] + lines[3:],
        lambda lines: [lines[1], lines[0], *lines[2:]],
        lambda lines: lines[:-1],
        lambda lines: lines[:-3] + lines[-1:],
        lambda lines: lines + lines[:1],
        lambda lines: ["not json", *lines],
        lambda lines: [],
    ],
)
def test_tampering_with_an_export_shows(lines, tamper, with_public_key):
    with pytest.raises(BrokenChain):
        verify_export(tamper(lines), public_key=signatures.public_key() if with_public_key else None)


def test_an_export_survives_windows_line_ends(lines):
    assert verify_export(line.replace("\n", "\r\n") for line in lines) == 13


def test_no_cell_of_a_csv_export_is_a_formula(world):
    text = "".join(export_trail(actor=world.user("@SUM", "auditor"), file_format="csv", given={}).chunks)
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [rows[-2]["actor"], rows[-1]["action"]] == ["'@SUM", "checkpoint"]


def test_the_chain_is_not_continued_under_another_key(world, settings):
    settings.MASKGOV_AUDIT_KEY = "another"
    with pytest.raises(Refusal, match=r"Restore keys/audit\.key"):
        world.simple_job()


def test_log_ins_are_recorded_but_not_a_password_typed_as_a_name(world):
    save_user(actor=None, username="ida", roles=[], password="correct-horse-battery")
    client = Client()
    for name, password in (("ida", "wrong"), ("correct-horse-battery", "x"), ("ida", "correct-horse-battery")):
        client.post("/accounts/login/", {"login": name, "password": password})
    client.post("/admin/logout/")
    assert list(AuditEvent.objects.values_list("action", "subject", "door")[:4]) == [
        ("user.logged_out", "user:ida", "admin"),
        ("user.logged_in", "user:ida", "admin"),
        ("user.login_failed", "unknown user", "admin"),
        ("user.login_failed", "user:ida", "admin"),
    ]


@pytest.mark.parametrize("logger", ["runs.workers.worker", "celery.app.trace"])
def test_the_log_places_an_error_without_quoting_it(logger):
    try:
        int("Can" + "ary")
    except ValueError as error:
        message = f"Task raised {error!r}" if logger.startswith("celery") else "Failed."
        text = SafeFormatter().format(logging.LogRecord(logger, logging.ERROR, "", 0, message, None, sys.exc_info()))
    assert "ValueError" in text
    assert "test_audit.py" in text
    assert "Canary" not in text
