"""Refuses a save from a page that was drawn before someone else's save.

A page carries a fingerprint of each stored value that it can overwrite. Comparing those with what is stored now, and
with what was typed, tells the other person's changes from this one's.
"""

import json
from collections.abc import Callable

from django.db import models
from django.http import QueryDict
from django.utils.crypto import salted_hmac
from pydantic import BaseModel, ValidationError

from governance.audit.chain import subject_of
from governance.edits import State
from governance.errors import Conflict, listing
from governance.models import AuditEvent

FINGERPRINT = "fingerprint"
"""This is the name of the hidden input that `parts/fingerprint.html` draws."""
_MOST_NAMED = 20


class _Fingerprint(BaseModel):
    last_event: int
    digests: dict[str, str]


class Stale(Conflict):
    """A save came from an outdated page. Draw it again from `merged` and `fingerprint`, and it can be saved."""

    def __init__(self, *problems: str, merged: State, fingerprint: str) -> None:
        super().__init__(*problems)
        self.merged = merged
        self.fingerprint = fingerprint


def fingerprint_of(stored: State) -> str:
    """Return the fingerprint of the stored values. A page that is redrawn after another refusal keeps its old one."""
    last_event = AuditEvent.objects.values_list("sequence", flat=True).first() or 0
    digests = {name: _digest(name, value) for name, value in stored.items() if value is not None}
    return _Fingerprint(last_event=last_event, digests=digests).model_dump_json()


def _digest(name: str, value: object) -> str | None:
    """The digest is keyed, so that the page gives nobody a way to guess a value."""
    if value is None:
        return None
    text = json.dumps([name, value], sort_keys=True, default=str)
    return salted_hmac(__name__, text, algorithm="sha256").hexdigest()[:16]


def _is_now(name: str, value: object) -> str:
    return f"{name} is now {'empty' if value is None else value}."


def refuse_if_stale(
    posted: QueryDict,
    *,
    subject: models.Model,
    stored: State,
    typed: State,
    describe: Callable[[str, object], str] = _is_now,
) -> None:
    """Call this inside `audited()`, with `stored` read there, and save before leaving it.

    `typed` is what the save would make of `stored`. In both, None is the same as no entry.
    """
    if not posted.get(FINGERPRINT):  # no page was drawn, so none is out of date
        return
    try:
        drawn = _Fingerprint.model_validate_json(str(posted[FINGERPRINT]))
    except ValidationError:
        raise Conflict("This page is damaged. Open it again.") from None
    merged = dict(typed)
    clashes = []
    taken = []
    for name in stored | typed:
        before = drawn.digests.get(name)
        theirs = _digest(name, stored.get(name))
        mine = _digest(name, typed.get(name))
        if theirs in (before, mine):
            continue
        change = describe(name, stored.get(name))
        if mine == before:
            merged[name] = stored.get(name)
            taken.append(change)
        else:
            clashes.append(f"{change} You changed that too: saving again puts yours in its place.")
    if not (clashes or taken):
        return
    if len(taken) > _MOST_NAMED:
        taken[_MOST_NAMED:] = [f"There are {len(taken) - _MOST_NAMED} more changes."]
    raise Stale(
        f"Nothing was saved: {_editors(subject, drawn.last_event)} changed {subject} after you opened this page. "
        "It now has those changes and what you typed. Check it, and save again.",
        *clashes,
        *taken,
        merged={name: value for name, value in merged.items() if value is not None},
        fingerprint=fingerprint_of(stored),
    )


def _editors(subject: models.Model, last_event: int) -> str:
    events = AuditEvent.objects.filter(subject=subject_of(subject), sequence__gt=last_event, action__endswith="changed")
    return listing(sorted(set(events.values_list("actor", flat=True)) - {""})) or "someone"
