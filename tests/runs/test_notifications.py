import hmac
import json
from datetime import timedelta

import environ
import pytest
from django.utils import timezone

from governance.errors import Refusal
from governance.models import AuditEvent, User
from maskgov.policy import export_policy
from runs.lifecycle.approvals import reject_run
from runs.models import Delivery, Pipeline, Run, StandingApproval, State, Task, Webhook
from runs.notifications import notices, outbox
from tests.support.certificates import write_certificate
from tests.support.receivers import ENDLESS, MAIL_PASSWORD, OWN_WORDS, http_server, smtp_server
from tests.support.servers import free_port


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
        notices.remind()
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
    mailbox.troubles = {"DATA": "451 Try later"}
    receiver.troubles = [302]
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


def deliver_now():
    """Return the problems of what has not arrived."""
    Delivery.objects.exclude(try_at=None).update(try_at=timezone.now())
    outbox.deliver_due()
    return list(Delivery.objects.filter(delivered_at=None).values_list("problem", flat=True))


@pytest.mark.parametrize(
    ("form", "trouble", "cause"),
    [
        ("slack", 404, "answered 404"),
        ("slack", 429, "answered 429"),
        ("slack", "hang up", "could not be reached"),
        ("slack", "hang", "did not answer within 0.5 s"),
        ("teams", 400, "answered 400"),
        ("teams", 502, "answered 502"),
        ("teams", "drip", "did not answer within 0.5 s"),
    ],
)
def test_a_chats_trouble_is_named_and_the_message_arrives_later(
    world, receiver, settings, api_as, web_as, caplog, form, trouble, cause
):
    world.apply(webhooks=[{"name": "chat", "url": receiver.url, "format": form}])
    world.request(world.simple_job())
    receiver.troubles = [trouble] * 2
    if trouble in ENDLESS:
        settings.MASKGOV_ANSWER_SECONDS = 0.5
    outbox.deliver_due()
    page = web_as("engineer").get("/admin/runs/webhook/deliveries/").text
    tested = api_as("engineer").post("/api/v1/webhooks/chat/test/")
    assert "Will be tried again" in page
    assert tested.status_code == 400
    for said in (page, tested.text):
        assert cause in said
        assert "T0PS3CRET" not in said + caplog.text
        assert "own words" not in said

    settings.MASKGOV_ANSWER_SECONDS = 15
    assert deliver_now() == []
    assert b"needs approval" in receiver.received[-1][2]


@pytest.mark.parametrize(
    ("command", "trouble", "cause"),
    [
        ("EHLO", "hang", "did not answer within 0.5 s"),
        ("EHLO", "drip", "did not answer within 0.5 s"),
        ("RCPT", f"450 {OWN_WORDS}", "refused the address of officer (450)"),
        ("DATA", f"554 {OWN_WORDS}", "SMTPDataError, 554"),
        ("DATA", "hang up", "SMTPServerDisconnected"),
        ("DATA", "drip", "did not answer within 0.5 s"),
    ],
)
def test_a_mail_servers_trouble_is_named_and_the_mail_arrives_later(world, mailbox, settings, command, trouble, cause):
    world.request(world.simple_job())
    mailbox.troubles = {command: trouble}
    if trouble in ENDLESS:
        settings.MASKGOV_ANSWER_SECONDS = 0.5
    (problem,) = deliver_now()
    assert cause in problem
    assert OWN_WORDS not in problem

    mailbox.troubles = {}
    settings.MASKGOV_ANSWER_SECONDS = 15
    assert deliver_now() == []
    assert len(mailbox.messages) == 1


def test_a_mail_that_was_taken_counts_even_if_the_server_then_hangs(world, mailbox, settings):
    world.request(world.simple_job())
    mailbox.troubles = {"QUIT": "drip"}
    settings.MASKGOV_ANSWER_SECONDS = 2
    assert deliver_now() == []
    assert len(mailbox.messages) == 1


def test_mail_needs_a_trusted_certificate_and_the_right_password(world, mailbox, settings, tmp_path, monkeypatch):
    def deliver_with(password, port):
        url = f"smtp+tls://maskgov:{password}@127.0.0.1:{port}"
        for name, value in environ.Env.email_url_config(url).items():
            setattr(settings, name, value)
        problems = "".join(deliver_now())
        assert password not in problems
        return problems

    world.request(world.simple_job())
    files = tmp_path / "mail.pem", tmp_path / "mail.key"
    write_certificate(*files)
    with smtp_server(*files) as strict:
        assert "ConnectionRefusedError" in deliver_with(MAIL_PASSWORD, free_port())
        assert "SMTPNotSupportedError" in deliver_with(MAIL_PASSWORD, mailbox.port)
        assert "SSLCertVerificationError" in deliver_with(MAIL_PASSWORD, strict.port)
        monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
        assert "SMTPAuthenticationError, 535" in deliver_with("wrong-Plover", strict.port)
        assert deliver_with(MAIL_PASSWORD, strict.port) == ""
    assert (len(strict.messages), mailbox.messages) == (1, [])


