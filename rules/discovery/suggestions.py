"""Chooses a rule that suits what a column holds, and that its type, keys and the source's profiles allow."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from connections.catalogue import Catalogue, Column, Table
from masking.columns import NUMBERS, ColumnKind
from masking.detectors import DETECTORS
from masking.info_types import InfoType
from masking.step import MaskingStep, WrittenRule, spelt_out
from rules.discovery.decision import widest
from rules.discovery.field_rules import with_usual_options
from rules.resolution.profiles import failures
from rules.resolution.suitability import unsuitable
from rules.rule import Rule
from rules.treatment import TreatedTable, Treatment

_CONSTANTS = {
    **dict.fromkeys(NUMBERS, "0"),
    ColumnKind.BOOLEAN: "false",
    ColumnKind.DATE: "2000-01-01",
    ColumnKind.JSON: "{}",
    ColumnKind.IP_ADDRESS: "192.0.2.1",
    ColumnKind.UUID: "00000000-0000-0000-0000-000000000000",
}
_BY_TYPE = {"macaddr": "00:00:00:00:00:00", "point": "(0,0)", "xml": "", "tsvector": "", "hstore": ""}
_KEPT = Treatment(technique="keep")


def usual_rule(info_type: InfoType) -> WrittenRule:
    if info_type == InfoType.AUTH_TOKEN:
        return "token"
    return with_usual_options(DETECTORS[info_type].technique) if info_type in DETECTORS else "key"


@dataclass(frozen=True)
class Suggester:
    catalogue: Catalogue
    profiles: Sequence[str]

    def first_that_works(
        self,
        table: Table,
        column: Column,
        info_type: InfoType | None,
        wish: WrittenRule,
        failed: Collection[WrittenRule] = (),
    ) -> WrittenRule | None:
        """Return the wanted rule if it works, or else the nearest rule that masks and has not failed."""
        keyed = {name: _KEPT for key in table.unique_keys for name in key.columns}
        for written in self._candidates(table, column, _widened(wish) if self.profiles else wish):
            if written in failed:
                continue
            rule = Rule.parse(written)
            own_subject = (rule.options["subject"],) if "subject" in rule.options else None
            subject = own_subject or tuple(name for name in table.primary_key if name != column.name)
            how = Treatment(**rule.model_dump(), info_type=info_type, subject=subject)
            in_keys = TreatedTable(table=table, treatments=keyed | {column.name: how})
            alone = TreatedTable(table=table, treatments={column.name: how})
            if not any(unsuitable(in_keys)) and not any(any(failures(name, [alone])) for name in self.profiles):
                return written
        return None

    def _candidates(self, table: Table, column: Column, wish: WrittenRule) -> Iterator[WrittenRule]:
        choice = self.catalogue.choices.get(table.name, {}).get(column.name)
        options = spelt_out(wish)
        if choice is None:
            yield wish
            if options["technique"] == "date_shift":
                yield from _other_shifts(table, column, options)
            if options["technique"] == "case" and not column.nullable:
                wish = _without_nulls(options, column)
                yield wish
            if wish != "nullify":
                yield _one_to_one(wish)
                yield from ("key",) if column.kind in NUMBERS else ("scramble", "key", "document", "token")
        yield "nullify"
        constant = "withheld"[: column.max_length] if column.kind == ColumnKind.TEXT else _CONSTANTS.get(column.kind)
        by_type = "\\x" if column.is_binary else _BY_TYPE.get(column.type.rpartition(".")[2].removesuffix("[]"))
        for value in (choice, constant, by_type):
            if value is not None:
                yield {"technique": "constant", "value": value}
        yield "key"


def _other_shifts(table: Table, column: Column, options: dict[str, object]) -> Iterator[WrittenRule]:
    """Yield other rules for a date that cannot be shifted as wanted.

    In a unique key, dates stay apart if those of one subject move alike. Near a check's bound, they must move less.
    """
    plain = {name: value for name, value in options.items() if name != "by_value"}
    for key in table.unique_keys:
        if column.name in key.columns:
            yield from (plain | {"subject": name} for name in key.columns if name != column.name)
    yield options | {"days": 30}
    yield {"technique": "generalize", "to": "month"} | {n: options[n] for n in ("order", "form") if n in options}


def _without_nulls(case: dict[str, Any], column: Column) -> WrittenRule:
    blank = {"technique": "constant", "value": "\\x" if column.is_binary else _CONSTANTS.get(column.kind, "")}
    branches = [branch | {"then": blank} if branch["then"] == "nullify" else branch for branch in case["when"]]
    return case | {"when": branches}


def _one_to_one(rule: WrittenRule) -> WrittenRule:
    options = spelt_out(rule)
    if MaskingStep.parse(rule).declaration.one_to_one:
        return rule
    if options["technique"] == "case":
        branches = [branch | {"then": _one_to_one(branch["then"])} for branch in options["when"]]
        return options | {"when": branches, "else": "key"}
    if options["technique"] == "redact":
        return options | {"own_values": False, "distinct": True}
    parts = [spelt_out(part) for part in options.get("paths", {}).values()]
    if parts and all(part["technique"] == "redact" for part in parts):
        scope = widest(*(part.get("scope", "prose") for part in parts))
        return {"technique": "redact", "scope": scope, "own_values": False, "distinct": True}
    return "key"


def _widened(rule: WrittenRule) -> WrittenRule:
    """Return the rule with its widest scope, since a profile asks that text be searched for all that it may hold."""
    options = spelt_out(rule)
    if options["technique"] == "redact" and "scope" in options:
        return options | {"scope": "prose"}
    if options["technique"] == "case":
        branches = [
            branch | {"then": _widened(with_usual_options("redact") if branch["then"] == "keep" else branch["then"])}
            for branch in options["when"]
        ]
        return options | {"when": branches} if options["else"] == "document" else rule
    return rule
