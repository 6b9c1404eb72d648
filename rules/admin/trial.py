"""Works out the live example on the rules page."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from governance.errors import Refusal
from masking.columns import ColumnKind, ColumnType
from masking.errors import Unmaskable
from masking.examples import invented_value, try_on
from masking.step import WrittenRule
from rules.admin.controls import reword_location
from rules.dictionaries import entries_of
from rules.inspection.redaction import redactions, templates_and_model_for, text_resources
from rules.models import Dictionary
from rules.rule import Rule
from rules.wording import in_few_words

_LONGEST_VALUE = 10_000


@dataclass
class Trial:
    words: str = ""
    value: str = ""
    result: str = ""
    problem: str = ""
    reads: list[str] = field(default_factory=list)
    """These are the other columns that the rule reads, for which the user can type a value."""


def try_rule(written: WrittenRule, column: str, value: str, others: Mapping[str, str]) -> Trial:
    """Try a rule on typed values. The trial never reads a source or uses a real key."""
    try:
        rule = Rule.parse(written)
    except Refusal as refusal:
        return Trial(problem=reword_location(str(refusal)))
    value = value[:_LONGEST_VALUE] or invented_value(rule, ColumnKind.TEXT)
    read = dict.fromkeys([*rule.declaration.reads, *rule.declaration.reads_masked])
    trial = Trial(in_few_words(rule), value, reads=[name for name in read if name.casefold() != column.casefold()])
    row: dict[str, str | None] = dict.fromkeys(read, value)
    for name in trial.reads:
        row[name] = others.get(name, "")[:_LONGEST_VALUE] or None
    uploaded = Dictionary.objects.filter(
        connection=None, name__in=[step.options.get("dictionary", "") for step in rule.walk()]
    )
    try:
        resources = replace(
            text_resources(*templates_and_model_for(redactions([rule]))),
            dictionaries={found.name: entries_of(found) for found in uploaded},
            assign=lambda *_: pl.Series([0]),
        )
        result = try_on(rule, value, ColumnType(kind=ColumnKind.TEXT), others=row, resources=resources)
        trial.result = "nothing" if result is None else result
    except Unmaskable as error:
        trial.result = f"No example: {column} {error}"
    except Refusal as refusal:
        trial.problem = str(refusal)
    return trial
