"""Sends what is in the outbox, and tries again later what fails."""

import smtplib
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.core.mail import EmailMessage
from django.db.models import F
from django.utils import timezone

from governance.audit.chain import record, timestamp
from governance.errors import Refusal
from governance.models import User
from governance.roles import Permission, require
from runs.models import Delivery, Webhook
from runs.notifications import webhooks

_WAITS = [timedelta(seconds=seconds) for seconds in (10, 60, 300, 1800, 7200, 21_600, 43_200)]
_LONGEST_SENDING, _KEPT = timedelta(minutes=2), timedelta(days=90)


def deliver_due() -> None:
    unreachable: set[int | None] = set()  # so that one dead receiver does not hold up the others
    for delivery in (
        Delivery.objects.filter(try_at__lte=timezone.now()).select_related("user", "webhook").order_by("id")[:200]
    ):
        claimed = Delivery.objects.filter(pk=delivery.pk, try_at=delivery.try_at)
        if delivery.webhook_id in unreachable or not claimed.update(
            try_at=timezone.now() + _LONGEST_SENDING, tries=F("tries") + 1
        ):
            continue
        this = Delivery.objects.filter(pk=delivery.pk)
        try:
            if delivery.webhook:
                webhooks.post(delivery.webhook, delivery.message, str(delivery.pk))
            elif delivery.user:
                _mail(delivery.user, delivery.message)
            this.update(try_at=None, delivered_at=timezone.now(), problem="")
        except Refusal as refusal:
            unreachable.add(delivery.webhook_id)
            waits = _WAITS[delivery.tries :]
            this.update(try_at=timezone.now() + waits[0] if waits else None, problem=str(refusal))


def forget_old() -> None:
    Delivery.objects.filter(try_at=None, created_at__lt=timezone.now() - _KEPT).delete()


def _mail(user: User, message: dict[str, Any]) -> None:
    body = "\n\n".join([f"{message['title']}.", *message["lines"], *filter(None, [message["url"]])]) + "\n"
    try:
        EmailMessage(
            f"[maskgov] {message['title']}", body, to=[user.email], headers={"Auto-Submitted": "auto-generated"}
        ).send()
    except (OSError, ValueError) as error:
        code = f", {error.smtp_code}" if isinstance(error, smtplib.SMTPResponseException) else ""
        raise Refusal(
            f"The mail server did not take it ({type(error).__name__}{code}). Check MASKGOV_EMAIL_URL."
        ) from None


def send_test(*, actor: User, webhook: Webhook) -> None:
    require(actor, Permission.EDIT_SETUP)
    record("webhook.tested", actor=actor, subject=webhook)
    message = {"event": "test", "title": "A test from maskgov", "lines": [f"{actor} sent it."], "url": None}
    webhooks.post(webhook, message | {"at": timestamp(timezone.now())}, f"test-{uuid4()}")
