"""Defines the fields in which a job's subset is built, one for each of its settings."""

import json
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any

from django import forms

from connections.models import Inventory
from governance.errors import Refusal, validating
from runs.models import Job
from runs.subset.settings import Subset

_Row = dict[str, str]
_START = {"name": "Table", "percent": "Percent", "rows": "Most rows", "where": "Condition"}
_CONDITION = {"name": "Table", "where": "Condition"}


def _as_text(rows: Iterable[_Row]) -> str:
    """Return one text for the same rows, whether they were stored or posted. The guard of stale saves compares it."""
    filled = [{part: cell.replace("\r\n", "\n") for part, cell in row.items() if cell.strip()} for row in rows]
    return json.dumps([row for row in filled if row], ensure_ascii=False) if any(filled) else ""


def _as_rows(text: str | None) -> list[_Row]:
    try:
        rows = json.loads(text or "[]")
        return [{part: str(cell) for part, cell in row.items()} for row in rows]
    except (ValueError, TypeError, AttributeError):
        raise Refusal("This page is damaged. Open it again.") from None


class RowsWidget(forms.Widget):
    template_name = "admin/runs/job/subset_rows.html"
    use_fieldset = True

    def __init__(self, parts: Mapping[str, str], example: str) -> None:
        super().__init__()
        self.parts = parts
        self.example = example
        self.suggestions: list[str] = []

    def value_from_datadict(self, data: Any, files: Any, name: str) -> str:
        if name in data:  # after a stale save, these are the other person's rows
            return str(data[name])
        columns = [data.getlist(f"{name}-{part}") for part in self.parts]
        return _as_text(dict(zip(self.parts, cells, strict=True)) for cells in zip_longest(*columns, fillvalue=""))

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        rows = [
            [(part, label, row.get(part, "")) for part, label in self.parts.items()] for row in _as_rows(value) or [{}]
        ]
        return {"name": name, "rows": rows, "example": self.example, "suggestions": self.suggestions}


class SubsetField(forms.Field):
    """This field has a row for each entry of one setting, and cleans to that setting as a policy writes it."""

    def __init__(self, setting: str, parts: Mapping[str, str], example: str = "", **options: Any) -> None:
        super().__init__(required=False, widget=RowsWidget(parts, example), **options)
        self.setting = setting
        self._parts = parts

    def text_of(self, subset: Subset) -> str:
        written = subset.as_written().get(self.setting, {})
        rows = []
        for name in written:
            entry = written[name] if isinstance(written, dict) else {}
            cells = {"name": name, **({"where": entry} if isinstance(entry, str) else entry)}
            rows.append({part: _cell_in_text(cells[part]) for part in self._parts if part in cells})
        return _as_text(rows)

    def clean(self, value: Any) -> Any:
        entries: dict[str, Any] = {}
        problems = []
        for row in _as_rows(value):
            name = row.pop("name", "")
            if not name:
                problems.append("A row has no table. Name one, or remove the row.")
            elif name in entries and "where" in self._parts:
                problems.append(f"{name} has two rows. Join their conditions in one, with AND or OR.")
            elif self._parts == _CONDITION and not row:
                problems.append(f"{name} has no condition. Write one, or remove the row.")
            else:
                entries[name] = row["where"] if self._parts == _CONDITION else row
        written = entries if "where" in self._parts else list(entries)
        try:
            with validating():
                Subset.model_validate({self.setting: written})
        except Refusal as refusal:
            problems += [problem.removeprefix(f"{self.setting}.") for problem in refusal.problems]
        if problems:
            raise forms.ValidationError(problems)
        return written


def _cell_in_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _fields() -> dict[str, SubsetField]:
    fields = [
        SubsetField(
            "start",
            _START,
            "country = 'NL', or id = $customer",
            label="Start from",
            help_text="The rows that are wanted. Whatever refers to them comes along, and so does every row that a "
            "copied one refers to. Only the table is required. A $name is asked for with each request.",
        ),
        SubsetField(
            "filter",
            _CONDITION,
            "placed >= CURRENT_DATE - 90",
            label="Filter what comes along",
            help_text="A row comes along only if it meets this. One that a copied row needs is copied all the same.",
        ),
        SubsetField(
            "exclude",
            _CONDITION,
            "erased_at IS NOT NULL",
            label="Exclude",
            help_text="These rows never leave, and nor does any row that refers to them.",
        ),
        SubsetField(
            "cut",
            {"name": "Column"},
            label="Cut references",
            help_text="A nullable column, as table.column, that is not followed. It becomes NULL where its parent "
            "is not copied.",
        ),
        SubsetField(
            "whole",
            {"name": "Table"},
            label="Copy whole",
            help_text="Tables that have no mask of their own and lead to no start table are whole anyway.",
        ),
        SubsetField(
            "needed",
            {"name": "Table"},
            label="Copy only what is needed",
            help_text="Tables that would be whole, and should get only the rows that copied ones refer to.",
        ),
    ]
    return {f"subset_{field.setting}": field for field in fields}


SUBSET_FIELDS = _fields()


def suggested_names(job: Job) -> tuple[list[str], list[str]]:
    """Return the tables and the referring columns that are known without asking the source, which may be down."""
    ruleset = job.ruleset
    source_id = job.source_id or (ruleset.source_id if ruleset else None)
    inventory = Inventory.objects.filter(connection=source_id).first() if source_id else None
    tables = inventory.catalogue.tables if inventory else ()
    columns = [
        f"{table.name}.{column.name}"
        for table in tables
        for column in table.stored_columns
        if column.nullable and any(column.name in key.columns for key in table.foreign_keys)
    ]
    names = [table.name for table in tables]
    if ruleset:
        names = names or list(ruleset.written)
        columns += [str(child) for reference in ruleset.written_references for child, _ in reference.pairs]
    return sorted(names), sorted(set(columns))
