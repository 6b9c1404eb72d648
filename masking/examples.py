"""Shows what a rule does to one value."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from masking.columns import ColumnKind, ColumnType
from masking.context import Context, MaskedColumn, Resources
from masking.keys import KeyMaterial
from masking.step import MaskingStep

# Not a secret, and no copy is made with it: an example must say nothing about real results.
_THROWAWAY_KEY = KeyMaterial(bytes(32))
_BY_KIND = {ColumnKind.UUID: "5d0c7a1e-93b4-4f62-8a17-c2e49b6d3f08", ColumnKind.DECIMAL: "48213"}


@dataclass(frozen=True)
class TypedRow:
    """This is a row that a user typed in. Each column's text serves as both its original and its masked value."""

    columns: Mapping[str, pl.Series]

    def original(self, name: str) -> pl.Series:
        return self.columns[name]

    masked = text = original

    def kind(self, name: str) -> ColumnKind:
        return ColumnKind.TEXT

    def masked_columns(self) -> list[MaskedColumn]:
        return []


def invented_value(step: MaskingStep, kind: ColumnKind) -> str:
    return _BY_KIND.get(kind, step.declaration.example)


def try_on(
    step: MaskingStep,
    value: str,
    column: ColumnType,
    *,
    width: int | None = None,
    others: Mapping[str, str | None] | None = None,
    resources: Resources | None = None,
) -> str | None:
    """Mask one value with a throwaway key. Raise Unmaskable if the rule cannot mask it."""
    row = TypedRow({name: pl.Series([text], dtype=pl.String) for name, text in (others or {}).items()})
    context = Context(_THROWAWAY_KEY, column, width, row=row, resources=resources or Resources())
    result: str | None = step.apply(pl.Series([value]), context).item()
    return result
