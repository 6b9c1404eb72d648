"""Audits changes to a plan's inputs, and remembers their authors until an officer approves them."""

from collections.abc import Iterable
from typing import Any

from django.db import models

from governance.audit import chain
from governance.errors import Conflict
from governance.models import Edit, User

State = dict[str, Any]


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
    chain.record(f"{instance._meta.model_name}.{happened}", actor=actor, subject=instance, before=before, after=after)
    names = [chain.subject_of(instance)] if inputs is None else inputs
    Edit.objects.bulk_create(Edit(input=name, user=actor) for name in names if actor)
    return True


def delete_input(instance: models.Model, *, actor: User, before: State) -> None:
    record_change(instance, actor=actor, before=before, after=None, inputs=[])
    try:
        instance.delete()
    except models.ProtectedError as error:
        users = sorted({str(user._meta.verbose_name_plural) for user in error.protected_objects})
        raise Conflict(f"{instance} cannot be deleted while {' and '.join(users)} refer to it.") from None


def unapproved(inputs: Iterable[str]) -> list[Edit]:
    wanted = set(inputs)
    # Filtered here: a plan has more tables than SQLite takes parameters.
    return [edit for edit in Edit.objects.select_related("user") if edit.input in wanted]


def mark_approved(inputs: Iterable[str], *, up_to: int) -> None:
    approved = [edit.pk for edit in unapproved(inputs) if edit.pk <= up_to]
    for start in range(0, len(approved), 500):
        Edit.objects.filter(pk__in=approved[start : start + 500]).delete()
