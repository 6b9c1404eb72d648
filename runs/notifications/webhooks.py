"""Saves and deletes webhooks, and posts to them."""

import hmac
import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from difflib import get_close_matches
from fnmatch import fnmatchcase
from html import escape
from typing import Any

import requests
from django.conf import settings
from pydantic import BaseModel, Field, SecretStr
from urllib3.util import parse_url

from connections.names import NAME_PATTERN
from governance.audit.chain import audited
from governance.edits import State, delete_input, record_change
from governance.errors import Refusal, refuse_if
from governance.models import User
from governance.roles import Permission, require
from governance.secrets.references import is_reference
from governance.secrets.sealing import fetched_ahead, seal, unseal
from governance.time_limit import in_time, socket_seconds, too_slow
from runs.models import Job, Pipeline, Webhook
from runs.models.notifications import WEBHOOK_PURPOSE, Event, Format

_FORMATS = {
    "hooks.slack.com": Format.SLACK,
    **dict.fromkeys(["*.webhook.office.com", "*.logic.azure.com", "*.api.powerplatform.com"], Format.TEAMS),
}
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
# Teams refuses more than about 28 KB, and may count two bytes for each.
_MOST_TEAMS_BYTES = 14_000


class WebhookSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    url: SecretStr | None = Field(default=None, max_length=4000, description="It stays as it is unless it is given.")
    secret: SecretStr | None = Field(default=None, description="The key of the signature. It stays unless it is given.")
    format: Format | None = Field(default=None, description="By default, what the host suggests.")
    events: list[Event] = Field(default=[], description="By default, all.")
    jobs: list[str] = Field(default=[], max_length=1000, description="Jobs or pipelines. By default, all.")

    @property
    def name_and_url(self) -> dict[str, str]:
        return {"name": self.name, "url": self.url.get_secret_value() if self.url else ""}


def allowed_host(url: str) -> str:
    """Return the address's host, or refuse it if the operator has not allowed it.

    The address is read by the parser that the request will use, so that the two cannot disagree.
    """
    try:
        parts = parse_url(requests.Request("POST", url).prepare().url or "")
    except ValueError:
        parts = parse_url("")
    host = (parts.host or "").lower()
    if parts.auth or not host or parts.scheme not in ("https", "http" if host in _LOOPBACK else "https"):
        raise Refusal("A webhook's address must start with https://, and hold no user name.")
    place = host if parts.port in (None, 443) else f"{host}:{parts.port}"
    if not any(
        fnmatchcase(name, allowed) or name == allowed
        for name in (host, place)
        for allowed in settings.MASKGOV_WEBHOOK_HOSTS
    ):
        raise Refusal(f"{place} is not an allowed host for webhooks. The operator can add it to MASKGOV_WEBHOOK_HOSTS.")
    return place


def unknown_jobs(names: list[str]) -> Iterator[str]:
    known = [*Job.objects.values_list("name", flat=True), *Pipeline.objects.values_list("name", flat=True)]
    for name in names:
        if name not in known:
            close = get_close_matches(name[:100].lower(), known, n=1)
            advice = f"Did you mean {close[0]}?" if close else "Correct the name, or remove it."
            yield f"There is no job or pipeline {name[:100]}. {advice}"


def addresses_fetched(actor: User, entries: Iterable[Mapping[str, Any]]) -> AbstractContextManager[None]:
    """Fetch from the vault the addresses that saving these webhooks will check. Enter it before the audit lock.

    Each entry has a `name` and perhaps a new `url`, as they were typed.
    """
    require(actor, Permission.EDIT_SETUP)
    stored = dict(Webhook.objects.values_list("name", "sealed_url"))
    addresses = [str(entry.get("url") or "").strip() or stored.get(str(entry.get("name")), "") for entry in entries]
    return fetched_ahead(addresses, purpose=WEBHOOK_PURPOSE)


