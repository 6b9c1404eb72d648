"""Writes a draft as a policy file that is short to review."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from connections.catalogue import Table
from connections.models import Connection
from connections.names import Place
from governance.errors import listing
from maskgov.yaml_lines import WIDTH, comment, commented, entry, flow, indented, printable, wrapped
from masking.step import WrittenRule
from masking.techniques.password import PasswordOptions
from rules.discovery.decision import Review
from rules.discovery.drafts import Advice, RulesetDraft
from rules.rule import EMPTY, Rule
from runs.subset_drafts.drafts import SubsetDraft

_MOST_LISTED = 15
_DAYS_ON_A_LAPTOP = 30
_NOT_LISTED = (Review.MASKED, Review.PLAIN)


def policy_text(
    advice: Advice,
    draft: RulesetDraft,
    target: Connection,
    subset: SubsetDraft | None = None,
    recipients: Sequence[str] = (),
) -> str:
    name = advice.source.name
    lines = [*_review_list(advice, draft, subset), "", "connections:"]
    lines += [f"  - {flow({'name': end.name, 'role': end.role, 'url': end.url})}" for end in (advice.source, target)]
    lines += ["jobs:", *indented(2, _job(name, target, subset, recipients))]
    lines += ["rulesets:", f"  - name: {flow(name)}", f"    source: {flow(name)}"]
    lines.append("    tables:" if advice.catalogue.tables else "    tables: {}")
    tables = [(table, draft.tables.get(table.name, {})) for table in advice.catalogue.tables]
    plain: list[str] = []
    for table, rules in tables:
        if rules == EMPTY:
            holds = advice.emptied.get(table.name)
            why = f"[{Review.EMPTIED}] It seems to hold {holds}." if holds else "It could not be read."
            lines += indented(6, entry(table.name, EMPTY, why))
        elif all(_is_plain(advice, Place(table.name, column.name), rules) for column in table.stored_columns):
            plain += _folded(flow(table.name), rules) if rules else []
        else:
            lines += indented(6, [f"{flow(table.name)}:", *indented(2, _table(advice, table, rules))])
    if plain:
        lines += indented(6, ["# These tables hold only keys, amounts, times and categories.", *plain])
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


def _job(name: str, target: Connection, subset: SubsetDraft | None, recipients: Sequence[str]) -> list[str]:
    job: dict[str, Any] = {"name": name, "source": name, "target": target.name, "ruleset": name}
    job |= {"purpose": "Test data", "load": "replace"}
    if recipients:
        job |= {"recipients": list(recipients), "retention_days": _DAYS_ON_A_LAPTOP}
    if not subset:
        return [f"- {flow(job)}"]
    first, *others = (f"{field}: {flow(value)}" for field, value in job.items())
    return [f"- {first}", *indented(2, [*others, "subset:", *indented(2, _subset(subset))])]


def _subset(draft: SubsetDraft) -> Iterator[str]:
    for setting, entries in draft.subset.as_written().items():
        yield f"{setting}:"
        for name in entries:
            line = f"{flow(name)}: {flow(entries[name])}" if isinstance(entries, dict) else f"- {flow(name)}"
            yield from indented(2, commented([line], draft.reasons[setting, name]))


def _review_list(advice: Advice, draft: RulesetDraft, subset: SubsetDraft | None) -> Iterator[str]:
    yield "# A draft. Discovery saw only a sample, so review these first. Below, each has its [group] in its comment."
    if subset:
        yield "#"
        yield "# The job copies a subset, which was drafted from names and references. Try the application on the copy."
        for note in subset.notes:
            first, *others = wrapped(printable(note), WIDTH - 6)
            yield from [f"#   - {first}", *(f"#     {line}" for line in others)]
    groups = by_review(advice)
    for review, places in groups.items():
        if review in _NOT_LISTED:
            continue
        yield "#"
        yield from comment(f"[{review}] {review.title_text}: {count_in_words(review, places)}. {review.advice}")
        columns = defaultdict(list)
        for place in places:
            columns[place.table].append(place.column)
        if review == Review.EMPTIED:
            yield from comment(", ".join(columns), indent=2)
            continue
        for table in list(columns)[:_MOST_LISTED]:
            yield from comment(f"{table}: {listing(columns[table])}", indent=2)
        if rest := list(columns)[_MOST_LISTED:]:
            yield from comment(f"Also in {listing(rest, 30)}.", indent=2)
    yield "#"
    for review in _NOT_LISTED:
        if review in groups:
            yield f"# {review.title_text}: {count_in_words(review, groups[review])}."
    yield "# A line that starts with << lists a table's plainly kept columns. To mask one, give it a line of its own."
    for note in notes_on(advice, draft):
        yield from comment(note)


def _is_plain(advice: Advice, place: Place, rules: dict[str, WrittenRule]) -> bool:
    return advice.review(place) == Review.PLAIN and rules.get(place.column, "keep") == "keep"


def _table(advice: Advice, table: Table, rules: dict[str, WrittenRule]) -> Iterator[str]:
    plain: dict[str, WrittenRule] = {}
    for column in table.stored_columns:
        place = Place(table.name, column.name)
        if _is_plain(advice, place, rules):
            plain |= {column.name: "keep"} if column.name in rules else {}
        elif column.name in rules:
            yield from entry(column.name, rules[column.name], _why(advice, place))
        elif leader := advice.follows(place):
            yield from comment(f"{column.name} follows {leader}")
        else:
            yield from comment(f"{column.name} NEEDS A RULE. {_why(advice, place)}")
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
        pair = f"{flow(name)}: {flow(rule)}, "
        if len(lines[-1]) + len(pair) > WIDTH - 8:
            lines.append("  ")
        lines[-1] += pair
    lines[-1] = lines[-1].removesuffix(", ") + "}"
    return [line.rstrip() for line in lines]
