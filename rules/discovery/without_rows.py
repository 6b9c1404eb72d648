"""Suggests rules from names and types alone, for a database that has its tables but no rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from connections.catalogue import Catalogue, Column, Table
from connections.names import Place
from connections.stores.reading import Reader, TableScan
from governance.errors import listing
from masking.columns import NUMBERS, ColumnKind
from masking.step import WrittenRule
from rules.discovery.decision import redaction
from rules.discovery.explaining import is_named_as_id
from rules.discovery.finding import Finding
from rules.discovery.scanning import Scanner
from rules.discovery.suggestions import Suggester
from rules.resolution.resolver import Resolution
from rules.rule import EMPTY, Rule, WrittenTable

_PLAIN_KINDS = {*NUMBERS, ColumnKind.BOOLEAN, ColumnKind.DATE, ColumnKind.UUID}
_MEASURE_TYPE = re.compile(r"(?:time|interval|money|year|bit)\b|\w+range\b", re.IGNORECASE)
_LONGEST_CODE = 32
"""Longer text has room for prose, so it is not kept on the strength of its name."""


@dataclass(frozen=True)
class SuggestedRule:
    rule: WrittenRule
    reason: str
    needs_review: bool = False
    """If this is true, the rule may let personal data through, and only a person can tell."""


@dataclass
class SuggestedRules:
    columns: dict[Place, SuggestedRule] = field(default_factory=dict)
    empty: dict[str, str] = field(default_factory=dict)
    """These tables are better copied without their rows, each for this reason."""


class _NoRows(Reader):
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    def read(self, scan: TableScan) -> Iterator[pl.DataFrame]:
        return iter(())

    def decode(self, cells: pl.Series, column: Column) -> pl.Series:
        return cells

    def interrupt(self) -> None:
        """Nothing ever waits."""


class NameAdvice:
    """This suggests the rules that a resolution lacks. With no values to go by, it keeps less than a draft does."""

    def __init__(
        self, catalogue: Catalogue, ruleset: Mapping[str, WrittenTable], resolution: Resolution, profiles: Sequence[str]
    ) -> None:
        self._catalogue = catalogue
        self._ruleset = ruleset
        self._resolution = resolution
        self._matched = resolution.matched
        self._suggester = Suggester(catalogue, profiles)
        self._has_masked_keys = any(
            how.masks and name in treated.table.primary_key
            for treated in resolution.tables
            for name, how in treated.treatments.items()
        )

    def suggestions(self) -> SuggestedRules:
        tables = tuple(table for table in self._catalogue.tables if self._resolution.unruled(table.name))
        lacking = self._catalogue.model_copy(update={"tables": tables})
        scanner = Scanner(_NoRows(lacking), self._suggester.profiles, lambda done: None)
        scanner.scan()
        suggested = SuggestedRules()
        for table in tables:
            unruled = self._resolution.unruled(table.name)
            columns = [column for column in table.stored_columns if column.name in unruled]
            findings = [scanner.findings[Place(table.name, column.name)] for column in columns]
            if why := self._why_empty(table, findings[0]):
                suggested.empty[table.name] = why
                continue
            for column, found in zip(columns, findings, strict=True):
                if suggestion := self._suggestion(table, column, found):
                    suggested.columns[Place(table.name, column.name)] = suggestion
        return suggested

    def _why_empty(self, table: Table, found: Finding) -> str:
        """Return why a new table is better copied empty, if it is and no other table needs its rows."""
        keys = (key for other in self._catalogue.tables if other.name != table.name for key in other.foreign_keys)
        if table.name in self._matched.written_names or any(key.parent == table.name for key in keys):
            return ""
        for column in table.columns:
            if not column.nullable and (parent := self._empty_parent_of(table, column)):
                return f"Its rows refer to {parent}, which is copied empty."
        return f"It seems to hold {found.table_holds}." if found.table_holds else ""

    def _empty_parent_of(self, table: Table, column: Column) -> str | None:
        parents = (key.parent for key in table.foreign_keys if column.name in key.columns)
        return next((parent for parent in parents if parent in self._matched.empty), None)

    def _suggestion(self, table: Table, column: Column, found: Finding) -> SuggestedRule | None:
        if parent := self._empty_parent_of(table, column):
            why = f"It refers to {parent}, which is copied empty."
            return SuggestedRule("nullify", why) if column.nullable else None
        own = self._by_name_and_type(table, column, found)
        keeps_some = own is None or Rule.parse(own.rule).keeps_some
        lost = self._lost_masks(table, column) if keeps_some else {}
        is_only_new_column = len(self._resolution.unruled(table.name)) == 1
        renamed = [(rule, f"It may be {name} under a new name.") for name, rule in lost.items() if is_only_new_column]
        for rule, why in [*self._rules_elsewhere(table, column), *renamed]:
            if rule.masks and rule.declaration.takes(column):
                bare = rule.model_copy(update={"allow": (), "reason": ""})  # those were granted to another column
                return self._fitted(table, column, bare.as_written(), why)
        if own and lost:
            return SuggestedRule(own.rule, f"{own.reason} It may be the masked {listing(lost)}.", needs_review=True)
        return own

    def _lost_masks(self, table: Table, column: Column) -> dict[str, Rule]:
        """Return the masks of the table's columns that are gone, and that this one may be under a new name."""
        return {
            place.column: rule
            for place, rule in self._matched.absent_columns.items()
            if place.table == table.name and rule.masks and rule.declaration.takes(column)
        }

    def _rules_elsewhere(self, table: Table, column: Column) -> Iterator[tuple[Rule, str]]:
        """Yield the column's rules in a parent that the job leaves out, and in a like table that is gone."""
        for key in table.foreign_keys:
            rules = self._ruleset.get(key.parent, {})
            parent_column = dict(zip(key.columns, key.parent_columns, strict=True)).get(column.name, "")
            if rules != EMPTY and parent_column in rules:
                yield Rule.parse(rules[parent_column]), f"It refers to {key.parent}, which has this rule."
        if table.name not in self._matched.written_names:
            names = {one.name for one in table.columns}
            for name, lost in self._matched.absent_tables.items():
                if column.name in lost and len(names & lost.keys()) > len(lost) / 2:
                    yield lost[column.name], f"The table may be {name} under a new name."

    def _by_name_and_type(self, table: Table, column: Column, found: Finding) -> SuggestedRule | None:
        if found.suggestion is None:
            return None
        reason = f"It may refer to {found.references[0].parent_in_words}." if found.references else found.reason
        if found.suggestion == "keep":
            return self._instead_of_keeping(table, column, reason)
        if Rule.parse(found.suggestion).keeps_some:
            return SuggestedRule(found.suggestion, f"{reason} What is not found in it stays.", needs_review=True)
        return SuggestedRule(found.suggestion, reason)

    def _instead_of_keeping(self, table: Table, column: Column, reason: str) -> SuggestedRule | None:
        if column.name in self._catalogue.choices.get(table.name, {}):
            return SuggestedRule("keep", "It allows only a few values.")
        if self._has_masked_keys and is_named_as_id(column.name) and table.primary_key != (column.name,):
            hint = " If it holds a masked key, add a reference."
        else:
            hint = ""
        if column.kind in _PLAIN_KINDS or (column.kind == ColumnKind.OTHER and _MEASURE_TYPE.match(column.type)):
            return SuggestedRule("keep", reason + hint, needs_review=bool(hint))
        if column.kind == ColumnKind.OTHER:
            return self._fitted(table, column, "nullify", f"Its type, {column.type}, does not say what it will hold.")
        if column.max_length and column.max_length <= _LONGEST_CODE:
            return SuggestedRule("keep", f"Only its name says that it is not personal.{hint}", needs_review=True)
        why = f"It has room for free text. If it holds only codes or categories, keep it.{hint}"
        return self._fitted(table, column, redaction("prose"), why)

    def _fitted(self, table: Table, column: Column, wish: WrittenRule, why: str) -> SuggestedRule | None:
        rule = self._suggester.first_that_works(table, column, None, wish)
        return SuggestedRule(rule, why, needs_review=True) if rule else None
