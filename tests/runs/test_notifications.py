import hmac
import json
from datetime import timedelta

import pytest
from django.utils import timezone

from governance.errors import Refusal
from governance.models import AuditEvent, User
from maskgov.policy import export_policy
from runs.approvals import reject_run
from runs.models import Delivery, Run, StandingApproval, State, Webhook
from runs.notifications import news, outbox
from tests.support.receivers import smtp_server


@pytest.fixture
def mailbox(world, settings):
    with smtp_server() as mailbox:
        settings.EMAIL_BACKEND, settings.EMAIL_PORT = "django.core.mail.backends.smtp.EmailBackend", mailbox.port
        settings.EMAIL_HOST, settings.MASKGOV_EMAIL_URL, settings.MASKGOV_URL = (
            "127.0.0.1",
            "smtp://",
            "https://mask.test",
        )
        world.user("auditor")
        for user in User.objects.all():
            User.objects.filter(pk=user.pk).update(email=f"{user}@shop.test")
        world.engineer.refresh_from_db()
        yield mailbox


def test_each_person_hears_what_concerns_them_once(world, mailbox):
    job = world.simple_job(load="replace", purpose="Tests\nBcc: x@elsewhere.test")
    world.perform(world.approve(world.request(job), days=30))
    failing = world.request(job)
    (world.files / "folder0/people.csv").write_text("id\n1\n")
    world.perform(failing)
    rejected, waiting = (world.request(world.simple_job()) for _ in range(2))
    reject_run(actor=world.officer, run=rejected, comment="Say why.")
    Run.objects.update(requested_at=timezone.now() - timedelta(days=2))
    Run.objects.exclude(approved_at=None).update(approved_at=timezone.now() - timedelta(days=20))
    StandingApproval.objects.update(until=timezone.now() + timedelta(days=10))
    for _ in range(2):
        news.remind()
        outbox.deliver_due()
    endings = {
        name: [subject.split(" ", 4)[4].partition(" ends")[0] for subject in mailbox.subjects_for(name)]
        for name in ("engineer", "officer", "auditor")
    }
    assert endings == {
        "engineer": ["was approved", "succeeded", "failed", "was rejected", job.name],
        "officer": [*["needs approval"] * 3, "still needs approval", job.name],
        "auditor": [],
    }
    assert f"https://mask.test/admin/runs/run/{waiting.pk}/" in mailbox.messages[-3].get_content()
    assert not [message for message in mailbox.messages if message["Bcc"] or "northmail" in str(message)]


def test_a_failed_delivery_is_tried_again_and_fails_no_run(world, mailbox, receiver):
    world.apply(webhooks=[{"name": "ci", "url": receiver.url, "secret": "s3", "events": ["succeeded"]}])
    mailbox.refusals, receiver.statuses = 1, [302]
    assert world.attempt(world.simple_job()).state == State.SUCCEEDED
    outbox.deliver_due()
    assert sorted(filter(None, Delivery.objects.values_list("problem", flat=True))) == [
        f"{Webhook.objects.get().host} answered 302. Redirects are not followed.",
        "The mail server did not take it (SMTPDataError, 451). Check MASKGOV_EMAIL_URL.",
    ]
    Delivery.objects.exclude(try_at=None).update(try_at=timezone.now())
    outbox.deliver_due()
    assert not Delivery.objects.filter(delivered_at=None).exists()
    (_, first, _), (path, headers, body) = receiver.received
    assert (path, json.loads(body)["event"], headers["X-Maskgov-Delivery"]) == (
        "/hook/T0PS3CRET",
        "succeeded",
        first["X-Maskgov-Delivery"],
    )
    assert (
        headers["X-Maskgov-Signature"]
        == "sha256=" + hmac.digest(b"s3", f"{headers['X-Maskgov-Timestamp']}.".encode() + body, "sha256").hex()
    )
    assert "T0PS3CRET" not in str(
        [*Webhook.objects.values(), *AuditEvent.objects.values(), export_policy(actor=world.engineer)]
    )


def test_chat_messages_keep_users_text_as_text(world, receiver):
    world.apply(webhooks=[{"name": form, "url": receiver.url, "format": form} for form in ("slack", "teams")])
    world.request(world.simple_job(purpose="<!channel> *now*"))
    outbox.deliver_due()
    slack, teams = (json.loads(body) for _, _, body in receiver.received)
    assert "&lt;!channel&gt; *now*" in slack["text"]
    assert teams["attachments"][0]["content"]["body"][2]["inlines"][0]["type"] == "TextRun"


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:{other}/", "http://user@127.0.0.1:{port}/", "ftp://127.0.0.1:{port}/", "nonsense"]
)
def test_only_allowed_hosts(world, receiver, url):
    with pytest.raises(Refusal, match=r"allowed host|must start with"):
        world.apply(
            webhooks=[
                {
                    "name": "x",
                    "secret": "s",
                    "url": url.format(port=receiver.server_port, other=receiver.server_port + 1),
                }
            ]
        )


def test_a_host_that_is_no_longer_allowed_gets_nothing(world, receiver, settings):
    world.apply(webhooks=[{"name": "x", "secret": "s", "url": receiver.url}])
    settings.MASKGOV_WEBHOOK_HOSTS = []
    world.request(world.simple_job())
    outbox.deliver_due()
    assert "not an allowed host" in Delivery.objects.get().problem
    assert receiver.received == []
