"""Declares `street_address`, `city`, `company` and `postcode`."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from pydantic import Field

from masking.arrays import where
from masking.columns import TEXT_ONLY
from masking.context import Context
from masking.info_types import InfoType
from masking.options import KeyedOptions
from masking.shapes import compose, match_case, scramble
from masking.substitution import substitute_word
from masking.technique import Residue, Technique
from masking.techniques.names import LocalOptions
from masking.words import word_series

_STREETS = {
    "en": ("{house} {name} {kind}", 9999, ["Street", "Avenue", "Road", "Lane", "Drive", "Court", "Way", "Place"]),
    "de": ("{name}{kind} {house}", 199, ["weg", "allee", "gasse", "ring", "platz", "str."]),
    "es": ("{kind} {name}, {house}", 199, ["Calle", "Paseo", "Plaza", "Ronda"]),
    "fr": ("{house} {kind} des {name}", 99, ["rue", "quai", "voie"]),
    "it": ("{kind} {name} {house}", 199, ["Via", "Viale", "Corso", "Largo", "Piazza"]),
    "nl": ("{name}{kind} {house}", 199, ["straat", "weg", "laan", "plein", "pad"]),
}
_TRADES = ["Foods", "Labs", "Media", "Motors", "Paper", "Steel", "Supply", "Tools", "Travel", "Works"]
_LEGAL_FORMS = {"en": "Inc.", "de": "GmbH", "es": "S.L.", "fr": "SARL", "it": "SpA", "nl": "B.V."}


def _invent(values: pl.Series, context: Context, form: str, **choices: Sequence[Any] | pl.Series) -> pl.Series:
    """Invent a value for each original, by filling the form with one pick from each list."""

    def pick(originals: pl.Series) -> pl.Series:
        drawn = context.key.digest(compose(originals).str.to_lowercase()).view("<u4")
        picks = {
            part: pl.Series(among).cast(pl.String).gather(drawn[:, n] % len(among))
            for n, (part, among) in enumerate(choices.items())
        }
        pieces = [pl.lit(picks.get(piece, piece)) for piece in form.replace("}", "{").split("{") if piece]
        return match_case(pl.select(pl.concat_str(pieces)).to_series(), originals)

    if context.narrow:
        return scramble(values, context.key)
    return where(values, values.str.contains(r"\p{L}"), pick, lambda others: scramble(others, context.key))


def mask_street_address(values: pl.Series, options: LocalOptions, context: Context) -> pl.Series:
    form, houses, kinds = _STREETS[options.locale]
    numbers = pl.int_range(1, houses + 1, eager=True)
    return _invent(values, context, form, house=numbers, name=word_series("streets", options.locale), kind=kinds)


def mask_company(values: pl.Series, options: LocalOptions, context: Context) -> pl.Series:
    form = "{name} {trade} " + _LEGAL_FORMS[options.locale]
    return _invent(values, context, form, name=word_series("last_names", options.locale), trade=_TRADES)


def mask_city(values: pl.Series, options: LocalOptions, context: Context) -> pl.Series:
    return substitute_word(values, word_series("cities", options.locale), context.key, narrow=context.narrow)


class PostcodeOptions(KeyedOptions, frozen=True):
    lower_hides_more = ("visible",)

    visible: int = Field(default=0, ge=0, le=4, description="First characters left as they are; never more than half.")

    def in_words(self) -> str:
        return f"Leaves the first {self.visible} characters." if self.visible else ""

    def traits(self) -> dict[str, Any]:
        return {"residue": Residue.PART, "unchanged_pattern": ""} if self.visible else {}


def mask_postcode(values: pl.Series, options: PostcodeOptions, context: Context) -> pl.Series:
    values = compose(values)
    lengths = values.str.len_chars()
    at_most_half = ((lengths + 1) // 2).clip(upper_bound=options.visible)
    shown = pl.lit(at_most_half.set(lengths <= 2, 0))
    return values.str.head(shown) + scramble(values, context.key).str.slice(shown)


STREET_ADDRESS = Technique(
    name="street_address",
    summary="Gives an invented house number and street.",
    reveals="Letter case.",
    example="7 Cindermoss Close",
    residue=Residue.SUBSTITUTE,
    accepts=TEXT_ONLY,
    options=LocalOptions,
    min_width=21,
    info_type=InfoType.STREET_ADDRESS,
    mask=mask_street_address,
)
CITY = Technique(
    name="city",
    summary="Gives another city.",
    reveals="Letter case, and which cities are common.",
    example="Marrowby",
    residue=Residue.SUBSTITUTE,
    accepts=TEXT_ONLY,
    options=LocalOptions,
    min_width=11,
    info_type=InfoType.LOCATION,
    mask=mask_city,
)
COMPANY = Technique(
    name="company",
    summary="Gives an invented company's name.",
    reveals="Letter case.",
    example="Quill & Daughters",
    residue=Residue.SUBSTITUTE,
    accepts=TEXT_ONLY,
    options=LocalOptions,
    min_width=20,
    mask=mask_company,
)
POSTCODE = Technique(
    name="postcode",
    summary="Gives another postcode of the same form. It may not exist.",
    reveals="The form, and any first characters that are left.",
    example="SW1A 2AA",
    accepts=TEXT_ONLY,
    options=PostcodeOptions,
    info_type=InfoType.POSTAL_CODE,
    mask=mask_postcode,
)
