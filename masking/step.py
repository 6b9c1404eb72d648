"""Applies a technique with its options, and handles NULLs, spaces and arrays in one way for all techniques."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, BeforeValidator, PlainSerializer, ValidationError

from masking.arrays import where
from masking.binary import as_text, mask_binary
from masking.columns import NUMBERS, ColumnKind, ColumnType
from masking.context import Context, MaskingStats, subjects_of
from masking.keys import KeyMaterial
from masking.options import BaseOptions, KeyedOptions
from masking.technique import Residue, Technique
from masking.tokens import map_elements
from masking.validation import problems_of

WrittenRule = str | dict[str, Any]
_DEEPEST = 5


def spelt_out(rule: WrittenRule) -> dict[str, Any]:
    """Return a rule as a mapping, also if it was written as a bare technique's name."""
    return {"technique": rule} if isinstance(rule, str) else rule


def _depth(written: object) -> int:
    if isinstance(written, dict):
        own = 1 if "technique" in written else 0
        return own + max(map(_depth, written.values()), default=0)
    if isinstance(written, list):
        return max(map(_depth, written), default=0)
    return 0


def _techniques() -> dict[str, Technique]:
    from masking.techniques import TECHNIQUES  # some of which hold steps

    return TECHNIQUES


class MaskingStep(BaseModel, frozen=True):
    technique: str
    options: dict[str, Any] = {}
    """The options have their defaults filled in, so that a plan does not depend on a later release's defaults."""

    @classmethod
    def parse(cls, written: object) -> Self:
        """Parse a rule as a user wrote it. If it is not valid, raise ValueError with a message for its author."""
        given = {"technique": written} if isinstance(written, str) else written
        if not isinstance(given, dict) or not isinstance(given.get("technique"), str):
            raise ValueError("A rule is a technique's name, or a mapping such as {technique: date_shift, days: 90}.")
        if _depth(given) > _DEEPEST:
            raise ValueError(f"Rules are nested more than {_DEEPEST} deep. Join their conditions with AND.")
        options = dict(given)
        known = _techniques()
        name = options.pop("technique").strip().lower()
        if name not in known:
            close = get_close_matches(name, known, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
            raise ValueError(f"There is no technique {name[:50]}. {advice}")
        try:
            checked = known[name].options.model_validate(options)
        except ValidationError as error:
            raise ValueError(" ".join(problems_of(error))) from None
        return cls(technique=name, options=checked.model_dump(mode="json", exclude_none=True))

    @cached_property
    def settings(self) -> BaseOptions:
        return _techniques()[self.technique].options.model_validate(self.options)

    @cached_property
    def declaration(self) -> Technique:
        """Return the technique as it stands under these options, and under the rules inside them."""
        technique = _techniques()[self.technique]
        traits = self.settings.traits()
        if self.inner_steps:
            traits = _with_inner_traits(traits, self.inner_steps)
        return replace(technique, **traits) if traits else technique

    @property
    def inner_steps(self) -> list["MaskingStep"]:
        return self.settings.steps() if isinstance(self.settings, NestingOptions) else []

    @property
    def masks(self) -> bool:
        return self.declaration.residue != Residue.ALL

    @property
    def reads(self) -> tuple[str, ...]:
        """Return the columns that this step reads when it is inside another, including the subject that it names."""
        return (*self.declaration.reads, *([self.options["subject"]] if "subject" in self.options else []))

    def walk(self) -> Iterator["MaskingStep"]:
        yield self
        for inner in self.inner_steps:
            yield from inner.walk()

    def as_written(self) -> WrittenRule:
        chosen = self.settings.model_dump(mode="json", exclude_defaults=True)
        return {"technique": self.technique, **chosen} if chosen else self.technique

    def in_words(self) -> str:
        domain = (
            f"Differs from columns outside the domain “{self.options['domain']}”." if "domain" in self.options else ""
        )
        return " ".join(filter(None, [self.declaration.summary, self.settings.in_words(), domain]))

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        if not self.declaration.takes(column):
            yield f"{self.technique} does not take {column.kind} values"
        yield from self.settings.incompatibilities(
            as_text(column) if self.declaration.reads_as_text(column) else column
        )

    def apply(self, values: pl.Series, context: Context) -> pl.Series:
        if context.type.is_array and not self.declaration.gives_null:
            inside = replace(context, type=context.type.model_copy(update={"is_array": False}))
            return map_elements(values, lambda elements, rows: self.apply(elements, inside.take(rows)))
        if self.declaration.reads_as_text(context.type):
            return mask_binary(values, self, context).alias(values.name)
        if context.is_dry and not self.declaration.has_parts:
            return self._note_replaced(values, context)
        if domain := self.options.get("domain"):
            context = replace(context, base_key=context.base_key.derive(f"domain {domain}"))
        context = replace(context, key_space=self.declaration.key_space or self.technique)
        return self._apply(values, context).alias(values.name)

    def _note_replaced(self, values: pl.Series, context: Context) -> pl.Series:
        if self.masks and isinstance(context.stats, DryRunStats):
            context.stats.replaced.append(ReplacedValues(values, self, context.base_key, context.width, context.kind))
        return values

    def apply_inside(self, values: pl.Series, context: Context) -> pl.Series:
        """Apply this step as part of another rule. The plan has then settled neither its width nor its subject."""
        room = context.type.max_length
        context = replace(context, width=room if room and room < self.declaration.min_width else None)
        if context.row and (subject := self.options.get("subject")):
            context = replace(context, subjects=subjects_of([context.row.original(subject)]))
        return self.apply(values, context)

    def is_filled(self, values: pl.Series, kind: ColumnKind) -> pl.Series:
        """Return which of these plain values the technique is given. The others, such as NULL, stay as they are."""
        return _has_content(self._cores(values, kind), kind)

    def _cores(self, values: pl.Series, kind: ColumnKind) -> pl.Series:
        return values.str.strip_chars() if kind == ColumnKind.TEXT and self.declaration.trims else values

    def _apply(self, values: pl.Series, context: Context) -> pl.Series:
        technique = self.declaration
        cores = self._cores(values, context.kind)
        is_filled = _has_content(cores, context.kind)
        filled = context if is_filled.all() else context.take(np.flatnonzero(is_filled.to_numpy()))

        def masked(within: Context) -> pl.Series:
            return where(cores, is_filled, lambda some: technique.mask(some, self.settings, within))

        results = values.clear(len(values)) if technique.gives_null else masked(filled)
        self._update_stats(cores, results, int(is_filled.sum()), context)
        if cores is not values and (cores != values).any():
            results = _with_spaces_of(values, results)
            # A result that just fits may not do so with its original's spaces round it.
            room = context.type.max_length
            if room and (too_long := results.str.len_chars() > room).any():
                shorter = _with_spaces_of(values, masked(replace(filled, width=0)))
                results = shorter.zip_with(too_long.fill_null(False), results)
        return results

    def _update_stats(self, originals: pl.Series, results: pl.Series, filled: int, context: Context) -> None:
        technique = self.declaration
        stats = context.stats
        if technique.is_scanned:
            context.note_unreplaced(results)
        if technique.has_parts or not self.masks:
            return
        stats.filled += filled
        is_same = originals == results
        if is_same.any():
            same = originals.filter(is_same)
            is_number = same.str.contains("[0-9]") if context.kind in NUMBERS else True  # not NaN or Infinity
            missed = int((~same.str.contains(technique.unchanged_pattern) & is_number).sum())
            stats.missed += missed
            stats.echoed += missed if technique.is_exact else 0


class NestingOptions(KeyedOptions, frozen=True):
    """This is the base of the options that hold other rules."""

    @abstractmethod
    def steps(self) -> list[MaskingStep]: ...


@dataclass(frozen=True)
class ReplacedValues:
    """This holds values that one rule replaces whole, with all that is needed to replace them alike elsewhere."""

    originals: pl.Series
    step: MaskingStep
    key: KeyMaterial
    width: int | None
    kind: ColumnKind


@dataclass
class DryRunStats(MaskingStats):
    """The stats of a dry run also record which values would be replaced."""

    replaced: list[ReplacedValues] = field(default_factory=list)


InnerRule = Annotated[MaskingStep, BeforeValidator(MaskingStep.parse), PlainSerializer(MaskingStep.as_written)]
"""An option of this type is itself a rule."""


@lru_cache(maxsize=1024)
def step_from_json(text: str) -> MaskingStep:
    return MaskingStep.model_validate_json(text)


def _with_inner_traits(traits: dict[str, Any], steps: list[MaskingStep]) -> dict[str, Any]:
    """Add to a rule's own traits those that come from the rules inside it."""
    inner = [step.declaration for step in steps]
    residues = {technique.residue for technique in inner}
    reads = [*traits.get("reads", ()), *(name for step in steps for name in step.reads)]
    reads_masked = [*traits.get("reads_masked", ()), *(name for technique in inner for name in technique.reads_masked)]
    return {
        "residue": max(residues) if len(residues) == 1 else min(max(residues), Residue.PART),
        "has_subject": any(technique.has_subject for technique in inner),
        **traits,
        "reads": tuple(dict.fromkeys(reads)),
        "reads_masked": tuple(dict.fromkeys(reads_masked)),
    }


def _has_content(cores: pl.Series, kind: ColumnKind) -> pl.Series:
    found = cores.str.contains("[0-9]") if kind in NUMBERS - {ColumnKind.INTEGER} else cores != ""
    return found.fill_null(False) if found.has_nulls() else found


def _with_spaces_of(originals: pl.Series, results: pl.Series) -> pl.Series:
    original = pl.col("original")
    rest = original.str.strip_chars_start()
    before = original.str.head(original.str.len_chars() - rest.str.len_chars())
    after = rest.str.slice(rest.str.strip_chars_end().str.len_chars())
    return (
        pl.DataFrame({"original": originals, "result": results}).select(before + pl.col("result") + after).to_series()
    )
