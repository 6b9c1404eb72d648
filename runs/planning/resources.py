"""Opens what a plan has pinned, and refuses if any of it has changed."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import polars as pl

from connections.models import Side
from connections.opening import (
    open_store,
)
from connections.services import identify, named_connection
from connections.stores.capabilities import (
    StorageProvider,
)
from governance.errors import Refusal
from masking.context import Resources
from masking.keys import KeyMaterial
from rules.dictionaries import dictionary_at, entries_of
from runs.engine.assignments import Assignments
from runs.plan import Plan
from runs.planning.pins import Pins, pin_for_text, pinned_dictionary


def text_resources_of(plan: Plan) -> Resources:
    """Return the plan's templates and model, or refuse if they have changed since it was made."""
    now = pin_for_text(plan.tables, Pins())
    for name, pinned in plan.templates.items():
        if now.templates[name].digest != pinned.digest:
            raise Refusal(f"The template {name} has changed since the plan was made. Request a new run.")
    if now.name_model != plan.name_model:
        raise Refusal(
            f"The plan finds names with {plan.name_model or 'no model'}, but here there is {now.name_model or 'none'}. "
            "Give every process the same MASKGOV_NER_MODEL, and request a new run."
        )
    return now.for_text


def open_resources(plan: Plan, key: KeyMaterial, stack: ExitStack) -> tuple[Resources, Assignments]:
    entries = {}
    storages = {}
    for name, pinned in plan.dictionaries.items():
        dictionary = dictionary_at(name, pinned.connection)
        entries[name] = entries_of(dictionary)
        if pinned_dictionary(dictionary, entries[name], key, pinned.connection) != pinned:
            raise Refusal(f"The dictionary {name} has changed since the plan was made. Request a new run.")
    for planned in set(plan.storages.values()):
        storage = named_connection(planned.name, Side.STORAGE)
        planned.refuse_if_changed(storage)
        identify(storage)
        store = stack.enter_context(open_store(storage, StorageProvider))
        storages[planned.name] = stack.enter_context(store.storage())
    assignments = Assignments(storages)

    def assign(storage: str, scope: str, originals: pl.Series, entries: Callable[[], pl.Series]) -> pl.Series:
        return assignments.assign(plan.storages[storage].name, scope, originals, entries)

    return replace(text_resources_of(plan), dictionaries=entries, assign=assign), assignments