def test_an_unknown_address_holds_up_nobody_and_is_given_up(world, mailbox):
    world.request(world.simple_job())
    world.approve(Run.objects.get())
    mailbox.unknown = ["officer@shop.test"]
    assert len(deliver_now()) == 1
    assert len(mailbox.subjects_for("engineer")) == 1
    for _ in range(10):
        deliver_now()
    assert Delivery.objects.values_list("tries", "try_at").get(delivered_at=None) == (8, None)


@pytest.mark.parametrize("change", [{"is_active": False}, {"roles": ["admin"]}, {"email": ""}])
def test_waiting_mail_does_not_follow_someone_who_has_left(world, mailbox, change):
    world.request(world.simple_job())
    User.objects.filter(username="officer").update(**change)
    assert deliver_now() == ["officer no longer has an address, or may no longer see runs."]
    assert mailbox.messages == []


def test_a_dead_receivers_backlog_holds_up_no_other(world, receiver, settings):
    with http_server() as dead:
        settings.MASKGOV_WEBHOOK_HOSTS = ["127.0.0.1"]
        dead.troubles = [503] * 1000
        world.apply(webhooks=[{"name": "dead", "url": dead.url, "format": "slack"}])
        world.request(world.simple_job())
        waiting = Delivery.objects.values("message", "webhook_id", "try_at").get()
        Delivery.objects.bulk_create(Delivery(key=str(number), **waiting) for number in range(500))
        world.apply(webhooks=[{"name": "well", "url": receiver.url, "format": "slack"}])
        world.request(world.simple_job())
        outbox.deliver_due()
    assert (len(dead.received), len(receiver.received)) == (1, 1)


def test_an_unforeseen_fault_is_shown_and_holds_up_no_other(world, receiver):
    world.apply(webhooks=[{"name": name, "url": receiver.url, "format": "slack"} for name in ("damaged", "well")])
    Webhook.objects.filter(name="damaged").update(sealed_url="v1:A")
    world.request(world.simple_job())
    assert deliver_now() == ["It could not be sent. The worker's log says where it failed."]
    assert len(receiver.received) == 1


def test_a_long_message_is_cut_to_what_teams_takes(world, receiver):
    world.apply(webhooks=[{"name": "chat", "url": receiver.url, "format": "teams"}])
    reject_run(actor=world.officer, run=world.request(world.simple_job()), comment="\N{NO ENTRY SIGN}" * 2000)
    outbox.deliver_due()
    body = receiver.received[-1][2]
    title, comment = (block["inlines"][0]["text"] for block in json.loads(body)["attachments"][0]["content"]["body"])
    assert len(body) <= 14_000
    assert title.endswith("was rejected")
    assert comment.endswith("\N{NO ENTRY SIGN}…")


def test_a_webhook_hears_of_its_job_inside_a_pipeline(world, receiver):
    inside, outside = world.simple_job(), world.simple_job()
    hooks = {"job": inside.name, "pipeline": "all", "other": outside.name}
    world.apply(
        pipelines=[{"name": "all", "jobs": [inside.name]}],
        tasks=[{"name": "nightly", "pipeline": "all"}],
        webhooks=[{"name": name, "url": receiver.url, "secret": "s", "jobs": [job]} for name, job in hooks.items()],
    )
    world.request(Pipeline.objects.get())
    notices.tell_not_started(Task.objects.get(), timezone.now(), ["The source did not answer."])
    assert sorted(Delivery.objects.values_list("webhook__name", flat=True)) == ["job", "job", "pipeline", "pipeline"]


def test_a_webhook_names_only_jobs_that_exist(world, receiver, api_as):
    job, hook = world.simple_job(), {"name": "ci", "url": receiver.url, "secret": "s"}
    with pytest.raises(Refusal, match=f"Did you mean {job.name}"):
        world.apply(webhooks=[hook | {"jobs": [job.name.upper()]}])
    world.apply(webhooks=[hook | {"jobs": [job.name]}])
    assert "these use it: webhook ci" in api_as("engineer").delete(f"/api/v1/jobs/{job.name}/").text
