"""Defines what to look for in text. It follows the model of Cloud DLP's templates, so that those import whole."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import BeforeValidator, Field, model_validator

from masking.detectors import BY_DEFAULT, IN_TEXT
from masking.options import NO_NUL, BaseOptions
from masking.patterns import UsersPattern


def _capitals(written: object) -> object:
    return re.sub(r"[\s-]+", "_", written.strip()).upper() if isinstance(written, str) else written


def _split(written: object) -> object:
    return [name for name in re.split(r"[\s,;]+", written) if name] if isinstance(written, str) else written


LikelihoodName = Annotated[
    Literal["VERY_UNLIKELY", "UNLIKELY", "POSSIBLE", "LIKELY", "VERY_LIKELY"], BeforeValidator(_capitals)
]
TypeName = Annotated[str, BeforeValidator(_capitals), Field(pattern=r"^[A-Z0-9_$/]{1,64}$")]
TypeNames = Annotated[list[TypeName], BeforeValidator(_split), Field(max_length=200)]
Words = Annotated[
    list[Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*[^\W_][^\x00]*$")]], Field(max_length=50_000)
]
Character = Annotated[str, Field(min_length=1, max_length=1, pattern=NO_NUL)]
Style = Literal["char", "info_type", "nothing", "fake"]


def unknown_types(names: list[str], custom: list[str]) -> Iterator[str]:
    for name in dict.fromkeys(names):
        if name not in IN_TEXT and name not in custom:
            close = get_close_matches(name, [*IN_TEXT, *custom], n=1, cutoff=0.75)
            yield (
                f"maskgov cannot find {name} in text. "
                + (f"Use {close[0]}, or add" if close else "Remove it, or add")
                + " a custom type of that name."
            )


def labels_of(names: list[str]) -> str:
    if set(BY_DEFAULT) <= set(names):
        usual = f"names, contact details, addresses, numbers and secrets (all {len(BY_DEFAULT)} usual info types)"
        return ", ".join([usual, *(labels_of([name]) for name in names if name not in BY_DEFAULT)])
    return ", ".join(IN_TEXT[name].label if name in IN_TEXT else name for name in names)


class CustomType(BaseOptions, frozen=True):
    name: TypeName
    pattern: UsersPattern | None = None
    groups: list[Annotated[int, Field(ge=0)]] = Field(default=[], max_length=3)
    words: Words = []
    likelihood: LikelihoodName = "VERY_LIKELY"
    only_for_exclusions: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.pattern) == bool(self.words):
            raise ValueError(f"{self.name} needs either a pattern or words")
        has = pl.Series([""]).str.extract_groups(f"({self.pattern or ''}\n)").struct.fields if self.groups else []
        if self.groups and max(self.groups) >= len(has):
            raise ValueError(f"The pattern of {self.name} has no group {max(self.groups)}")
        return self


class _Window(BaseOptions, frozen=True):
    info_types: TypeNames = []
    """The rule applies to these info types, or to all if none is named."""
    before: int = Field(default=0, ge=0, le=1000)
    after: int = Field(default=0, ge=0, le=1000)

    def concerns(self) -> pl.Expr:
        return pl.col("info_type").is_in(self.info_types) if self.info_types else pl.lit(True)

    @property
    def whose(self) -> str:
        return labels_of(self.info_types) or "findings"


class HotWord(_Window, frozen=True):
    pattern: UsersPattern
    likelihood: LikelihoodName | None = None
    shift: int | None = Field(default=None, ge=-4, le=4)
    """The likelihood rises by this many steps."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.likelihood is None) == (self.shift is None):
            raise ValueError("A hot word needs either a likelihood or a shift")
        if not (self.before or self.after):
            raise ValueError("A hot word needs the number of characters before or after in which it counts")
        return self


