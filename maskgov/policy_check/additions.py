"""Collects the rules to add to a policy, and writes them as lines."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from maskgov.policy_check.verdicts import Verdict
from maskgov.yaml_lines import entry, flow, indented
from masking.step import WrittenRule
from rules.rule import EMPTY

REVIEW = "REVIEW"


@dataclass(frozen=True)
class NewRule:
    rule: WrittenRule
    comment: str


Additions = dict[str, "NewRule | Additions"]
"""These are entries for a mapping: each a new one, or entries for the mapping under that name."""


def additions_for(verdicts: Iterable[Verdict]) -> dict[str, Additions]:
    """Return what each ruleset's `tables` should gain. Where two jobs lack the same rule, the first one's counts."""
    rulesets: dict[str, Additions] = {}
    for verdict in verdicts:
        if not any(verdict.resolution.unruled(table.name) for table in verdict.catalogue.tables):
            continue
        from rules.discovery.without_rows import NameAdvice  # a whole policy is spared this import

        suggested = NameAdvice(verdict.catalogue, verdict.rules, verdict.resolution, verdict.profiles).suggestions()
        tables = rulesets.setdefault(verdict.subject.ruleset.name, {})
        for name, why in suggested.empty.items():
            tables.setdefault(name, NewRule(EMPTY, why))
        for place, found in suggested.columns.items():
            table = tables.setdefault(verdict.resolution.matched.written_names.get(place.table, place.table), {})
            comment = f"{REVIEW}: {found.reason}" if found.needs_review else found.reason
            if isinstance(table, dict):
                table.setdefault(place.column, NewRule(found.rule, comment))
    return {name: tables for name, tables in rulesets.items() if tables}


def lines_of(additions: Additions) -> Iterator[str]:
    for name, added in additions.items():
        if isinstance(added, NewRule):
            yield from entry(name, added.rule, added.comment)
        else:
            yield from [f"{flow(name)}:", *indented(2, lines_of(added))]


def plain(added: "NewRule | Additions") -> Any:
    """Return the rules without their comments."""
    return added.rule if isinstance(added, NewRule) else {name: plain(inner) for name, inner in added.items()}
