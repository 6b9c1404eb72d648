"""Turns a rule into form controls, and posted controls into a rule. Techniques' declarations supply the controls.

A control's name is a prefix, what it sets, a colon and the column: `partial.visible:phone`. The prefix is empty for the
column's own rule, and says where an inner one stands: `case.else.` or `case.when.2.`. A list also posts its entries'
numbers, in order, under its own name. `rules.js` names the controls that it adds in the same way.
"""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any

from django.http import QueryDict

from masking.step import spelt_out
from masking.technique import Technique
from masking.techniques import TECHNIQUES
from masking.techniques.fixed import CONSTANT
from masking.techniques.keep import KEEP

_DEEPEST = 6
"""This is one more than rules may be nested, so that a deeper rule is refused and not cut short."""
_FIRST_CHOICE = "scramble"


class OptionKind(StrEnum):
    VALUE = "value"
    RULE = "rule"
    BRANCHES = "branches"
    PATHS = "paths"


@dataclass(frozen=True)
class Option:
    technique: str
    name: str
    description: str
    default: str
    choices: list[str]
    holds: OptionKind

    @property
    def label(self) -> str:
        return {"sql": "SQL", "domain": "Key domain"}.get(self.name) or self.name.replace("_", " ").capitalize()


@cache
def options_of(technique: str) -> list[Option]:
    if technique not in TECHNIQUES:
        return []
    declared = TECHNIQUES[technique]
    options = []
    for name, field in declared.options.model_json_schema()["properties"].items():
        variants = field.get("anyOf", [field])
        choices = [choice for variant in variants for choice in variant.get("enum", [])]
        if any(variant.get("type") == "boolean" for variant in variants):
            choices += [_as_text(choice) for choice in (True, False) if choice is not field["default"]]
        holds = _kind_of(variants[0])
        hint = _hint(declared, name, field.get("default"), has_example=holds == OptionKind.VALUE and not choices)
        options.append(Option(technique, name, field["description"], hint, choices, holds))
    return sorted(options, key=lambda option: option.name == "domain")


def _kind_of(schema: dict[str, Any]) -> OptionKind:
    if "$ref" in schema:
        return OptionKind.RULE
    if "$ref" in schema.get("items", {}):
        return OptionKind.BRANCHES
    return OptionKind.PATHS if schema.get("type") == "object" else OptionKind.VALUE


def _hint(declared: Technique, name: str, default: object, *, has_example: bool) -> str:
    if isinstance(default, dict):
        return str(default.get("technique", ""))
    example = _as_text((declared.example_options or {}).get(name)) if has_example else ""
    return _as_text(default) or (example and f"For example: {example}")


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


@dataclass(frozen=True)
class RuleControls:
    prefix: str
    rule: dict[str, Any]

    @property
    def technique(self) -> str:
        return str(self.rule.get("technique", ""))

    @property
    def options(self) -> list["Control"]:
        return [
            Control(option, f"{self.prefix}{option.technique}.{option.name}", self.rule.get(option.name))
            for option in options_of(self.technique)
        ]


@dataclass(frozen=True)
class EntryControls:
    """Holds the controls of one branch of a `case`, or of one path. `key` is the condition or the path."""

    number: int
    key: str
    inner: RuleControls


@dataclass(frozen=True)
class Control:
    option: Option
    name: str
    written: Any

    @property
    def value(self) -> str:
        return _as_text(self.written)

    @property
    def is_long(self) -> bool:
        """Return whether the value needs a text area. A one-line input would drop a line break."""
        return self.option.name == "sql" or "\n" in self.value

    @property
    def inner(self) -> RuleControls:
        return RuleControls(f"{self.name}.", spelt_out(self.written or {}))

    @property
    def entries(self) -> list[EntryControls]:
        if self.option.holds == OptionKind.BRANCHES:
            pairs = [(branch.get("if", ""), branch["then"]) for branch in self.written or ()] or [("", _FIRST_CHOICE)]
        else:
            pairs = list(self.written.items()) if isinstance(self.written, dict) else self.written or []
        return [
            EntryControls(number, key, RuleControls(f"{self.name}.{number}.", spelt_out(rule)))
            for number, (key, rule) in enumerate(pairs)
        ]


class BlankControls:
    """Holds the blank controls that the page's script copies when a technique is chosen or an entry is added."""

    techniques = [(found, RuleControls("", {"technique": name})) for name, found in TECHNIQUES.items()]
    entry = EntryControls(0, "", RuleControls("", {"technique": _FIRST_CHOICE}))


def rule_from(form: QueryDict, column: str) -> dict[str, Any]:
    exceptions = {"allow": form.getlist(f"allow:{column}"), "reason": form.get(f"reason:{column}")}
    return _Posted(form, column).rule("", 1) | exceptions


@dataclass(frozen=True)
class _Posted:
    """Reads all that was typed, right or wrong, so that a refused page can show it again."""

    form: QueryDict
    column: str

    def text(self, name: str) -> str:
        return self.form.get(f"{name}:{self.column}", "").replace("\r\n", "\n")

    def rule(self, prefix: str, depth: int) -> dict[str, Any]:
        technique = self.text(f"{prefix}technique")
        rule: dict[str, Any] = {"technique": technique}
        if depth <= _DEEPEST:
            for option in options_of(technique):
                if value := self._option(option.holds, f"{prefix}{technique}.{option.name}", depth + 1):
                    rule[option.name] = value
        if technique == CONSTANT.name:  # whose value may be empty
            rule.setdefault("value", "")
        return rule

    def _option(self, holds: OptionKind, name: str, depth: int) -> object:
        if holds == OptionKind.VALUE:
            return self.text(name)
        if holds == OptionKind.RULE:
            return self.text(f"{name}.technique") and self.rule(f"{name}.", depth)
        prefixes = [f"{name}.{number}." for number in dict.fromkeys(self.form.getlist(f"{name}:{self.column}"))]
        if holds == OptionKind.BRANCHES:
            return [self._branch(prefix, depth) for prefix in prefixes]
        pairs = [(self.text(f"{prefix}path").strip(), self.rule(prefix, depth)) for prefix in prefixes]
        paths = dict(pairs)
        # A mapping would lose one of two rules for a path. As a list, they are refused.
        return paths if len(paths) == len(pairs) else pairs

    def _branch(self, prefix: str, depth: int) -> dict[str, Any]:
        rule = self.rule(prefix, depth)
        reason = self.text(f"{prefix}reason")
        if reason and rule["technique"] == KEEP.name:
            rule["reason"] = reason
        condition = self.text(f"{prefix}if")
        return {"if": condition, "then": rule} if condition.strip() else {"then": rule}


def reword_location(problem: str) -> str:
    """Return a rule's problem with the page's words for where it is."""
    return re.sub(r"\bwhen\.(\d+)(?:\.if|\.then)?:", lambda at: f"Condition {int(at[1]) + 1}:", problem)