def save_webhook(*, actor: User, spec: WebhookSpec) -> tuple[Webhook, bool]:
    """Return the webhook, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    with addresses_fetched(actor, [spec.name_and_url]), audited():
        return _save(actor, spec)


def _save(actor: User, spec: WebhookSpec) -> tuple[Webhook, bool]:
    refuse_if(unknown_jobs(spec.jobs))
    hook = Webhook.objects.filter(name=spec.name).first() or Webhook(name=spec.name)
    before = _state(hook) if hook.pk else None
    changed = {}
    for name in ("url", "secret"):
        given = getattr(spec, name)
        sealed = getattr(hook, f"sealed_{name}")
        stored = unseal(sealed, purpose=WEBHOOK_PURPOSE) if sealed and not is_reference(sealed) else sealed
        text = given.get_secret_value().strip() if given else ""
        if text and text != stored:
            setattr(hook, f"sealed_{name}", seal(text, purpose=WEBHOOK_PURPOSE))
            changed[name] = text if is_reference(text) else "(changed)"
    if not hook.sealed_url:
        raise Refusal("A webhook needs a url.")
    hook.host = allowed_host(unseal(hook.sealed_url, purpose=WEBHOOK_PURPOSE))
    suggested = next((found for pattern, found in _FORMATS.items() if fnmatchcase(hook.host, pattern)), Format.JSON)
    hook.format = (spec.format or suggested).value
    hook.events = sorted({e.value for e in spec.events})
    hook.jobs = spec.jobs
    if not hook.sealed_secret and hook.format == Format.JSON:
        raise Refusal("A webhook needs a secret, with which its receiver can check each message's signature.")
    hook.sealed_secret = hook.sealed_secret or seal(secrets.token_hex(), purpose=WEBHOOK_PURPOSE)
    hook.save()
    return hook, record_change(
        hook, actor=actor, before=before, after=_state(hook) | (changed if before else {}), inputs=[]
    )


def _state(hook: Webhook) -> State:
    return hook.as_policy() | {"host": hook.host}


@audited()
def delete_webhook(*, actor: User, webhook: Webhook) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(webhook, actor=actor, before=_state(webhook))


def _body(message: dict[str, Any], form: str) -> dict[str, Any]:
    lines = [message["title"], *message["lines"]]
    if form == Format.TEAMS:  # a TextRun, unlike a TextBlock, is not read as Markdown
        runs = [
            {"type": "TextRun", "text": line, "weight": "Default" if at else "Bolder"} for at, line in enumerate(lines)
        ]
        card = {
            "type": "AdaptiveCard",
            "version": "1.2",
            "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
            "actions": [{"type": "Action.OpenUrl", "title": "Open", "url": message["url"]}] if message["url"] else [],
        }
        return {
            "type": "message",
            "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
        }
    text = "\n".join([*lines, *filter(None, [message["url"]])])
    text = escape(text, quote=False)  # or <!channel> would ping everyone
    return {"text": text, "mrkdwn": False} if form == Format.SLACK else message | {"text": text}


def _encoded(message: dict[str, Any], form: str) -> bytes:
    body = json.dumps(_body(message, form)).encode()
    most = max(map(len, message["lines"]), default=0)
    while form == Format.TEAMS and len(body) > _MOST_TEAMS_BYTES and most:
        most //= 2
        lines = [line if len(line) <= most else f"{line[:most]}…" for line in message["lines"]]
        body = json.dumps(_body(message | {"lines": lines}, form)).encode()
    return body


def post(hook: Webhook, message: dict[str, Any], delivery_id: str) -> None:
    url, secret = (unseal(sealed, purpose=WEBHOOK_PURPOSE) for sealed in (hook.sealed_url, hook.sealed_secret))
    host = allowed_host(url)
    body = _encoded(message, hook.format)
    now = str(int(time.time()))
    headers = {
        "Content-Type": "application/json",
        "X-Maskgov-Delivery": delivery_id,
        "X-Maskgov-Timestamp": now,
        "X-Maskgov-Signature": "sha256=" + hmac.new(secret.encode(), f"{now}.".encode() + body, "sha256").hexdigest(),
    }
    try:
        status = in_time(lambda: _status_of_post(url, body, headers))
    except TimeoutError:
        raise Refusal(too_slow(host)) from None
    except OSError as error:  # whose text holds the address
        raise Refusal(f"{host} could not be reached ({type(error).__name__}).") from None
    if 300 <= status < 400:
        raise Refusal(f"{host} answered {status}. Redirects are not followed.")
    if not 200 <= status < 300:
        raise Refusal(f"{host} answered {status}.")


def _status_of_post(url: str, body: bytes, headers: dict[str, str]) -> int:
    # Its own `auth` keeps the operator's .netrc out of it. The answer's body is never read.
    with requests.post(
        url, body, headers=headers, timeout=socket_seconds(), allow_redirects=False, stream=True, auth=lambda sent: sent
    ) as answer:
        return answer.status_code
