import hashlib
from datetime import timedelta

import pytest
from django.core import mail
from django.utils import timezone

from governance.audit import signatures
from governance.audit.public_keys import is_signed_by
from governance.models import AuditEvent, User
from governance.services import save_user
from runs.lifecycle.copies import record_destruction, withdraw_copies
from runs.lifecycle.revocation import revoke_approval
from runs.models import Copy
from runs.notifications import notices, outbox


def test_a_pull_is_one_copy_in_the_register_however_often_it_is_resumed(laptop, world):
    content = laptop.target.path.read_bytes()
    offer = laptop.call("GET", "my-copies/JOB/").json()
    assert laptop.call("GET", "my-copies/").json()["results"] == [offer]
    assert is_signed_by(signatures.public_key(), offer["evidence"])
    assert offer["evidence"]["dump"]["sha256"] == hashlib.sha256(content).hexdigest()
    assert not [word for word in ("person", "email", str(world.files), "source") if word in str(offer)]

    [number] = {laptop.pull(idempotency_key="once").json()["id"] for _ in range(2)}
    whole, rest = (laptop.call("GET", f"pulls/{number}/file/", Range=wanted) for wanted in ("", "bytes=100-"))
    assert (whole.status_code, whole.getvalue(), int(whole["Content-Length"])) == (200, content, len(content))
    assert (rest.status_code, rest.getvalue()) == (206, content[100:])
    assert rest["Content-Range"] == f"bytes 100-{len(content) - 1}/{len(content)}"
    assert laptop.call("GET", f"pulls/{number}/file/", Range=f"bytes={len(content)}-").status_code == 416

    own, held = laptop.call("GET", "copies/", who="auditor").json()["results"]
    assert own == laptop.call("GET", f"copies/{laptop.run.pk}/", who="auditor").json()
    assert (held["id"], held["holder"], held["due_at"]) == (number, "dana", own["due_at"])
    events = AuditEvent.objects.filter(subject=f"copy:{number}", actor="dana").order_by("sequence")
    assert [event.action for event in events] == ["copy.pulled", "copy.downloaded", "copy.downloaded"]


def test_another_recipient_learns_nothing(laptop):
    number = laptop.pull().json()["id"]
    assert laptop.call("GET", "my-copies/", who="eli").json()["count"] == 0
    named, unknown = (laptop.call("GET", f"my-copies/{job}/", who="eli").text for job in ("JOB", "other"))
    assert named.replace(laptop.job.name, "other") == unknown
    for method, path, body in [
        ("POST", "my-copies/JOB/pulls/", {"run": laptop.run.pk, "destination": "here"}),
        ("POST", "my-copies/JOB/runs/", {}),
        ("GET", f"my-copies/JOB/runs/{laptop.run.pk}/", None),
        ("GET", f"pulls/{number}/file/", None),
        ("POST", f"pulls/{number}/destroyed/", {}),
        ("GET", f"pulls/{laptop.run.pk}/file/", None),
    ]:
        assert laptop.call(method, path, body, who="eli").status_code == 404, path
    assert Copy.objects.live().count() == 2


ENDINGS = {
    "expired": lambda world, it: Copy.objects.update(due_at=timezone.now()),
    "revoked": lambda world, it: revoke_approval(actor=world.officer, standing=it.run.granted, comment=""),
    "withdrawn": lambda world, it: withdraw_copies(actor=world.officer, run=it.run, comment="A rule was wrong."),
    "destroyed": lambda world, it: record_destruction(actor=world.engineer, copy=it.run.copy, comment="Deleted."),
    "replaced": lambda world, it: world.perform(world.request(it.job)),
    "recipient role": lambda world, it: save_user(actor=None, username="dana", roles=[]),
    "names you": lambda world, it: world.approve(world.request(world.change(it.job, recipients=["eli"]))),
}


@pytest.mark.parametrize("reason", ENDINGS)
def test_the_right_to_a_copy_ends(reason, laptop, world, web_as):
    number = laptop.pull().json()["id"]
    ENDINGS[reason](world, laptop)
    copies = Copy.objects.count()
    refused = [laptop.pull(), laptop.call("GET", f"pulls/{number}/file/")]
    if " " not in reason:
        refused.append(laptop.call("GET", f"runs/{laptop.run.pk}/file/?name=data.db", who="officer"))
    assert [reason in answer.json()["detail"] for answer in refused] == [True] * len(refused)
    stale = {"job": laptop.job.name, "run": laptop.run.pk}
    assert reason in web_as(laptop.dana).post("/admin/my-copies/download/", stale, follow=True).text
    assert Copy.objects.count() == copies
    assert laptop.call("POST", f"pulls/{number}/destroyed/", {}).status_code == 200


def test_a_holder_reports_what_became_of_their_own_copies(laptop):
    first, second = (laptop.pull(idempotency_key=key).json()["id"] for key in "ab")
    laptop.call("POST", f"pulls/{first}/restored/", {"replaces": str(laptop.run.pk)})
    for _ in range(2):
        assert laptop.call("POST", f"pulls/{second}/restored/", {"replaces": first}).status_code == 200
        assert laptop.call("POST", f"pulls/{second}/destroyed/", {"comment": "Dropped."}).status_code == 200
    assert [copy.status for copy in Copy.objects.all()] == ["kept", "replaced", "destroyed"]
    assert AuditEvent.objects.filter(action="copy.destroyed").count() == 1
    assert laptop.pull(idempotency_key="b").status_code == 409


def test_a_download_is_a_copy_that_outlasts_its_original(laptop, world, web_as):
    path = f"runs/{laptop.run.pk}/file/?name=data.db"
    assert [laptop.call("GET", path, who="engineer", Range=r).status_code for r in ("", "bytes=9-")] == [200, 206]
    dana = web_as(laptop.dana)
    page = dana.get("/admin/", follow=True)
    assert f"maskgov pull {laptop.job} &quot;$DATABASE_URL&quot; --url http://testserver --public-key" in page.text
    form = {"job": laptop.job.name, "run": laptop.run.pk, "idempotency_key": page.context["cards"][0].idempotency_key}
    assert {dana.post("/admin/my-copies/download/", form).getvalue() for _ in "12"} == {laptop.target.path.read_bytes()}
    world.perform(world.request(laptop.job))
    kept = Copy.objects.live().filter(run=laptop.run)
    assert [str(copy.holder) for copy in kept] == ["engineer", "dana"]
    assert laptop.call("GET", "reports/copies/?user=dana", who="auditor").getvalue().count(b"dana") == 1
    assert "You hold none" in dana.post("/admin/my-copies/destroyed/", {"copy": kept.last().pk}, follow=True).text


def test_a_holder_is_reminded_each_week_until_the_copy_is_destroyed(laptop, world, settings):
    settings.MASKGOV_EMAIL_URL = "smtp://"
    User.objects.filter(username="dana").update(email="dana@shop.test")
    numbers = [laptop.pull().json()["id"] for _ in range(2)]

    def mails_after(days_overdue):
        Copy.objects.update(due_at=timezone.now() - timedelta(days=days_overdue))
        notices.remind_holders()
        outbox.deliver_due()
        return len(mail.outbox)

    assert [mails_after(days) for days in (-1, 0, 6, 7)] == [0, 1, 1, 2]
    assert mail.outbox[0].subject.endswith(f"that dana took from run {laptop.run.pk} is due for deletion")
    assert f"Copy {numbers[1]}, taken on" in mail.outbox[0].body
    assert str(world.files) not in mail.outbox[0].body
    for number in numbers:
        laptop.call("POST", f"pulls/{number}/destroyed/", {})
    assert mails_after(14) == 2
