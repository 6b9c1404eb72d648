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
from rules.discovery.classifying import Classification, classify
from rules.discovery.decision import Review, RuleDecision, redaction, widest
from rules.discovery.evidence import ValueEvidence
from rules.discovery.fields import TEXTS, ColumnAnalysis, RowGroup
from rules.discovery.link_pairs import condition

_SECRETS = (InfoType.PASSWORD, InfoType.AUTH_TOKEN)
_MOST_BRANCHES = 100
_MOST_SAID = 8
_ORDER = list(Review)


def composed(analysis: ColumnAnalysis) -> RuleDecision:
    if analysis.override:
        return analysis.override
    decisions = [_of_group(group, analysis) for group in analysis.groups]
    if not analysis.keys:
        return decisions[0]
    is_text = analysis.column.kind in TEXTS or analysis.column.is_binary
    if not is_text and all(decision.rule == "keep" for decision in decisions):
        return (
            decisions[0] if decisions else RuleDecision("keep", "It has no values yet, and its type is for measures.")
        )
    if not decisions:
        return RuleDecision("document", "It has no values yet. A key that comes later is masked.", Review.MASKED)
    return _by_key(analysis, decisions)


def _of_group(group: RowGroup, analysis: ColumnAnalysis) -> RuleDecision:
    column = analysis.column
    if not group.formats:
        return _of_plain(group, analysis)
    if group.opaque_share >= 0.5:
        removal = "nullify" if column.nullable else "token"
        return RuleDecision(
            removal, "Nothing explains it: it holds bytes that cannot be read.", Review.UNEXPLAINED, _named(group)
        )
    named = _named(group)
    if named and named.info_type in _SECRETS:
        return RuleDecision("nullify" if column.nullable else _as_document({}), named.reason, Review.MASKED, named)
    fields = [field for field in group.fields if len(field.values)]
    decisions = [field.decision for field in fields]
    if not named and not group.opaque_share and all(decision.rule == "keep" for decision in decisions):
        if analysis.sample.is_whole:
            return RuleDecision("keep", "Every part of its documents is explained.", Review.KEPT_TEXT)
        return RuleDecision(
            redaction("patterns"), "Documents beyond the sample may hold personal data.", Review.KEPT_TEXT
        )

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
    found = {field.key or "": field.decision.classification for field in fields if field.decision.classification}
    classification = _summary(found, f"Inside its {' and '.join(sorted(group.formats))}, it has") or named
    return RuleDecision(
        rule,
        classification.reason if classification else "Its documents may hold personal data.",
        Review.PARTLY,
        classification,
    )


def _of_plain(group: RowGroup, analysis: ColumnAnalysis) -> RuleDecision:
    decision = group.fields[0].decision
    column = analysis.column
    if decision.rule == "scramble" and analysis.keys:  # its later values may be documents
        return replace(decision, rule="document")
    is_structured = column.kind in (ColumnKind.JSON, ColumnKind.DOCUMENT)
    if is_structured and not len(group.fields[0].values) and not decision.classification:
        return RuleDecision(redaction("prose"), "It has no values yet, and its type is for documents.", Review.MASKED)
    if column.is_binary and not column.max_length and decision.technique == "redact":
        # Bytes that are no text would pass through a redaction.
        return replace(decision, rule=_as_document({"$": decision.rule}))
    if is_structured and decision.is_whole_mask and decision.technique != "nullify":
        return replace(decision, rule=_as_document({"$": decision.rule}))
    return decision


def _named(group: RowGroup) -> Classification | None:
    """Return what the name alone says that the documents hold as a whole, such as an address."""
    classification = classify("", group.name, ColumnKind.TEXT, ValueEvidence(0))
    return classification if classification and classification.technique != "redact" else None


def _as_document(paths: dict[str, WrittenRule]) -> WrittenRule:
    return {"technique": "document", "paths": paths} if paths else "document"


def _path(key: str) -> str:
    return f"$..{key}" if re.fullmatch(r"[\w-]+", key) else f"$..['{key}']"


def _summary(classifications: dict[str, Classification], opening: str) -> Classification | None:
    ranked = sorted(classifications.items(), key=lambda entry: (-entry[1].confidence, entry[0]))
    inside = tuple(
        dict.fromkeys(
            held for _, classification in ranked for held in classification.inside or [classification.info_type]
        )
    )
    if not inside:
        return None
    labels = [(classification.info_type.label, key) for key, classification in ranked[:_MOST_SAID]]
    said = ", ".join(f"{label} under {key}" if key else label for label, key in labels)
    more = f", and more under {len(ranked) - _MOST_SAID} other keys" if len(ranked) > _MOST_SAID else ""
    return Classification(inside[0], ranked[0][1].confidence, f"{opening} {said}{more}.", "document", inside)


def _by_key(analysis: ColumnAnalysis, decisions: Sequence[RuleDecision]) -> RuleDecision:
    sharing: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for group, decision in zip(analysis.groups, decisions, strict=True):
        sharing[json.dumps(decision.rule), group.selected[:-1]].append(group.selected[-1])
    branches = [
        {"if": test, "then": json.loads(rule)}
        for (rule, outer), keys in sorted(sharing.items(), key=lambda entry: entry[0][0] == '"keep"')
        for test in _conditions(analysis.keys, outer, keys)
    ]
    otherwise = _for_later_keys(analysis.column)
    rule = {"technique": "case", "when": branches[:_MOST_BRANCHES], "else": otherwise}
    found = {
        group.name: d.classification for group, d in zip(analysis.groups, decisions, strict=True) if d.classification
    }
    classification = _summary(found, "Its rows have")
    review = min((decision.review for decision in decisions), key=_ORDER.index)
    reason = (
        f"{classification.reason if classification else 'Each key has its own rule.'} A key that comes later is masked."
    )
    return RuleDecision(
        rule if branches else otherwise, reason, min(review, Review.PARTLY, key=_ORDER.index), classification
    )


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
