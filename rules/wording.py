"""Summarises rules in words, above all those with many branches or paths."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from governance.audit.wording import in_words
from governance.errors import listing
from masking.expressions import parse
from masking.step import MaskingStep, WrittenRule
from masking.technique import Residue
from masking.techniques.computed import CaseBranch, CaseOptions
from masking.techniques.documents import PathOptions
from masking.techniques.redact import RedactOptions
from rules.rule import EMPTY, Rule, WrittenTable

_LONGEST_IN_FULL = 400
_MOST_KEYS = 8
_MOST_BRANCHES = 20
_VALUE = r"(?:“[^”]*”|-?[0-9][0-9.]*)"
_LIST = re.compile(rf"(?<= is one of ){_VALUE}(?:, {_VALUE})+")
_REDACTED = {
    "known": "values masked elsewhere",
    "patterns": "contact details, numbers, secrets and values masked elsewhere",
    "prose": "names, contact details, numbers, secrets and values masked elsewhere",
}


@dataclass(frozen=True)
class Outline:
    head: str
    lines: list[str]
    """There is one line for each branch or path, and none for a rule without them."""


def outline_of(written: WrittenRule) -> Outline:
    rule = Rule.parse(written)
    settings = rule.settings
    if isinstance(settings, CaseOptions):
        count = len(settings.when)
        noun = "condition"
    elif isinstance(settings, PathOptions) and settings.paths:
        count = len(settings.paths)
        noun = "path"
    else:
        return Outline(in_words(written), [])
    return Outline(f"{rule.technique}, with {count} {noun}{'' if count == 1 else 's'}", _lines(rule))


def suggestions_in_words(tables: Mapping[str, WrittenTable]) -> list[str]:
    said = []
    for table, rules in tables.items():
        if rules == EMPTY:
            said.append(f"{table}: copied without its rows")
        else:
            said += [f"{table}.{name}: {outline_of(rule).head}" for name, rule in rules.items()]
    return said


def in_few_words(step: MaskingStep) -> str:
    """Return the rule's own words, or a line for each of its parts if those are long."""
    full = step.in_words()
    lines = _lines(step) if len(full) > _LONGEST_IN_FULL else []
    return "\n".join([step.declaration.summary, *lines]) if lines else full


def _condition_in_words(sql: str) -> str:
    """Return a condition in words, with any long list of values cut short."""
    words = re.sub("(“[^”]*”)|the real ", r"\1", parse(sql).words)
    return _LIST.sub(lambda found: listing(re.findall(_VALUE, found[0]), _MOST_KEYS), words)


def exempt_branches(step: MaskingStep) -> list[CaseBranch]:
    """Return the branches that keep rows for a reason, which the leak scan leaves out."""
    cases = (inner.settings for inner in step.walk() if isinstance(inner.settings, CaseOptions))
    return [branch for case in cases for branch in case.when if branch.reason]


def kept_parts(step: MaskingStep) -> list[str]:
    """Describe the rows and paths that a masking rule keeps as they are, and that the leak scan reads."""
    settings = step.settings
    if isinstance(settings, CaseOptions):
        parts = [(f"the rows where {_condition_in_words(b.condition)}", b.then) for b in settings.when if not b.reason]
        if settings.otherwise:
            parts.append(("the rows that meet no condition", settings.otherwise))
    elif isinstance(settings, PathOptions):
        parts = [(_path_in_words(path), inner) for path, inner in settings.by_precedence()]
    else:
        return []
    kept = []
    for which, inner in parts:
        if inner.masks:
            kept += [f"{part} in {which}" for part in kept_parts(inner)]
        else:
            kept.append(which)
    return kept


def _lines(step: MaskingStep) -> list[str]:
    settings = step.settings
    if isinstance(settings, CaseOptions):
        whole = [branch for branch in settings.when if branch.then.declaration.residue < Residue.PART]
        folded = whole if len(whole) > _MOST_BRANCHES else []
        shown = [branch for branch in settings.when if branch not in folded]
        lines = [f"If {_condition_in_words(branch.condition)}: {_of_branch(branch)}" for branch in shown]
        if folded:
            techniques = listing(dict.fromkeys(branch.then.technique for branch in folded))
            lines.append(f"Under {len(folded)} other conditions: masked or removed whole, with {techniques}.")
        return [*lines, f"Otherwise: {_briefly(settings.otherwise) if settings.otherwise else 'the run fails'}."]
    if isinstance(settings, PathOptions):
        paths = defaultdict(list)
        for path, inner in settings.by_precedence():
            paths[_briefly(inner)].append(_path_in_words(path))
        lines = [f"{listing(names, _MOST_KEYS)}: {words}." for words, names in paths.items()]
        return lines if "$" in settings.paths else [*lines, "other parts: scrambled."]
    return []


def _of_branch(branch: CaseBranch) -> str:
    if branch.reason:
        return f"kept, and left out of the leak scan. Reason: “{branch.reason}”"
    return f"{_briefly(branch.then)}."


def _path_in_words(path: str) -> str:
    return path.lstrip("$.") or "other parts"


def _briefly(step: MaskingStep) -> str:
    settings = step.settings
    if not step.masks:
        return "kept"
    if step.declaration.gives_null:
        return "removed"
    if isinstance(settings, RedactOptions):
        return f"kept, except for {_REDACTED[settings.scope] if settings.scope else 'what redact finds'}"
    if isinstance(settings, PathOptions) and not settings.paths:
        return "every part scrambled"
    if lines := _lines(step):
        return f"part by part ({'; '.join(line.removesuffix('.') for line in lines)})"
    if step.declaration.residue == Residue.PART:
        return f"partly masked with {in_words(step.as_written())}"
    return f"masked with {step.technique}"
