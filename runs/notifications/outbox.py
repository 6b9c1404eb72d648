"""Sends what is in the outbox, and tries again later what fails."""

import logging
from datetime import timedelta
from uuid import uuid4

from django.conf import settings
from django.utils import timezone

from governance.audit.chain import record, timestamp
from governance.claims import take_lease
from governance.errors import Refusal
from governance.models import User
from governance.roles import Permission, require
from runs.models import Delivery, Webhook
from runs.notifications import mail, webhooks

logger = logging.getLogger(__name__)
_WAITS = [timedelta(seconds=seconds) for seconds in (10, 60, 300, 1800, 7200, 21_600, 43_200)]
_KEPT = timedelta(days=90)


def deliver_due() -> None:
    due = Delivery.objects.filter(try_at__lte=timezone.now()).select_related("user", "webhook").order_by("id")
    while delivery := due.first():
        if not _claim(delivery):
            continue
        this = Delivery.objects.filter(pk=delivery.pk)
        try:
            _send(delivery)
        except Refusal as refusal:
            waits = _WAITS[delivery.tries :]
            this.update(try_at=timezone.now() + waits[0] if waits else None, problem=str(refusal))
            if not isinstance(refusal, mail.RecipientRefused):
                # One dead receiver must not hold up the others. Without a webhook, that is the mail server.
                due = due.exclude(webhook=delivery.webhook)
        else:
            this.update(try_at=None, delivered_at=timezone.now(), problem="")


def _claim(delivery: Delivery) -> bool:
    longest_sending = timedelta(seconds=max(120, 8 * settings.MASKGOV_ANSWER_SECONDS))
    unclaimed = Delivery.objects.filter(pk=delivery.pk, try_at=delivery.try_at)
    return take_lease(unclaimed, longest_sending)


def _send(delivery: Delivery) -> None:
    try:
        if delivery.webhook:
            webhooks.post(delivery.webhook, delivery.message, str(delivery.pk))
        elif delivery.user:
            mail.send(delivery.user, delivery.message)
    except Refusal:
        raise
    except Exception:
        logger.exception("%s could not be sent.", delivery)
        raise Refusal("It could not be sent. The worker's log says where it failed.") from None


def forget_old() -> None:
    Delivery.objects.filter(try_at=None, created_at__lt=timezone.now() - _KEPT).delete()


def send_test(*, actor: User, webhook: Webhook) -> None:
    require(actor, Permission.EDIT_SETUP)
    record("webhook.tested", actor=actor, subject=webhook)
    message = {"event": "test", "title": "A test from maskgov", "lines": [f"{actor} sent it."], "url": None}
    webhooks.post(webhook, message | {"at": timestamp(timezone.now())}, f"test-{uuid4()}")
