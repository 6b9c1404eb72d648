"""Sends a message to a user by e-mail."""

import smtplib
from contextlib import suppress
from typing import Any

from django.core.mail import EmailMessage, get_connection

from governance.errors import Refusal
from governance.models import User
from governance.time_limit import in_time, socket_seconds, too_slow
from runs.models.notifications import may_be_told


class RecipientRefused(Refusal):
    """One recipient cannot get mail, which does not stop the mail to others."""


def send(user: User, message: dict[str, Any]) -> None:
    if not may_be_told(user, message["event"]):
        raise RecipientRefused(f"{user} no longer has an address, or may no longer see runs.")
    mail = EmailMessage(
        f"[maskgov] {message['title']}",
        "\n\n".join([f"{message['title']}.", *message["lines"], *filter(None, [message["url"]])]) + "\n",
        to=[user.email],
        headers={"Auto-Submitted": "auto-generated"},
    )
    try:
        _hand_over(mail)
    except TimeoutError:
        raise Refusal(too_slow("The mail server")) from None
    except smtplib.SMTPRecipientsRefused as error:
        code, _ = next(iter(error.recipients.values()))
        raise RecipientRefused(
            f"The mail server refused the address of {user} ({code}). An admin can correct it."
        ) from None
    except (OSError, ValueError) as error:
        reply = f", {error.smtp_code}" if isinstance(error, smtplib.SMTPResponseException) else ""
        raise Refusal(
            f"The mail server did not take it ({type(error).__name__}{reply}). Check MASKGOV_EMAIL_URL."
        ) from None


def _hand_over(mail: EmailMessage) -> None:
    server = get_connection(timeout=socket_seconds())
    is_left_behind = False
    try:
        # Apart, so that a connection that opens too late sends nothing.
        in_time(server.open)
        in_time(lambda: server.send_messages([mail]))
    except TimeoutError:
        is_left_behind = True
        raise
    finally:
        # A call that was left behind is still using the connection.
        if not is_left_behind:
            with suppress(OSError):
                in_time(server.close)
