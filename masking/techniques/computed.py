"""Techniques that look at the rest of the row."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import AfterValidator, Field

from masking.arrays import scattered
from masking.columns import ColumnKind, ColumnType
from masking.context import Context, Unmaskable
from masking.expressions import parse
from masking.step import Inner, Step
from masking.technique import NO_NUL, KeyedOptions, Options, Residue, Technique


def _checked(sql: str) -> str:
    parse(sql)
    return sql.strip()


def _condition(sql: str) -> str:
    if not parse(sql).is_condition:
        raise ValueError("it must be true or false, as in kind = 'SSN'.")
    return sql.strip()


class ExpressionOptions(Options, frozen=True):
    sql: Annotated[str, AfterValidator(_checked)] = Field(
        description="Row-wise SQL over the original row. MASKED(column) is a column's masked value."
    )
    distinct: bool = Field(
        default=False, description="Your word that no two rows get one result, so that it may mask a unique column."
    )

    def in_words(self) -> str:
        return f"It becomes {parse(self.sql).words}."

    def traits(self) -> dict[str, Any]:
        expression = parse(self.sql)
        residue = (
            Residue.PART if expression.shows else Residue.PSEUDONYM if expression.reads_masked else Residue.SUBSTITUTE
        )
        return {
            "reads": expression.reads,
            "reads_masked": expression.reads_masked,
            "one_to_one": self.distinct,
            "is_scanned": expression.shows,
            "residue": residue,
        }

    def misfits(self, column: ColumnType) -> Iterator[str]:
        if column.is_array:
            yield "an expression cannot mask an array"
        if parse(self.sql).is_bare_column:
            yield "the expression only repeats an original value"


class Branch(Options, frozen=True, validate_by_name=True):
    condition: Annotated[str, Field(pattern=NO_NUL), AfterValidator(_condition)] = Field(alias="if")
    then: Inner


class CaseOptions(KeyedOptions, frozen=True, validate_by_name=True):
    when: list[Branch] = Field(
        min_length=1,
        max_length=100,
        description="Conditions with their rules, as {if: …, then: …}. The first that holds counts.",
    )
    otherwise: Inner | None = Field(
        default=None, alias="else", description="The rule for the other rows. Without one, such a row fails the run."
    )

    def steps(self) -> list[Step]:
        return [branch.then for branch in self.when] + ([self.otherwise] if self.otherwise else [])

    def traits(self) -> dict[str, Any]:
        conditions = [parse(branch.condition) for branch in self.when]
        # Such a rule still decides which rows may pass, so it must not be taken for a plain `keep`.
        only_guards = not self.otherwise and not any(step.masks for step in self.steps())
        return {
            **({"residue": Residue.PART} if only_guards else {}),
            "reads": [name for condition in conditions for name in condition.reads],
            "reads_masked": [name for condition in conditions for name in condition.reads_masked],
            "may_give_null": any(
                step.declaration.gives_null or step.declaration.may_give_null for step in self.steps()
            ),
            "hides_order": any(step.declaration.hides_order for step in self.steps()),
        }

    def in_words(self) -> str:
        branches = [f"\nIf {parse(branch.condition).words}: {branch.then.in_words()}" for branch in self.when]
        return "".join(branches) + f"\nOtherwise: {self.otherwise.in_words() if self.otherwise else 'The run fails.'}"

    def misfits(self, column: ColumnType) -> Iterator[str]:
        for step in self.steps():
            yield from step.misfits(column)


def mask_case(values: pl.Series, options: CaseOptions, context: Context) -> pl.Series:
    left, changes = np.arange(len(values)), []
    for condition, step in [*((branch.condition, branch.then) for branch in options.when), (None, options.otherwise)]:
        if not len(left):
            break
        if step is None:
            raise Unmaskable("has rows that meet none of its rule's conditions. Add a condition for them, or an else.")
        holds = parse(condition).holds(context.take(left), len(left)) if condition else np.ones(len(left), bool)
        if len(rows := left[holds]):
            changes.append((rows, step.apply_inside(values.gather(rows), context.take(rows))))
        left = left[~holds]
    return scattered(values, changes)


EXPRESSION = Technique(
    name="expression",
    summary="Works the value out from its row.",
    reveals="Whatever it copies from the original row.",
    example="529-41-8836",
    example_options={"sql": "'XXX-XX-' || SUBSTR(value, 8, 4)"},
    residue=Residue.PART,
    accepts=frozenset(ColumnKind),
    options=ExpressionOptions,
    sets_length=True,
    trims=False,
    mask=lambda values, options, context: parse(options.sql).evaluate(context, len(values)),
)
CASE = Technique(
    name="case",
    summary="Chooses a rule for each row.",
    reveals="What its rules reveal, and which of them a row got.",
    example="529-41-8836",
    example_options={"when": [{"if": "value LIKE '___-__-____'", "then": "ssn"}], "else": "scramble"},
    accepts=frozenset(ColumnKind),
    options=CaseOptions,
    has_parts=True,
    sets_length=True,
    trims=False,
    mask=mask_case,
)
