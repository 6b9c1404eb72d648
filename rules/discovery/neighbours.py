"""Adjusts a column's decision to its neighbours: the other columns of its table, its keys and its checks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from connections.catalogue import Catalogue
from masking.columns import ColumnKind
from masking.distinctive import name_parts
from masking.info_types import InfoType
from masking.own_names import rows_with_own_name
from masking.step import WrittenRule, spelt_out
from rules.discovery.decision import Decision, Review, redaction
from rules.discovery.fields import TEXTS, Field, Study
from rules.discovery.judging import Verdict, words_of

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


def _whole_type(study: Study) -> InfoType | None:
    field = study.whole
    verdict = field.decision.verdict if field and field.decision.is_whole_mask else None
    return verdict.info_type if verdict and not study.column.is_array else None


def is_of_people(studies: Sequence[Study]) -> bool:
    """Return whether a table's rows are people. A login alone shows that only if no two rows may share it."""
    for study in studies:
        is_unique = any(key.columns == (study.column.name,) for key in study.table.unique_keys)
        if _whole_type(study) in _OF_A_PERSON or (_whole_type(study) == InfoType.USER_NAME and is_unique):
            return True
    return False


def note_own_names(studies: Sequence[Study]) -> None:
    names = [part for s in studies if _whole_type(s) == InfoType.PERSON_NAME for part in name_parts(s.values)]
    for study in studies if names else ():
        field = study.whole
        is_text = study.column.kind in TEXTS or study.column.is_binary
        if not field or not is_text or field.decision.verdict:
            continue
        if count := rows_with_own_name(study.values, names):
            reason = f"In {count:,} sampled rows, it holds the row's own name."
            verdict = Verdict(InfoType.PERSON_NAME, 0.8, reason, "redact", (InfoType.PERSON_NAME,))
            scope = "prose" if field.evidence.words >= 2 else "known"
            field.decision = Decision(redaction(scope), reason, Review.PARTLY, verdict)


def remove_search_index(study: Study) -> None:
    """Empty a column that is a search index. Its words are stemmed or respelt, so a name in it could be missed."""
    field = study.whole
    is_indexed_text = field and (field.decision.review != Review.PLAIN) and field.evidence.kinds["spaced"]
    is_in_index = is_indexed_text and _SEARCH_TABLE.search(words_of(study.table.name))
    if is_in_index or study.column.type.removesuffix("[]") in _SEARCH_TYPES:
        verdict = next((field.decision.verdict for field in study.fields if field.decision.verdict), None)
        reason = "It is a search index, which repeats other text. The application can build it again."
        rule: WrittenRule = "nullify" if study.column.nullable else {"technique": "constant", "value": ""}
        study.override = Decision(rule, reason, Review.MASKED, verdict)


def align_dates(studies: Sequence[Study], catalogue: Catalogue) -> None:
    """Make a birth date move alike wherever it stands, and make the dates under one check move together."""
    shifted = [
        (study, field) for study in studies for field in study.fields if field.decision.technique == "date_shift"
    ]
    if any(study.whole is not field for study, field in shifted) or _share_values([field for _, field in shifted]):
        for _, field in shifted:
            if field.decision.verdict and field.decision.verdict.info_type == InfoType.DATE_OF_BIRTH:
                field.decision = replace(field.decision, rule=_with(field.decision.rule, by_value=True))
    by_table: dict[str, dict[str, Study]] = {}
    for study in studies:
        by_table.setdefault(study.table.name, {})[study.column.name] = study
    for name, own in by_table.items():
        checks = catalogue.checks.get(name, ())
        for _ in range(len(checks)):  # one check may bring in another's dates
            for check in checks:
                _shift_together([own[column] for column in check.columns if column in own], check.name)


def _share_values(fields: Sequence[Field]) -> bool:
    seen: set[str] = set()
    for field in fields:
        values = set(field.values)
        if len(values & seen) > len(values) / 2:
            return True
        seen |= values
    return False


def _shift_together(studies: Sequence[Study], check: str) -> None:
    dates = [study.whole for study in studies if study.whole and study.column.kind == ColumnKind.DATE]
    if len(dates) < 2 or not any(field.decision.technique == "date_shift" for field in dates):
        return
    table = studies[0].table
    has_subject = bool(set(table.primary_key) - {study.column.name for study in studies})
    rule = "date_shift" if has_subject else _with("date_shift", subject=dates[0].name)
    for field in dates:
        reason = field.decision.reason if field.decision.verdict else f"It moves with the other dates of {check}."
        field.decision = Decision(rule, reason, Review.MASKED, field.decision.verdict)


def _with(rule: WrittenRule, **options: object) -> WrittenRule:
    return spelt_out(rule) | options


def align_with_unique(studies: Sequence[Study], fitted: Mapping[Study, WrittenRule | None]) -> None:
    """Give the fields that repeat a unique column the one-to-one rule that it had to take, so that they agree."""
    fields = [field for study in studies for field in study.fields]
    for study, rule in fitted.items():
        field = study.whole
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
