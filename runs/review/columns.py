"""What a plan does to each table and column."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from connections.catalogue import Column
from governance.errors import listing
from masking.keys import MaskingKey
from masking.technique import ColumnKind, Context, Residue
from rules.treatment import TreatedTable, Treatment
from runs.plan import Plan

# Not a secret, and no copy is made with it: an example must say nothing about real results.
_EXAMPLE_KEY = MaskingKey(bytes(32))
_EXAMPLES_BY_KIND = {ColumnKind.UUID: "5d0c7a1e-93b4-4f62-8a17-c2e49b6d3f08", ColumnKind.DECIMAL: "48213"}
OUTCOMES = {
    Residue.NOTHING: "Removed",
    Residue.SUBSTITUTE: "Masked",
    Residue.PSEUDONYM: "Masked",
    Residue.PART: "Partly masked",
    Residue.ALL: "Kept",
}


@dataclass(frozen=True)
class ColumnInWords:
    name: str
    type: str
    holds: str
    outcome: str
    sentence: str
    technique: str = ""
    example: str = ""

    @property
    def tone(self) -> str:
        """How much of an approver's attention it needs."""
        if self.outcome in ("Masked", "Removed"):
            return "success"
        return "warning" if self.holds or self.example else ""


@dataclass(frozen=True)
class TableInWords:
    name: str
    columns: list[ColumnInWords]
    summary: str
    rows: int | None = None


def tables_in_words(plan: Plan, row_estimates: dict[str, int] | None = None) -> list[TableInWords]:
    return [_table_in_words(treated, (row_estimates or {}).get(treated.name)) for treated in plan.tables]


def _table_in_words(treated: TreatedTable, rows: int | None) -> TableInWords:
    if treated.empty:
        return TableInWords(treated.name, [], "Copied without any of its rows.")
    columns = [_column_in_words(column, treated.treatments.get(column.name)) for column in treated.table.columns]
    masked = [name for name, how in treated.treatments.items() if how.masks]
    kept = len(treated.treatments) - len(masked)
    summary = (
        f"Masks {listing(masked, 6)}; keeps {kept or 'no'} other{'' if kept == 1 else 's'}."
        if masked
        else "Keeps every column."
    )
    return TableInWords(treated.name, columns, summary, rows)


def _column_in_words(column: Column, how: Treatment | None) -> ColumnInWords:
    if how is None:
        sentence = f"Computed again in the copy, from {listing(column.generated_from or ()) or 'no other column'}."
        return ColumnInWords(column.name, column.type, "", "Computed", sentence)
    example = _example(how.model_dump_json(include={"technique", "options", "width"}), column.kind) if how.masks else ""
    holds = how.info_type.label if how.info_type else ""
    return ColumnInWords(
        column.name, column.type, holds, OUTCOMES[how.residue], treatment_in_words(how), how.technique, example
    )


def treatment_in_words(how: Treatment) -> str:
    technique = how.declaration
    sentences = [technique.summary, technique.options(**how.options).in_words()]
    sentences += [f"Rows with the same {listing(how.subject)} move together."] if how.subject else []
    sentences += [f"Follows {how.follows}."] if how.follows else []
    sentences += ["The column is narrow, so it gets a shorter form than wider columns do."] if how.width else []
    return " ".join(filter(None, [*sentences, exception_in_words(how)]))


def exception_in_words(how: Treatment) -> str:
    found = " and ".join(info_type.label for info_type in how.allow)
    allowed = (
        f"Its {found} may stay in the schema's own text."
        if how.masks
        else f"May hold {found} that are masked elsewhere."
    )
    return " ".join(filter(None, [allowed if found else "", f"Reason: “{how.reason}”" if how.reason else ""]))


@lru_cache(maxsize=1000)
def _example(treatment_json: str, kind: ColumnKind) -> str:
    how = Treatment.model_validate_json(treatment_json)
    technique = how.declaration
    original = _EXAMPLES_BY_KIND.get(kind, technique.example)
    masked = technique.apply(
        pl.Series([original]), technique.options(**how.options), Context(_EXAMPLE_KEY, kind, how.width)
    )
    return f"{original} → {masked.item() or 'nothing'}"


def objects_in_words(plan: Plan) -> dict[str, list[str]]:
    kinds = defaultdict(list)
    for found in plan.objects:
        if found.kind not in ("table", "role"):
            kinds[found.kind].append(found.name)
    return dict(kinds)
