"""Writes a draft as a policy file that is short to review."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import yaml

from connections.catalogue import Table
from connections.models import Connection
from connections.names import Place
from governance.errors import listing
from masking.step import WrittenRule
from masking.techniques.password import PasswordOptions
from rules.discovery.decision import Review
from rules.discovery.drafts import Advice, RulesetDraft
from rules.rule import EMPTY, Rule
from runs.subset_drafts.drafts import SubsetDraft

_WIDTH = 120
_MOST_LISTED = 15
_NOT_LISTED = (Review.MASKED, Review.PLAIN)


def policy_text(advice: Advice, draft: RulesetDraft, target: Connection, subset: SubsetDraft | None = None) -> str:
    name = advice.source.name
    lines = [*_review_list(advice, draft, subset), "", "connections:"]
    lines += [f"  - {_flow({'name': end.name, 'role': end.role, 'url': end.url})}" for end in (advice.source, target)]
    lines += ["jobs:", *_indented(2, _job(name, target, subset))]
    lines += ["rulesets:", f"  - name: {_flow(name)}", f"    source: {_flow(name)}"]
    lines.append("    tables:" if advice.catalogue.tables else "    tables: {}")
    tables = [(table, draft.tables.get(table.name, {})) for table in advice.catalogue.tables]
    plain: list[str] = []
    for table, rules in tables:
        if rules == EMPTY:
            holds = advice.emptied.get(table.name)
            why = f"[{Review.EMPTIED}] It seems to hold {holds}." if holds else "It could not be read."
            lines += _indented(6, _entry(table.name, EMPTY, why))
        elif all(_is_plain(advice, Place(table.name, column.name), rules) for column in table.stored_columns):
            plain += _folded(_flow(table.name), rules) if rules else []
        else:
            lines += _indented(6, [f"{_flow(table.name)}:", *_indented(2, _table(advice, table, rules))])
    if plain:
        lines += _indented(6, ["# These tables hold only keys, amounts, times and categories.", *plain])
    if references := [*draft.references, *(subset.references if subset else ())]:
        lines.append("    references:  # The source does not declare these. Each column is masked as its parent is.")
        lines += [f"      - {reference.as_line()}" for reference in references]
    return "\n".join([*lines, ""])


def by_review(advice: Advice) -> dict[Review, list[Place]]:
    """Group the columns by the review that they need, starting with the group that needs it most."""
    groups = defaultdict(list)
    for place in advice.columns:
        groups[advice.review(place)].append(place)
    return {review: groups[review] for review in Review if groups[review]}


def count_in_words(review: Review, places: list[Place]) -> str:
    if review == Review.EMPTIED:
        count = len({place.table for place in places})
        noun = "table"
    else:
        count = len(places)
        noun = "column"
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def notes_on(advice: Advice, draft: RulesetDraft) -> Iterator[str]:
    rules = (rule for table in draft.tables.values() if table != EMPTY for rule in table.values())
    settings = (step.settings for rule in rules for step in Rule.parse(rule).walk())
    if passwords := sorted({found.password for found in settings if isinstance(found, PasswordOptions)}):
        yield f"Testers log in to the copy as any user, with the password {listing(passwords)}."
    if not advice.masks_keys and any(found.is_key_of_people for found in advice.findings.values()):
        yield "The keys of people are kept, so they match production's. To mask them, run init with --mask-keys."


def _job(name: str, target: Connection, subset: SubsetDraft | None) -> list[str]:
    job = {"name": name, "source": name, "target": target.name, "ruleset": name}
    job |= {"purpose": "Test data", "load": "replace"}
    if not subset:
        return [f"- {_flow(job)}"]
    first, *others = (f"{field}: {_flow(value)}" for field, value in job.items())
    return [f"- {first}", *_indented(2, [*others, "subset:", *_indented(2, _subset(subset))])]


def _subset(draft: SubsetDraft) -> Iterator[str]:
    for setting, entries in draft.subset.as_written().items():
        yield f"{setting}:"
        for name in entries:
            line = f"{_flow(name)}: {_flow(entries[name])}" if isinstance(entries, dict) else f"- {_flow(name)}"
            yield from _indented(2, _commented([line], draft.reasons[setting, name]))


def _review_list(advice: Advice, draft: RulesetDraft, subset: SubsetDraft | None) -> Iterator[str]:
    yield "# A draft. Discovery saw only a sample, so review these first. Below, each has its [group] in its comment."
    if subset:
        yield "#"
        yield "# The job copies a subset, which was drafted from names and references. Try the application on the copy."
        for note in subset.notes:
            first, *others = _wrapped(_printable(note), _WIDTH - 6)
            yield from [f"#   - {first}", *(f"#     {line}" for line in others)]
    groups = by_review(advice)
    for review, places in groups.items():
        if review in _NOT_LISTED:
            continue
        yield "#"
        yield from _comment(f"[{review}] {review.title_text}: {count_in_words(review, places)}. {review.advice}")
        columns = defaultdict(list)
        for place in places:
            columns[place.table].append(place.column)
        if review == Review.EMPTIED:
            yield from _comment(", ".join(columns), indent=2)
            continue
        for table in list(columns)[:_MOST_LISTED]:
            yield from _comment(f"{table}: {listing(columns[table])}", indent=2)
        if rest := list(columns)[_MOST_LISTED:]:
            yield from _comment(f"Also in {listing(rest, 30)}.", indent=2)
    yield "#"
    for review in _NOT_LISTED:
        if review in groups:
            yield f"# {review.title_text}: {count_in_words(review, groups[review])}."
    yield "# A line that starts with << lists a table's plainly kept columns. To mask one, give it a line of its own."
    for note in notes_on(advice, draft):
        yield from _comment(note)


def _is_plain(advice: Advice, place: Place, rules: dict[str, WrittenRule]) -> bool:
    return advice.review(place) == Review.PLAIN and rules.get(place.column, "keep") == "keep"


def _table(advice: Advice, table: Table, rules: dict[str, WrittenRule]) -> Iterator[str]:
    plain: dict[str, WrittenRule] = {}
    for column in table.stored_columns:
        place = Place(table.name, column.name)
        if _is_plain(advice, place, rules):
            plain |= {column.name: "keep"} if column.name in rules else {}
        elif column.name in rules:
            yield from _entry(column.name, rules[column.name], _why(advice, place))
        elif leader := advice.follows(place):
            yield from _comment(f"{column.name} follows {leader}")
        else:
            yield from _comment(f"{column.name} NEEDS A RULE. {_why(advice, place)}")
    if plain:
        yield from _folded("<<", plain)


def _why(advice: Advice, place: Place) -> str:
    review = advice.review(place)
    said = [f"[{review}]"] if review and review not in _NOT_LISTED else []
    if found := advice.findings.get(place):
        said += [f"{found.info_type} ({found.confidence or 1:.0%}):"] if found.info_type else []
        is_masked_key = advice.masks_keys and found.is_key_of_people
        said.append("It is the key of a table about people." if is_masked_key else found.reason)
    return " ".join(said)


def _folded(key: str, rules: dict[str, WrittenRule]) -> list[str]:
    lines = [f"{key}: {{"]
    for name, rule in rules.items():
        pair = f"{_flow(name)}: {_flow(rule)}, "
        if len(lines[-1]) + len(pair) > _WIDTH - 8:
            lines.append("  ")
        lines[-1] += pair
    lines[-1] = lines[-1].removesuffix(", ") + "}"
    return [line.rstrip() for line in lines]


def _entry(name: str, rule: WrittenRule, why: str) -> list[str]:
    return _commented(_block(f"{_flow(name)}:", rule, _WIDTH - 8), why)


def _commented(lines: list[str], why: str) -> list[str]:
    """A short comment stands beside its entry, and a long one above it."""
    if len(lines) == 1 and why and len(lines[0]) + len(why) < _WIDTH + 40:
        return [f"{lines[0]}  # {_printable(why)}"]
    return [*_comment(why, width=_WIDTH - 8), *lines]


def _block(opening: str, value: Any, room: int) -> list[str]:
    """Return the value after a key or a dash: on one line if it fits, and else part by part."""
    line = f"{opening} {_flow(value)}"
    if len(line) <= room or not value:
        return [line]
    if isinstance(value, dict):
        parts = [line for name, inner in value.items() for line in _block(f"{_flow(name)}:", inner, room - 2)]
    elif isinstance(value, list):
        parts = [line for inner in value for line in _block("-", inner, room - 2)]
    elif isinstance(value, str) and value.isprintable() and value == " ".join(value.split()):
        return [f"{opening} >-", *_indented(2, _wrapped(value, room - 2))]
    else:
        return [line]
    if opening == "-":
        return [f"- {parts[0]}", *_indented(2, parts[1:])]
    return [opening, *_indented(2, parts)]


def _indented(spaces: int, lines: Iterator[str] | list[str]) -> list[str]:
    return [" " * spaces + line for line in lines]


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, 40), break_long_words=False, break_on_hyphens=False)


def _comment(text: str, *, indent: int = 0, width: int = _WIDTH) -> list[str]:
    return [f"# {line}" for line in _indented(indent, _wrapped(_printable(text), width - 2 - indent))]


def _printable(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text)


class _Dumper(yaml.SafeDumper):
    """This dumper puts text in double quotes where single ones would have to be doubled or would break the line."""


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    style = '"' if "'" in text or not text.isprintable() else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def _flow(value: object) -> str:
    listed = yaml.dump(
        [value], Dumper=_Dumper, default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**6
    )
    return listed.strip()[1:-1]
