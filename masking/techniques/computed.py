"""Declares `expression` and `case`, the techniques that read the rest of the row."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from masking.arrays import scattered
from masking.columns import ColumnKind, ColumnType
from masking.context import Context
from masking.errors import Unmaskable
from masking.expressions import parse
from masking.options import NO_NUL, BaseOptions
from masking.step import InnerRule, MaskingStep, NestingOptions
from masking.technique import Residue, Technique
from masking.techniques.keep import KEEP


def _checked(sql: str) -> str:
    parse(sql)
    return sql.strip()


def _condition(sql: str) -> str:
    if not parse(sql).is_condition:
        raise ValueError("it must be true or false, as in kind = 'SSN'.")
    return sql.strip()


class ExpressionOptions(BaseOptions, frozen=True):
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
        if expression.reveals_original:
            residue = Residue.PART
        elif expression.reads_masked:
            residue = Residue.PSEUDONYM
        else:
            residue = Residue.SUBSTITUTE
        return {
            "reads": expression.reads,
            "reads_masked": expression.reads_masked,
            "one_to_one": self.distinct,
            "is_scanned": expression.reveals_original,
            "residue": residue,
        }

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        if column.is_array:
            yield "an expression cannot mask an array"
        if parse(self.sql).is_bare_column:
            yield "the expression only repeats an original value"


class CaseBranch(BaseOptions, frozen=True, validate_by_name=True):
    condition: Annotated[str, Field(pattern=NO_NUL), AfterValidator(_condition)] = Field(alias="if")
    then: InnerRule
    reason: str | None = Field(default=None, min_length=1, max_length=1000, pattern=NO_NUL)
    """This says why the branch keeps its rows. If it is given, the leak scan leaves them out."""

    @model_validator(mode="before")
    @classmethod
    def _lift_reason(cls, written: object) -> object:
        """Move the reason out of the branch's rule, where users write it as they do in a column's rule."""
        if not isinstance(written, dict):
            return written
        then = written.get("then")
        if not isinstance(then, dict) or "reason" not in then:
            return written
        rule = {name: value for name, value in then.items() if name != "reason"}
        return written | {"then": rule, "reason": str(then["reason"] or "").strip() or None}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.reason and self.then.technique != KEEP.name:
            raise ValueError("Only a branch that keeps its rows takes a reason.")
        return self

    @model_serializer(mode="wrap")
    def _lower_reason(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        written: dict[str, Any] = serialize(self)
        if reason := written.pop("reason", None):
            written["then"] = {"technique": KEEP.name, "reason": reason}
        return written

    def in_words(self) -> str:
        said = f"If {parse(self.condition).words}: {self.then.in_words()}"
        return f"{said} The leak scan leaves these rows out, for this reason: “{self.reason}”" if self.reason else said


class CaseOptions(NestingOptions, frozen=True, validate_by_name=True):
    when: list[CaseBranch] = Field(
        min_length=1,
        max_length=100,
        description="Conditions with their rules, as {if: …, then: …}. The first that holds counts.",
    )
    otherwise: InnerRule | None = Field(
        default=None, alias="else", description="The rule for the other rows. Without one, such a row fails the run."
    )

    def steps(self) -> list[MaskingStep]:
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
            "one_to_one": self._keeps_rows_apart(),
        }

    def _keeps_rows_apart(self) -> bool:
        """Return whether the whole rule is one-to-one.

        Two branches could give one result, unless they are the same or their results are of very different kinds.
        """
        steps = {step.model_dump_json(): step.declaration for step in self.steps()}
        crowded = [found for found in steps.values() if not found.is_sparse]
        return all(found.one_to_one for found in steps.values()) and len(crowded) <= 1

    def in_words(self) -> str:
        branches = [f"\n{branch.in_words()}" for branch in self.when]
        return "".join(branches) + f"\nOtherwise: {self.otherwise.in_words() if self.otherwise else 'The run fails.'}"

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        for step in self.steps():
            yield from step.incompatibilities(column)


def mask_case(values: pl.Series, options: CaseOptions, context: Context) -> pl.Series:
    left = np.arange(len(values))
    changes = []
    for branch in options.when:
        if not len(left):
            break
        holds = parse(branch.condition).holds(context.take(left), len(left))
        rows = left[holds]
        if len(rows) and not branch.reason:
            changes.append((rows, branch.then.apply_inside(values.gather(rows), context.take(rows))))
        left = left[~holds]
    if len(left):
        if options.otherwise is None:
            raise Unmaskable("has rows that meet none of its rule's conditions. Add a condition for them, or an else.")
        changes.append((left, options.otherwise.apply_inside(values.gather(left), context.take(left))))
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
    is_exact=True,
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
