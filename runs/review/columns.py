"""Puts into words what a plan does to each table and column."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from connections.catalogue import Column
from connections.stores.cdc.changes import SIGNATURE
from governance.errors import listing
from masking.columns import ColumnType
from masking.errors import Unmaskable
from masking.examples import invented_value, try_on
from masking.technique import Residue
from rules.treatment import TreatedTable, Treatment
from rules.wording import in_few_words
from runs.handover.expectations import BY_ENGINE
from runs.plan import Plan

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
    in_full: str = ""
    """This is filled only for a rule so long that `sentence` shortens it."""

    @property
    def tone(self) -> str:
        """Return the badge's style, which shows how much of an approver's attention the column needs."""
        if self.outcome in ("Masked", "Removed"):
            return "success"
        return "warning" if self.holds or self.outcome == OUTCOMES[Residue.PART] else ""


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
    partly = [name for name, how in treated.treatments.items() if how.masks and how.keeps_some]
    masked = [name for name, how in treated.treatments.items() if how.masks and name not in partly]
    kept = len(treated.treatments) - len(masked) - len(partly)
    said = []
    if masked:
        said.append(f"masks {listing(masked, 6)}")
    if partly:
        said.append(f"partly masks {listing(partly, 6)}")
    said.append(f"keeps {kept or 'no'} other{'' if kept == 1 else 's'}." if said else "keeps every column.")
    summary = "; ".join(said)
    summary = summary[0].upper() + summary[1:]
    return TableInWords(treated.name, columns, summary, rows)


def _column_in_words(column: Column, how: Treatment | None) -> ColumnInWords:
    if how is None:
        sentence = f"Computed again in the copy, from {listing(column.generated_from or ()) or 'no other column'}."
        return ColumnInWords(column.name, column.type, "", "Computed", sentence)
    example = ""
    if how.masks and how.technique != BY_ENGINE:
        treatment_json = how.model_dump_json(include={"technique", "options", "width"})
        example = _example(treatment_json, ColumnType(kind=column.kind, scale=column.scale))
    holds = how.info_type.label if how.info_type else ""
    sentence = treatment_in_words(how, is_short=True)
    in_full = treatment_in_words(how)
    return ColumnInWords(
        column.name,
        column.type,
        holds,
        OUTCOMES[how.residue],
        sentence,
        how.technique,
        example,
        "" if in_full == sentence else in_full,
    )


def treatment_in_words(how: Treatment, *, is_short: bool = False) -> str:
    sentences = [in_few_words(how) if is_short else how.in_words()]
    if how.subject:
        sentences.append(f"Rows with the same {listing(how.subject)} move together.")
    if how.follows:
        sentences.append(f"Follows {how.follows}.")
    if how.width:
        sentences.append("The column is narrow, so it gets a shorter form than wider columns do.")
    return " ".join(filter(None, [*sentences, exception_in_words(how)]))


def exception_in_words(how: Treatment) -> str:
    found = " and ".join(info_type.label for info_type in how.allow)
    said = []
    if found and (not how.masks or any(s.declaration.is_scanned or s.declaration.has_parts for s in how.walk())):
        said.append(f"May hold {found} that are masked elsewhere.")
    if found and how.masks:
        said.append(f"Its {found} may stay in the schema's own text.")
    if how.reason:
        said.append(f"Reason: “{how.reason}”")
    return " ".join(said)


@lru_cache(maxsize=1000)
def _example(treatment_json: str, column: ColumnType) -> str:
    """Show the rule on an invented value, unless it needs a whole row, a document or a dictionary."""
    how = Treatment.model_validate_json(treatment_json)
    if how.declaration.has_parts or how.declaration.reads or how.declaration.reads_masked:
        return ""
    original = invented_value(how, column.kind)
    try:
        return f"{original} → {try_on(how, original, column, width=how.width) or 'nothing'}"
    except Unmaskable:
        return ""


def objects_in_words(plan: Plan) -> dict[str, list[str]]:
    kinds = defaultdict(list)
    for found in plan.objects:
        if found.kind not in ("table", "role", SIGNATURE):
            kinds[found.kind].append(found.name)
    return dict(kinds)
