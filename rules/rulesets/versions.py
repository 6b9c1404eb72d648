"""Rebuilds a ruleset as it was at any version, and says how two versions differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from governance.audit.wording import in_words
from governance.errors import NotFound
from masking.step import WrittenRule
from rules.models import Ruleset
from rules.references import Reference
from rules.rule import EMPTY, Rule, WrittenTable
from rules.rulesets.exposure import exposes_more

NO_RULE = "No rule."
_MOST_LINES = 6


@dataclass(frozen=True)
class Difference:
    what: str
    before: str
    now: str
    exposes_more: bool = False

    def without_common_lines(self) -> "Difference":
        """Return the difference without the unchanged lines, if a rule with branches or paths has many."""
        old = self.before.split("\n")
        new = self.now.split("\n")
        common = set(old[1:]) & set(new[1:])
        is_reordered = [line for line in old if line in common] != [line for line in new if line in common]
        if len(common) < _MOST_LINES or is_reordered:
            return self
        rest = f"{len(common):,} other lines are unchanged."
        before = "\n".join([*(line for line in old if line not in common), rest])
        now = "\n".join([*(line for line in new if line not in common), rest])
        return Difference(self.what, before, now, self.exposes_more)


def tables_at(ruleset: Ruleset, number: int) -> dict[str, WrittenTable]:
    """Return the ruleset's rules as they were at a version. Version 0 has no rules."""
    if number and not ruleset.versions.filter(number=number).exists():
        raise NotFound(f"{ruleset} has no version {number}.")
    tables: dict[str, WrittenTable | None] = {}
    for changes in ruleset.versions.filter(number__lte=number).values_list("changes", flat=True):
        tables |= changes
    return {name: written for name, written in tables.items() if written}


def last_rules(ruleset: Ruleset, table: str) -> dict[str, WrittenRule]:
    """Return the rules that a table had when it was last copied with its rows."""
    for changes in ruleset.versions.reverse().values_list("changes", flat=True).iterator():
        rules = changes.get(table)
        if isinstance(rules, dict):
            return rules
    return {}


def differences(ruleset: Ruleset, before: int, after: int) -> list[Difference]:
    old = tables_at(ruleset, before)
    new = tables_at(ruleset, after)
    names = sorted({*old, *new})
    found = [one for name in names for one in table_differences(name, old.get(name, {}), new.get(name, {}))]
    return found + reference_differences(references_at(ruleset, before), references_at(ruleset, after))


def references_at(ruleset: Ruleset, number: int) -> list[Reference]:
    versions = ruleset.versions.filter(number__lte=number, references__isnull=False)
    return [Reference.model_validate(one) for one in versions.values_list("references", flat=True).last() or ()]


def reference_differences(before: Sequence[Reference], now: Sequence[Reference]) -> list[Difference]:
    old = _references_in_words(before)
    new = _references_in_words(now)
    return [
        Difference(f"References of {child}", old.get(child, "None."), new.get(child, "None."))
        for child in sorted({*old, *new})
        if old.get(child) != new.get(child)
    ]


def _references_in_words(references: Sequence[Reference]) -> dict[str, str]:
    sentences = defaultdict(list)
    for reference in references:
        sentences[reference.child_in_words].append(f"Refers to {reference.target_in_words}.")
    return {child: "\n".join(said) for child, said in sentences.items()}


def table_differences(table: str, old: WrittenTable, new: WrittenTable) -> Iterator[Difference]:
    if (old == EMPTY) != (new == EMPTY):
        before, now = ("Copied without its rows." if side == EMPTY else "Copied by its rules." for side in (old, new))
        yield Difference(table, before, now, old == EMPTY)
    old_rules = {} if old == EMPTY else old
    new_rules = {} if new == EMPTY else new
    for column in sorted({*old_rules, *new_rules}):
        if old_rules.get(column) != new_rules.get(column):
            was = Rule.parse(old_rules[column]) if column in old_rules else None
            becomes = Rule.parse(new_rules[column]) if column in new_rules else None
            before = _in_words(was)
            now = _in_words(becomes)
            if before == now:
                before = in_words(old_rules[column])
                now = in_words(new_rules[column])
            is_weaker = bool(was and becomes and exposes_more(was, becomes))
            yield Difference(f"{table}.{column}", before, now, is_weaker).without_common_lines()


def _in_words(rule: Rule | None) -> str:
    return f"{rule.technique}: {rule.in_words()}" if rule else NO_RULE
