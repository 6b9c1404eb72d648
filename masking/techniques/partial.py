"""Declares `partial` and `format`, which mask a value position by position."""

from string import ascii_letters, digits
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from masking.alphabets import alphabets
from masking.arrays import Characters, ranks_within
from masking.columns import TEXT_ONLY
from masking.context import Context
from masking.options import NO_NUL, BaseOptions, KeyedOptions
from masking.shapes import compose, scramble
from masking.technique import Residue, Technique


class PartialOptions(BaseOptions, frozen=True):
    lower_hides_more = ("visible", "visible_start")

    visible: int = Field(default=4, ge=0, le=100, description="Last characters left readable.")
    visible_start: int = Field(default=0, ge=0, le=100, description="First characters left readable.")
    char: Literal["#", "*", "X", "x", "0"] = Field(default="#", description="Replaces the others.")
    punctuation: Literal["hide", "keep"] = Field(default="hide", description="If kept, it is not counted either.")

    def in_words(self) -> str:
        ends = [f"the {end} {count}" for end, count in (("first", self.visible_start), ("last", self.visible)) if count]
        return f"Shows {' and '.join(ends)} characters." if ends else "Shows none of it."

    def traits(self) -> dict[str, Any]:
        hidden = {"unchanged_pattern": rf"^[^\p{{L}}\p{{N}}]*$|[{self.char}]"}
        return hidden if self.visible or self.visible_start else hidden | {"residue": Residue.SUBSTITUTE}


def mask_partial(values: pl.Series, options: PartialOptions, context: Context) -> pl.Series:
    text = Characters.of(values)
    counts_too = np.ones(len(text.points), bool)
    if options.punctuation == "keep":
        counts_too = alphabets(ascii_only=text.points.itemsize == 1).size[text.points] > 1
    counts = text.count(counts_too)
    rank = ranks_within(counts)
    total = np.repeat(counts, counts)
    shown = options.visible + options.visible_start
    # The ends of a short value give most of it away, so show none: half is hidden, or six of a card's digits.
    is_short = total < shown + min(shown, 6)
    is_hidden = is_short | ((rank >= options.visible_start) & (rank < total - options.visible))
    points = text.points.copy()
    points[np.flatnonzero(counts_too)[is_hidden]] = ord(options.char)
    return Characters(points, text.lengths).to_series()


_CLASSES = {"A": ascii_letters, "D": digits, "N": ascii_letters + digits, "X": ascii_letters + digits + "!#$%&*-_"}
_CLASSES["R"] = _CLASSES["X"]


class FormatOptions(KeyedOptions, frozen=True):
    format: str = Field(
        default="",
        max_length=1000,
        description=(
            "For each position: A a letter, D a digit, N either, X anything, + unchanged; a last R is X for the "
            "rest. "
            "Whatever lies past the format is scrambled."
        ),
    )
    mask_only: str | None = Field(
        default=None, pattern=NO_NUL, description="Only these characters of the original are masked."
    )
    mask_except: str | None = Field(
        default=None, pattern=NO_NUL, description="These characters of the original are left."
    )
    use_only: str | None = Field(default=None, pattern=NO_NUL, description="Results have only these characters.")
    use_except: str | None = Field(default=None, pattern=NO_NUL, description="Results never have these characters.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for position, sign in enumerate(self.format, 1):
            if sign not in "ADNX+" and (sign, position) != ("R", len(self.format)):
                raise ValueError(f"format: at character {position}, use A, D, N, X or +, or R at the end.")
            if sign != "+" and not self.allowed(sign):
                raise ValueError(f"format: at character {position}, use_only and use_except leave nothing for {sign}.")
        if not self.allowed("X"):
            raise ValueError("use_only and use_except leave no character.")
        return self

    def allowed(self, sign: str) -> str:
        among = self.use_only if self.use_only and sign in "XR" else _CLASSES[sign]
        return "".join(c for c in among if c in (self.use_only or c) and c not in (self.use_except or ""))

    def in_words(self) -> str:
        said = []
        if "+" in self.format:
            said.append(f"Leaves {self.format.count('+')} positions as they are.")
        if self.mask_only:
            said.append(f"Masks only the characters “{self.mask_only}”.")
        if self.mask_except:
            said.append(f"Leaves the characters “{self.mask_except}”.")
        return " ".join(said)

    def traits(self) -> dict[str, Any]:
        leaves_part = "+" in self.format or self.mask_only or any(c.isalnum() for c in self.mask_except or "")
        return {"residue": Residue.PART, "is_scanned": True} if leaves_part else {}


def mask_format(values: pl.Series, options: FormatOptions, context: Context) -> pl.Series:
    values = compose(values)
    text = Characters.of(values)
    tail = "R" if options.format.endswith("R") or options.use_only or options.use_except else "~"
    positions = ranks_within(text.lengths).clip(max=len(options.format))
    signs = np.frombuffer((options.format + tail).encode(), np.uint8)[positions]
    is_past = signs == ord("~")
    points = (Characters.of(scramble(values, context.key)).points if is_past.any() else text.points).astype(np.uint32)
    drawn = context.key.stream(context.key.derive("format").digest(values), text.lengths)
    for sign in set(options.format + tail) & set(_CLASSES):
        among = np.array([*map(ord, options.allowed(sign))], np.uint32)
        places = signs == ord(sign)
        points[places] = among[drawn[places] % len(among)]
    stays = (signs == ord("+")) | np.isin(text.points, [*map(ord, options.mask_except or "")])
    if options.mask_only:
        stays |= ~np.isin(text.points, [*map(ord, options.mask_only)])
    points = np.where(stays, text.points, points)
    return Characters(points.astype(np.uint8) if points.max() < 0x80 else points, text.lengths).to_series()


PARTIAL = Technique(
    name="partial",
    summary="Hides all but the end of a value. A short value is hidden whole.",
    reveals="The characters that are left, and the length.",
    example="529-41-8836",
    residue=Residue.PART,
    accepts=TEXT_ONLY,
    options=PartialOptions,
    is_scanned=True,
    mask=mask_partial,
)
FORMAT = Technique(
    name="format",
    summary="Replaces each character with one of the kind that a format gives for its position.",
    reveals="The length, and whatever the format or a filter leaves.",
    example="KP-20471",
    example_options={"format": "AA+DDD"},
    accepts=TEXT_ONLY,
    options=FormatOptions,
    unchanged_pattern=r"^[^\p{L}\p{N}]*$|^.{1,2}$",
    mask=mask_format,
)
