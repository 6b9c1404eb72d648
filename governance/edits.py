"""Audits changes to a plan's inputs, and remembers their authors until an officer approves them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import models

from governance.audit import chain
from governance.dependants import dependants_of
from governance.errors import Conflict, listing
from governance.models import Edit, User

State = dict[str, Any]


_authors: ContextVar[tuple[str, ...]] = ContextVar("authors", default=())


@contextmanager
def on_behalf_of(authors: Iterable[str]) -> Iterator[None]:
    """The changes made inside count as these people's too, as when a pipeline applies what they wrote."""
    previous = _authors.set(tuple(authors))
    try:
        yield
    finally:
        _authors.reset(previous)


def record_change(
    instance: models.Model,
    *,
    actor: User | None,
    before: State | None,
    after: State | None,
    inputs: Iterable[str] | None = None,
) -> bool:
    """Return False, and record nothing, if nothing changed."""
    if before == after:
        return False
    happened = "created" if before is None else "deleted" if after is None else "changed"
    named = {"authors": _authors.get()} if _authors.get() else {}
    chain.record(
        f"{instance._meta.model_name}.{happened}", actor=actor, subject=instance, before=before, after=after, **named
    )
    authors = [actor.username, *_authors.get()] if actor else []
    names = [chain.subject_of(instance)] if inputs is None else inputs
    Edit.objects.bulk_create(Edit(input=name, author=author) for name in names for author in authors)
    return True


def keep_differences(before: State, after: State, field: str) -> list[str]:
    """Cut a large mapping down to the entries that differ, on both sides. Return their names."""
    names = [name for name in {**before[field], **after[field]} if before[field].get(name) != after[field].get(name)]
    for state in (before, after):
        state[field] = {name: state[field].get(name) for name in names}
    return names


def delete_input(instance: models.Model, *, actor: User, before: State) -> None:
    if dependants := dependants_of(instance):
        raise Conflict(f"{instance} cannot be deleted while these use it: {listing(dependants)}.")
    record_change(instance, actor=actor, before=before, after=None, inputs=[])
    try:
        instance.delete()
    except models.ProtectedError as error:
        users = sorted({str(user._meta.verbose_name_plural) for user in error.protected_objects})
        raise Conflict(f"{instance} cannot be deleted while {' and '.join(users)} refer to it.") from None


def unapproved_authors() -> dict[str, set[str]]:
    """By input. All are read, because a plan has more tables than SQLite takes parameters."""
    authors = defaultdict(set)
    for name, author in Edit.objects.values_list("input", "author").distinct():
        authors[name].add(author)
    return authors


def mark_approved(inputs: Sequence[str], *, up_to: int) -> None:
    for start in range(0, len(inputs), 500):
        Edit.objects.filter(input__in=inputs[start : start + 500], pk__lte=up_to).delete()