class Exclusion(_Window, frozen=True):
    pattern: UsersPattern | None = None
    words: Words = []
    inside: TypeNames = []
    near: UsersPattern | None = None
    match: Literal["full", "partial", "inverse"] = "full"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.pattern, self.words, self.inside, self.near))) != 1:
            raise ValueError("An exclusion needs exactly one of pattern, words, inside and near")
        if bool(self.near) != bool(self.before or self.after):
            raise ValueError("near goes with the number of characters before or after in which it counts")
        return self

    def in_words(self) -> str:
        if self.near:
            return f"Leaves {self.whose} near {self.near}."
        if self.pattern:
            what = f"the pattern {self.pattern}"
        elif self.words:
            what = f"a list of {len(self.words):,}"
        else:
            what = labels_of(self.inside)
        how = {"full": "that match", "partial": "that partly match", "inverse": "that do not match"}[self.match]
        return f"Leaves {self.whose} {how} {what}."


class Replacement(BaseOptions, frozen=True):
    info_types: TypeNames = []
    replace: Style | Literal["text"] = "char"
    char: Character = "#"
    count: int = Field(default=0, ge=-1000, le=1000)
    """This many characters are hidden: 0 means all, and -4 means all but four."""
    reverse: bool = False
    skip: str = Field(default="", max_length=200, pattern=NO_NUL)
    text: str = Field(default="", max_length=200, pattern=NO_NUL)

    def in_words(self) -> str:
        if self.replace != "char":
            others = {"info_type": "the info type's name", "nothing": "nothing", "fake": "consistent fakes"}
            return others.get(self.replace, f"“{self.text}”")
        said = f"“{self.char}”"
        if self.count:
            amount = "only" if self.count > 0 else "all but"
            end = "first" if (self.count > 0) != self.reverse else "last"
            said += f", {amount} the {end} {abs(self.count)} characters"
        if self.skip:
            said += f", leaving any of “{self.skip}”"
        return said


class Template(BaseOptions, frozen=True):
    info_types: TypeNames = []
    min_likelihood: LikelihoodName = "POSSIBLE"
    min_likelihoods: dict[TypeName, LikelihoodName] = {}
    custom: list[CustomType] = Field(default=[], max_length=100)
    hot_words: list[HotWord] = Field(default=[], max_length=100)
    exclusions: list[Exclusion] = Field(default=[], max_length=100)
    replacements: list[Replacement] = Field(default=[], max_length=100)
    use_model: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        named = [*self.info_types, *self.min_likelihoods, *(name for rule in self.exclusions for name in rule.inside)]
        for rules in (self.hot_words, self.exclusions, self.replacements):
            named += [name for rule in rules for name in rule.info_types]
        if problems := list(unknown_types(named, [custom.name for custom in self.custom])):
            raise ValueError(" ".join(problems))
        return self

    @property
    def built_in(self) -> list[str]:
        if self.info_types or any(not custom.only_for_exclusions for custom in self.custom):
            return [name for name in dict.fromkeys(self.info_types) if name in IN_TEXT]
        return BY_DEFAULT

    @property
    def reported(self) -> list[str]:
        own = [custom.name for custom in self.custom if not custom.only_for_exclusions]
        return list(dict.fromkeys([*self.built_in, *own]))

    @property
    def wants_model(self) -> bool:
        return self.use_model and any(IN_TEXT[name].search for name in self.built_in)

    def in_words(self) -> str:
        floors = {"": self.min_likelihood} | {f" for {labels_of([n])}": low for n, low in self.min_likelihoods.items()}
        said = [f"Finds {labels_of(self.reported)}."]
        said += [f"Counts what is at least {low.replace('_', ' ').lower()}{whose}." for whose, low in floors.items()]
        for hot in self.hot_words:
            change = hot.likelihood or ("more likely" if (hot.shift or 0) > 0 else "less likely")
            said.append(f"Near {hot.pattern}, {hot.whose} become {change.replace('_', ' ').lower()}.")
        said += [exclusion.in_words() for exclusion in self.exclusions]
        said += [f"Replaces {labels_of(r.info_types) or 'findings'} with {r.in_words()}." for r in self.replacements]
        return " ".join(said)
