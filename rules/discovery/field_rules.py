"""Gives a finding the rule that suits the way in which its values are written."""

import re
from dataclasses import replace

import polars as pl

from masking.columns import NUMBERS
from masking.distinctive import SHAPES
from masking.info_types import InfoType
from masking.step import WrittenRule
from rules.discovery.classifying import Classification, named_by, words_of
from rules.discovery.decision import Review, RuleDecision, redaction
from rules.discovery.fields import ColumnAnalysis, SampledField

_OPTIONS = {"username": {"keep_form": True}, "ip": {"distinct": True}, "password": {"all_schemes": True}}
_DATE_FORMS = {
    "yyyymmddhhmmss": r"^(?:18|19|20)[0-9]{2}[01][0-9][0-3][0-9][0-2][0-9]{5}$",
    "yyyymmdd": r"^(?:18|19|20)[0-9]{2}[01][0-9][0-3][0-9]$",
    "unix_milliseconds": r"^-?[0-9]{11,13}$",
    "unix_seconds": r"^-?[0-9]{6,10}$",
}
_LISTED = {InfoType.EMAIL_ADDRESS: r"@.*[,;|\n].*@", InfoType.PHONE_NUMBER: r"[0-9]{4}.*[,;|\n].*[0-9]{4}"}


def decision_for(classification: Classification, field: SampledField, analysis: ColumnAnalysis) -> RuleDecision:
    if _is_mixed_with_prose(classification, field):
        classification = replace(classification, technique="redact", inside=(classification.info_type,))
    review = Review.PARTLY if classification.technique == "redact" else Review.MASKED
    return RuleDecision(_rule_for(classification, field, analysis), classification.reason, review, classification)


def _is_mixed_with_prose(classification: Classification, field: SampledField) -> bool:
    """Return whether a field of addresses or numbers also has many rows of prose.

    A few sentences that recur count for little among distinct values, but may fill half of the rows.
    """
    has_no_words = classification.info_type in SHAPES or classification.info_type in (
        InfoType.IP_ADDRESS,
        InfoType.IBAN_CODE,
    )
    if not has_no_words or named_by(field.name):
        return False
    sentences = field.values.str.contains(r"\pL{2} \pL+ \pL{2}").sum()
    return sentences > 0.05 * len(field.values)


def with_usual_options(technique: str) -> WrittenRule:
    if technique == "redact":
        return redaction("prose")
    return {"technique": technique, **_OPTIONS[technique]} if technique in _OPTIONS else technique


def _rule_for(classification: Classification, field: SampledField, analysis: ColumnAnalysis) -> WrittenRule:
    values = field.values
    if classification.technique == "date_shift":
        return date_rule(field)
    if classification.info_type == InfoType.AUTH_TOKEN and classification.technique != "redact":
        return "token"
    if classification.technique == "password":
        return _password_rule(field, analysis)
    if classification.technique == "email" and values.str.contains(r"<\S+@\S+>").any():  # each with its owner's name
        return redaction("prose")
    listed = _LISTED.get(classification.info_type)
    if classification.technique != "redact" and listed and values.str.contains(listed).any():
        return {"technique": "document", "paths": {"$[*]": classification.technique}}
    return with_usual_options(classification.technique)


def date_rule(field: SampledField) -> WrittenRule:
    values = field.values.filter(field.values != "0")
    for form, pattern in _DATE_FORMS.items():
        if len(values) and values.str.contains(pattern).sum() >= 0.8 * len(values):
            return {"technique": "date_shift", "form": form}
    if field.kind in NUMBERS:
        return {"technique": "noise", "amount": 3} if len(values) else "nullify"  # a year
    return _with_date_order(values)


def _with_date_order(values: pl.Series) -> WrittenRule:
    if not values.str.contains(r"^[0-9]{1,2}[/.-][0-9]{1,2}[/.-]").any():
        return "date_shift"
    is_day_first = values.str.contains(r"^(?:1[3-9]|[23][0-9])[/.-]|^[0-9]{1,2}\.").any()
    return {"technique": "date_shift", "order": "day_first" if is_day_first else "month_first"}


def _password_rule(field: SampledField, analysis: ColumnAnalysis) -> WrittenRule:
    if re.search(r"\bsalt$", words_of(field.name)):
        return "token"
    rule = {"technique": "password", **_OPTIONS["password"]}
    salts = [column.name for column in analysis.table.stored_columns if words_of(column.name).endswith("salt")]
    if salts and analysis.whole is field and field.values.str.contains("^[0-9a-fA-F]{32,128}$").any():
        return rule | {"salt": salts[0]}
    return rule
