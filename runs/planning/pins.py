"""Pins the dictionaries, storage, templates and model that a plan uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from connections.models import Connection, Side
from connections.services import aliases_of, identify, named_connection
from connections.stores.base import overlap
from governance.audit.chain import subject_of
from governance.errors import Problems, Refusal, collecting
from masking.context import Resources
from masking.keys import KeyMaterial
from masking.techniques.substitute import BUILT_IN, built_in, contents_digest
from rules.dictionaries import dictionary_at, entries_of
from rules.inspection.redaction import redactions, templates_and_model_for, text_resources
from rules.inspection.services import digest_of
from rules.models import Dictionary
from rules.resolution.substitutions import substitutions_in, unfit_dictionaries
from rules.treatment import TreatedTable
from runs.jobs.parameters import BoundJob
from runs.plan import Endpoint, PinnedDictionary, PinnedTemplate


@dataclass
class Pins:
    dictionaries: dict[str, PinnedDictionary] = field(default_factory=dict)
    storages: dict[str, Endpoint] = field(default_factory=dict)
    templates: dict[str, PinnedTemplate] = field(default_factory=dict)
    name_model: str = ""
    for_text: Resources = field(default_factory=Resources)
    inputs: list[str] = field(default_factory=list)
    sources: list[Connection] = field(default_factory=list)
    """These sources' values reach the copy through a dictionary, so their demands hold for the plan too."""


def pin(
    tables: Sequence[TreatedTable], bound: BoundJob, key: KeyMaterial, target_identity: str, problems: Problems
) -> Pins:
    """Record the dictionaries, storage, templates and model that the rules use, and add their faults to `problems`."""
    uses = substitutions_in(tables)
    pins = Pins()
    entries = {name: built_in(name) for name in BUILT_IN}
    for name in sorted({options.dictionary for _, _, options in uses} - set(BUILT_IN)):
        with collecting(problems, f"Dictionary {name}"):
            dictionary = dictionary_at(name, bound.dictionary_connection)
            entries[name] = entries_of(dictionary)
            pins.dictionaries[name] = pinned_dictionary(dictionary, entries[name], key, bound.dictionary_connection)
            pins.inputs += map(subject_of, filter(None, [dictionary, dictionary.connection]))
            if dictionary.connection:
                pins.sources += aliases_of(dictionary.connection, identify(dictionary.connection).identity)
    for name in sorted({options.storage or "" for _, _, options in uses if options.unique}):
        with collecting(problems, f"Storage {bound.storage_connection or name}".strip()):
            if not (bound.storage_connection or name):
                raise Refusal(
                    "A unique substitution needs one. Name it in the rule, or as the job's storage_connection."
                )
            storage = named_connection(bound.storage_connection or name, Side.STORAGE)
            if overlap(identify(storage).identity, target_identity):
                raise Refusal("It is in the target, whose readers must not have it. Point it somewhere else.")
            pins.storages[name] = Endpoint.of(storage)
            pins.inputs.append(subject_of(storage))
    with collecting(problems):
        pin_for_text(tables, pins)
    problems += unfit_dictionaries(uses, entries)
    return pins


def pin_for_text(tables: Sequence[TreatedTable], pins: Pins) -> Pins:
    templates, model = templates_and_model_for(
        redactions(how for treated in tables for how in treated.treatments.values())
    )
    pins.name_model = str(model or "")
    pins.for_text = text_resources(templates, model)
    for name, template in sorted(templates.items()):
        pins.templates[name] = PinnedTemplate(words=template.content.in_words(), digest=digest_of(template.document))
        pins.inputs.append(subject_of(template))
    return pins


def pinned_dictionary(dictionary: Dictionary, entries: pl.DataFrame, key: KeyMaterial, chosen: str) -> PinnedDictionary:
    origin = f"{dictionary.table} of {Endpoint.of(dictionary.connection).in_words}" if dictionary.connection else ""
    return PinnedDictionary(
        origin=origin, entries=len(entries), digest=contents_digest(entries, key), connection=chosen if origin else ""
    )
