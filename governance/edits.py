"""Audits changes to a plan's inputs, and remembers their authors until each job is approved with them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from django.db import models

from governance.audit import chain
from governance.dependants import dependants_of
from governance.errors import Conflict, listing
from governance.models import Edit, User

State = dict[str, Any]
Item = TypeVar("Item")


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
    """Record an object's change in the audit trail, with its authors. Return False if nothing changed."""
    if before == after:
        return False
    happened = "created" if before is None else "deleted" if after is None else "changed"
    named = {"authors": _authors.get()} if _authors.get() else {}
    chain.record(
        f"{instance._meta.model_name}.{happened}", actor=actor, subject=instance, before=before, after=after, **named
    )
    authors = [actor.username, *_authors.get()] if actor else []
    names = [chain.subject_of(instance)] if inputs is None else inputs
    for some in _in_batches(list(names)):
        Edit.objects.filter(input__in=some, author__in=authors).delete()
        Edit.objects.bulk_create(Edit(input=name, author=author) for name in some for author in authors)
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


class Authorship:
    """This is a snapshot of who has edited which input.

    It reads every edit, because a plan can have more tables than SQLite takes parameters.
    """

    def __init__(self) -> None:
        self.last_edit = 0
        self._edits: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
        for number, name, author, approved_for in Edit.objects.values_list("pk", "input", "author", "approved_for"):
            self.last_edit = max(self.last_edit, number)
            self._edits[name].append((author, approved_for))

    def since_approval_of(self, work: str, inputs: Iterable[str]) -> set[str]:
        """Return who has edited these inputs since that job or pipeline was approved with them."""
        return {author for name in inputs for author, approved_for in self._edits[name] if work not in approved_for}

    def since_any_approval(self, name: str) -> set[str]:
        return {author for author, approved_for in self._edits[name] if not approved_for}


def mark_approved(work: str, inputs: Sequence[str], *, up_to: int) -> None:
    """Stop counting these inputs' edits for one job or pipeline. They go on counting for all others."""
    for some in _in_batches(inputs):
        alike = defaultdict(list)
        for edit in Edit.objects.filter(input__in=some, pk__lte=up_to):
            if work not in edit.approved_for:
                alike[tuple(edit.approved_for)].append(edit.pk)
        for others, numbers in alike.items():
            for batch in _in_batches(numbers):
                Edit.objects.filter(pk__in=batch).update(approved_for=[*others, work])


def _in_batches(items: Sequence[Item], size: int = 500) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
