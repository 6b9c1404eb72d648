"""Puts an audit event's details into words."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

from django.utils import timezone
from django.utils.formats import date_format

from governance.models import AuditEvent


@dataclass(frozen=True)
class FieldChange:
    what: str
    before: str
    after: str


def in_words(value: Any) -> str:
    if isinstance(value, dict):
        others = ", ".join(f"{name}: {in_words(inner)}" for name, inner in value.items() if name != "technique")
        return f"{value['technique']} ({others})" if "technique" in value else others
    if isinstance(value, list):
        return "; ".join(map(in_words, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def until_in_words(until: datetime) -> str:
    """Put an approval's end into words. An end at midnight is shown as the day before, which the officer chose."""
    local = timezone.localtime(until)
    if local.time() == time.min:
        return date_format(local.date() - timedelta(days=1))
    return date_format(local, "DATETIME_FORMAT")


def changes(before: Any, after: Any, path: tuple[str, ...] = ()) -> Iterator[FieldChange]:
    sides = [side for side in (before, after) if side is not None]
    if all(isinstance(side, dict) and "technique" not in side for side in sides):  # a rule reads best whole
        for name in dict.fromkeys(name for side in sides for name in side):
            yield from changes((before or {}).get(name), (after or {}).get(name), (*path, name))
    elif in_words(before) != in_words(after):
        yield FieldChange(" / ".join(path), in_words(before), in_words(after))


def changes_of(event: AuditEvent) -> list[FieldChange]:
    details = event.details
    return list(changes(details.get("before"), details.get("after")))


def _fact_in_words(name: str, value: Any) -> str:
    is_an_end = name in ("until", "offered_until") and value
    return until_in_words(datetime.fromisoformat(value)) if is_an_end else in_words(value)


def facts_of(event: AuditEvent) -> dict[str, str]:
    said = {
        name.replace("_", " "): _fact_in_words(name, value)
        for name, value in event.details.items()
        if name not in ("before", "after")
    }
    return {name: words for name, words in said.items() if words}


def details_of(event: AuditEvent, *, leaving_out: tuple[str, ...] = ()) -> str:
    """Return a line for each group of changes, such as one table's rules."""
    groups = defaultdict(list)
    for change in changes_of(event):
        group, _, name = change.what.rpartition(" / ")
        groups[group].append(f"{name}: {f'{change.before} → ' if change.before else ''}{change.after or 'none'}")
    groups[""] += [f"{name}: {words}" for name, words in facts_of(event).items() if name not in leaving_out]
    return "\n".join(
        f"{f'{group} / ' if group else ''}{'; '.join(said)}" for group, said in sorted(groups.items()) if said
    )
