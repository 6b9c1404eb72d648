"""Adjusts a column's decision to its neighbours: the other columns of its table, its keys and its checks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from connections.catalogue import Catalogue
from masking.columns import ColumnKind
from masking.info_types import InfoType
from masking.own_names import rows_with_own_name
from masking.step import WrittenRule, spelt_out
from rules.discovery.classifying import Classification, words_of
from rules.discovery.decision import Review, RuleDecision, redaction
from rules.discovery.fields import TEXTS, ColumnAnalysis, SampledField

_OF_A_PERSON = {
    InfoType.PERSON_NAME,
    InfoType.EMAIL_ADDRESS,
    InfoType.US_SOCIAL_SECURITY_NUMBER,
    InfoType.DATE_OF_BIRTH,
    InfoType.PHONE_NUMBER,
    InfoType.STREET_ADDRESS,
}
_NAME_TECHNIQUES = ("first_name", "last_name", "full_name")
_SEARCH_TABLE = re.compile(r"search ?index|full ?text|\bfts\b")
_SEARCH_TYPES = ("tsvector", "tsquery")


def _whole_type(analysis: ColumnAnalysis) -> InfoType | None:
    field = analysis.whole
    classification = field.decision.classification if field and field.decision.is_whole_mask else None
    return classification.info_type if classification and not analysis.column.is_array else None


def is_of_people(analyses: Sequence[ColumnAnalysis]) -> bool:
    """Return whether a table's rows are people. A login alone shows that only if no two rows may share it."""
    for analysis in analyses:
        is_unique = any(key.columns == (analysis.column.name,) for key in analysis.table.unique_keys)
        if _whole_type(analysis) in _OF_A_PERSON or (_whole_type(analysis) == InfoType.USER_NAME and is_unique):
            return True
    return False


def note_own_names(analyses: Sequence[ColumnAnalysis]) -> None:
    of_names = (analysis for analysis in analyses if _whole_type(analysis) == InfoType.PERSON_NAME)
    names = [part for analysis in of_names for part in analysis.sample.name_parts(analysis.column.name)]
    for analysis in analyses if names else ():
        field = analysis.whole
        is_text = analysis.column.kind in TEXTS or analysis.column.is_binary
        if not field or not is_text or field.decision.classification:
            continue
        if count := rows_with_own_name(analysis.values, names):
            reason = f"In {count:,} sampled rows, it holds the row's own name."
            classification = Classification(InfoType.PERSON_NAME, 0.8, reason, "redact", (InfoType.PERSON_NAME,))
            scope = "prose" if field.evidence.words >= 2 else "known"
            field.decision = RuleDecision(redaction(scope), reason, Review.PARTLY, classification)


def remove_search_index(analysis: ColumnAnalysis) -> None:
    """Empty a column that is a search index. Its words are stemmed or respelt, so a name in it could be missed."""
    field = analysis.whole
    is_indexed_text = field and (field.decision.review != Review.PLAIN) and field.evidence.kinds["spaced"]
    is_in_index = is_indexed_text and _SEARCH_TABLE.search(words_of(analysis.table.name))
    if is_in_index or analysis.column.type.removesuffix("[]") in _SEARCH_TYPES:
        classification = next(
            (field.decision.classification for field in analysis.fields if field.decision.classification), None
        )
        reason = "It is a search index, which repeats other text. The application can build it again."
        rule: WrittenRule = "nullify" if analysis.column.nullable else {"technique": "constant", "value": ""}
        analysis.override = RuleDecision(rule, reason, Review.MASKED, classification)


def align_dates(analyses: Sequence[ColumnAnalysis], catalogue: Catalogue) -> None:
    """Make a birth date move alike wherever it stands, and make the dates under one check move together."""
    shifted = [
        (analysis, field)
        for analysis in analyses
        for field in analysis.fields
        if field.decision.technique == "date_shift"
    ]
    if any(analysis.whole is not field for analysis, field in shifted) or _share_values(
        [field for _, field in shifted]
    ):
        for _, field in shifted:
            if field.decision.classification and field.decision.classification.info_type == InfoType.DATE_OF_BIRTH:
                field.decision = replace(field.decision, rule=_with(field.decision.rule, by_value=True))
    by_table: dict[str, dict[str, ColumnAnalysis]] = {}
    for analysis in analyses:
        by_table.setdefault(analysis.table.name, {})[analysis.column.name] = analysis
    for name, own in by_table.items():
        checks = catalogue.checks.get(name, ())
        for _ in range(len(checks)):  # one check may bring in another's dates
            for check in checks:
                _shift_together([own[column] for column in check.columns if column in own], check.name)


def _share_values(fields: Sequence[SampledField]) -> bool:
    seen: set[str] = set()
    for field in fields:
        values = set(field.values)
        if len(values & seen) > len(values) / 2:
            return True
        seen |= values
    return False


def _shift_together(analyses: Sequence[ColumnAnalysis], check: str) -> None:
    dates = [analysis.whole for analysis in analyses if analysis.whole and analysis.column.kind == ColumnKind.DATE]
    if len(dates) < 2 or not any(field.decision.technique == "date_shift" for field in dates):
        return
    table = analyses[0].table
    has_subject = bool(set(table.primary_key) - {analysis.column.name for analysis in analyses})
    rule = "date_shift" if has_subject else _with("date_shift", subject=dates[0].name)
    for field in dates:
        reason = (
            field.decision.reason if field.decision.classification else f"It moves with the other dates of {check}."
        )
        field.decision = RuleDecision(rule, reason, Review.MASKED, field.decision.classification)


def _with(rule: WrittenRule, **options: object) -> WrittenRule:
    return spelt_out(rule) | options


def align_with_unique(analyses: Sequence[ColumnAnalysis], fitted: Mapping[ColumnAnalysis, WrittenRule | None]) -> None:
    """Give the fields that repeat a unique column the one-to-one rule that it had to take, so that they agree."""
    fields = [field for analysis in analyses for field in analysis.fields]
    for analysis, rule in fitted.items():
        field = analysis.whole
        if not field or not rule or rule == field.decision.rule:
            continue
        is_name = field.decision.rule in _NAME_TECHNIQUES and rule == "key"
        is_redacted = field.decision.scope == "known" and isinstance(rule, dict) and rule.get("distinct")
        if is_name or is_redacted:
            wanted = field.decision.rule
            values = field.values.unique().implode()
            for other in (other for other in fields if other.decision.rule == wanted):
                if 2 * other.values.is_in(values).sum() >= len(other.values) > 0:
                    other.decision = replace(other.decision, rule=rule)
