"""Puts the decisions about a column's fields together into one rule."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from connections.catalogue import Column
from masking.columns import NUMBERS, ColumnKind
from masking.expressions import LONGEST
from masking.info_types import InfoType
from masking.step import WrittenRule
from rules.discovery.decision import Decision, Review, redaction, widest
from rules.discovery.evidence import Evidence
from rules.discovery.fields import TEXTS, Group, Study
from rules.discovery.judging import Verdict, judge
from rules.discovery.link_pairs import condition

_SECRETS = (InfoType.PASSWORD, InfoType.AUTH_TOKEN)
_MOST_BRANCHES = 100
_MOST_SAID = 8
_ORDER = list(Review)


def composed(study: Study) -> Decision:
    if study.override:
        return study.override
    decisions = [_of_group(group, study) for group in study.groups]
    if not study.keys:
        return decisions[0]
    is_text = study.column.kind in TEXTS or study.column.is_binary
    if not is_text and all(decision.rule == "keep" for decision in decisions):
        return decisions[0] if decisions else Decision("keep", "It has no values yet, and its type is for measures.")
    if not decisions:
        return Decision("document", "It has no values yet. A key that comes later is masked.", Review.MASKED)
    return _by_key(study, decisions)


def _of_group(group: Group, study: Study) -> Decision:
    column = study.column
    if not group.formats:
        return _of_plain(group, study)
    if group.opaque_share >= 0.5:
        removal = "nullify" if column.nullable else "token"
        return Decision(
            removal, "Nothing explains it: it holds bytes that cannot be read.", Review.UNEXPLAINED, _named(group)
        )
    named = _named(group)
    if named and named.info_type in _SECRETS:
        return Decision("nullify" if column.nullable else _as_document({}), named.reason, Review.MASKED, named)
    fields = [field for field in group.fields if len(field.values)]
    decisions = [field.decision for field in fields]
    if not named and not group.opaque_share and all(decision.rule == "keep" for decision in decisions):
        if study.sample.is_whole:
            return Decision("keep", "Every part of its documents is explained.", Review.KEPT_TEXT)
        return Decision(redaction("patterns"), "Documents beyond the sample may hold personal data.", Review.KEPT_TEXT)

    # Leaves with no key of their own take one rule, which is also that of any key that comes later.
    unnamed = [field.decision for field in fields if not field.key and not field.are_keys]
    rest: WrittenRule = redaction(widest("patterns", *(decision.scope for decision in unnamed)))
    if masks := [decision.rule for decision in unnamed if decision.is_whole_mask]:
        is_only_leaf = len(unnamed) == 1 and not any(field.key for field in fields)
        rest = masks[0] if is_only_leaf else redaction("prose")
    paths = {
        _path(field.key): field.decision.rule
        for field in fields
        if field.key
        and (field.decision.is_whole_mask or field.decision.scope == "prose" or "distinct" in field.decision.rule)
        and field.decision.rule != rest
    }
    if not named:
        paths["$"] = rest
    is_blob = column.is_binary and not column.max_length
    is_only_searched = list(paths) == ["$"] and rest in [redaction("patterns"), redaction("prose")]
    rule = rest if is_only_searched and not is_blob else _as_document(paths)
    found = {field.key or "": field.decision.verdict for field in fields if field.decision.verdict}
    verdict = _summary(found, f"Inside its {' and '.join(sorted(group.formats))}, it has") or named
    return Decision(
        rule, verdict.reason if verdict else "Its documents may hold personal data.", Review.PARTLY, verdict
    )


def _of_plain(group: Group, study: Study) -> Decision:
    decision = group.fields[0].decision
    column = study.column
    if decision.rule == "scramble" and study.keys:  # its later values may be documents
        return replace(decision, rule="document")
    is_structured = column.kind in (ColumnKind.JSON, ColumnKind.DOCUMENT)
    if is_structured and not len(group.fields[0].values) and not decision.verdict:
        return Decision(redaction("prose"), "It has no values yet, and its type is for documents.", Review.MASKED)
    if column.is_binary and not column.max_length and decision.technique == "redact":
        # Bytes that are no text would pass through a redaction.
        return replace(decision, rule=_as_document({"$": decision.rule}))
    if is_structured and decision.is_whole_mask and decision.technique != "nullify":
        return replace(decision, rule=_as_document({"$": decision.rule}))
    return decision


def _named(group: Group) -> Verdict | None:
    """Return what the name alone says that the documents hold as a whole, such as an address."""
    verdict = judge("", group.name, ColumnKind.TEXT, Evidence(0))
    return verdict if verdict and verdict.technique != "redact" else None


def _as_document(paths: dict[str, WrittenRule]) -> WrittenRule:
    return {"technique": "document", "paths": paths} if paths else "document"


def _path(key: str) -> str:
    return f"$..{key}" if re.fullmatch(r"[\w-]+", key) else f"$..['{key}']"


def _summary(verdicts: dict[str, Verdict], opening: str) -> Verdict | None:
    ranked = sorted(verdicts.items(), key=lambda entry: (-entry[1].confidence, entry[0]))
    inside = tuple(dict.fromkeys(held for _, verdict in ranked for held in verdict.inside or [verdict.info_type]))
    if not inside:
        return None
    labels = [(verdict.info_type.label, key) for key, verdict in ranked[:_MOST_SAID]]
    said = ", ".join(f"{label} under {key}" if key else label for label, key in labels)
    more = f", and more under {len(ranked) - _MOST_SAID} other keys" if len(ranked) > _MOST_SAID else ""
    return Verdict(inside[0], ranked[0][1].confidence, f"{opening} {said}{more}.", "document", inside)


def _by_key(study: Study, decisions: Sequence[Decision]) -> Decision:
    sharing: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for group, decision in zip(study.groups, decisions, strict=True):
        sharing[json.dumps(decision.rule), group.selected[:-1]].append(group.selected[-1])
    branches = [
        {"if": test, "then": json.loads(rule)}
        for (rule, outer), keys in sorted(sharing.items(), key=lambda entry: entry[0][0] == '"keep"')
        for test in _conditions(study.keys, outer, keys)
    ]
    otherwise = _for_later_keys(study.column)
    rule = {"technique": "case", "when": branches[:_MOST_BRANCHES], "else": otherwise}
    found = {group.name: d.verdict for group, d in zip(study.groups, decisions, strict=True) if d.verdict}
    verdict = _summary(found, "Its rows have")
    review = min((decision.review for decision in decisions), key=_ORDER.index)
    reason = f"{verdict.reason if verdict else 'Each key has its own rule.'} A key that comes later is masked."
    return Decision(rule if branches else otherwise, reason, min(review, Review.PARTLY, key=_ORDER.index), verdict)


def _conditions(keys: Sequence[Column], outer: tuple[str, ...], values: list[str]) -> Iterator[str]:
    """Yield as many conditions as it takes to name all these keys."""
    first = f"{condition(keys[0], list(outer))} AND " if outer else ""
    size = max(LONGEST // 2 // (max(map(len, values)) + 4), 1)
    for start in range(0, len(values), size):
        yield first + condition(keys[len(outer)], values[start : start + size])


def _for_later_keys(column: Column) -> WrittenRule:
    if column.kind in TEXTS or column.is_binary:
        return "document"
    if column.kind == ColumnKind.DATE:
        return "date_shift"
    return "noise" if column.kind in NUMBERS else "nullify"
