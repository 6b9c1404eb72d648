"""Finds what refers to an object by its name, which no foreign key protects."""

from collections.abc import Sequence
from typing import Any

from django.db import models
from django.dispatch import Signal

finding_dependants = Signal()
"""A model sends this with an `instance`. Each receiver yields the things that name it, as in “task nightly”."""


def dependants_of(instance: models.Model) -> list[str]:
    answers: Sequence[tuple[object, Any]] = finding_dependants.send(type(instance), instance=instance)
    return list(dict.fromkeys(dependant for _, found in answers for dependant in found))
