"""A plan in plain words, for the people who approve and audit it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from connections.catalogue import Column
from governance.errors import listing
from masking.keys import MaskingKey
from masking.technique import ColumnKind, Context
from rules.treatment import TreatedTable, Treatment
from runs.plan import Plan

# Not a secret, and no copy is made with it: an example must say nothing about real results.
_EXAMPLE_KEY = MaskingKey(bytes(32))
_EXAMPLES_BY_KIND = {ColumnKind.UUID: "5d0c7a1e-93b4-4f62-8a17-c2e49b6d3f08", ColumnKind.DECIMAL: "48213"}


@dataclass(frozen=True)
class ColumnInWords:
    name: str
    type: str
    technique: str
    sentence: str
    example: tuple[str, str] | None = None

    @property
    def is_masked(self) -> bool:
        return self.example is not None


def columns_in_words(treated: TreatedTable) -> list[ColumnInWords]:
    return (
        []
        if treated.empty
        else [_in_words(column, treated.treatments.get(column.name)) for column in treated.table.columns]
    )


def _in_words(column: Column, treatment: Treatment | None) -> ColumnInWords:
    if treatment is None:
        return ColumnInWords(
            column.name,
            column.type,
            "computed",
            f"Computed again in the copy, from {listing(column.generated_from or ()) or 'no column'}.",
        )
    technique = treatment.declaration
    sentences = [technique.summary]
    sentences += [technique.options(**treatment.options).in_words()]
    sentences += [f"The subject is {listing(treatment.subject)}."] if treatment.subject else []
    sentences += [f"Follows {treatment.follows}."] if treatment.follows else []
    sentences += ["The column is narrow, so it gets a shorter form than wider columns do."] if treatment.width else []
    sentences += [exception_in_words(treatment)]
    example = (
        _example(treatment.model_dump_json(include={"technique", "options", "width"}), column.kind)
        if treatment.masks
        else None
    )
    return ColumnInWords(column.name, column.type, treatment.technique, " ".join(filter(None, sentences)), example)


def exception_in_words(treatment: Treatment) -> str:
    found = " and ".join(info_type.label for info_type in treatment.allow)
    allowed = (
        f"Its {found} may stay in the schema's own text."
        if treatment.masks
        else f"May hold {found} that are masked elsewhere."
    )
    return " ".join(
        filter(None, [allowed if found else "", f"Reason: “{treatment.reason}”" if treatment.reason else ""])
    )


@lru_cache(maxsize=1000)
def _example(treatment_json: str, kind: ColumnKind) -> tuple[str, str]:
    treatment = Treatment.model_validate_json(treatment_json)
    technique = treatment.declaration
    original = _EXAMPLES_BY_KIND.get(kind, technique.example)
    masked = technique.apply(
        pl.Series([original]), technique.options(**treatment.options), Context(_EXAMPLE_KEY, kind, treatment.width)
    )
    return original, masked.item() or "no value"


def objects_in_words(plan: Plan) -> dict[str, list[str]]:
    kinds = defaultdict(list)
    for found in plan.objects:
        if found.kind not in ("table", "role"):
            kinds[found.kind].append(found.name)
    return dict(kinds)
