"""Says what a plan expects a Delphix engine to do with each column. None of maskgov's techniques runs."""

from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum
from functools import cached_property

from masking.options import BaseOptions
from masking.technique import Residue, Technique
from masking.techniques.keep import KEEP
from rules.treatment import TreatedTable, Treatment

BY_ENGINE = "delphix"


class Expectation(StrEnum):
    CHANGE = "change"
    CHANGE_PARTS = "change parts"
    REMOVE = "remove"


_CHANGE = replace(
    KEEP,
    name=BY_ENGINE,
    summary="The Delphix engine must change these values. How it does so is set there.",
    reveals="Whatever the engine leaves.",
    residue=Residue.PSEUDONYM,
    is_scanned=False,
)
_DECLARATIONS = {
    Expectation.CHANGE: _CHANGE,
    Expectation.CHANGE_PARTS: replace(
        _CHANGE,
        summary="The Delphix engine must change some of this, and may leave the rest. What it changes is set there.",
        residue=Residue.PART,
    ),
    Expectation.REMOVE: replace(
        _CHANGE, summary="The Delphix engine must leave the column empty.", residue=Residue.NOTHING, gives_null=True
    ),
}


class EngineTreatment(Treatment, frozen=True):
    @cached_property
    def settings(self) -> BaseOptions:
        return BaseOptions()

    @cached_property
    def declaration(self) -> Technique:
        return _DECLARATIONS[expectation_of(self)]


def expectation_of(how: Treatment) -> Expectation:
    return Expectation(how.options["must"])


def _handed_over(how: Treatment) -> Treatment:
    if not how.masks:
        return kept(how)
    declared = how.declaration
    is_partial = declared.finds or any(not step.masks for step in how.walk()) or declared.has_parts
    if declared.gives_null:
        expectation = Expectation.REMOVE
    elif is_partial:
        expectation = Expectation.CHANGE_PARTS
    else:
        expectation = Expectation.CHANGE
    return EngineTreatment(**dict(kept(how)) | {"technique": BY_ENGINE, "options": {"must": expectation.value}})


def kept(how: Treatment) -> Treatment:
    said = {name: getattr(how, name) for name in ("allow", "reason", "follows", "info_type")}
    return Treatment(technique=KEEP.name, **said)


def handed_over(tables: Iterable[TreatedTable]) -> list[TreatedTable]:
    """Return the tables with each masking technique replaced by what is expected of the engine."""
    return [
        treated.model_copy(update={"treatments": {name: _handed_over(how) for name, how in treated.treatments.items()}})
        for treated in tables
    ]


def all_kept(treated: TreatedTable) -> TreatedTable:
    return treated.model_copy(update={"treatments": {name: kept(how) for name, how in treated.treatments.items()}})


def with_engine_treatments(treated: TreatedTable) -> TreatedTable:
    """Restore the class of the engine's treatments, which a stored plan gives back as plain ones."""
    own = {
        name: EngineTreatment(**{field: getattr(how, field) for field in Treatment.model_fields})
        for name, how in treated.treatments.items()
        if how.technique == BY_ENGINE
    }
    return treated.model_copy(update={"treatments": treated.treatments | own}) if own else treated
