import polars as pl

from masking.arrays import where
from masking.info_types import InfoType
from masking.shapes import compose, match_case, scramble
from masking.technique import TEXT_ONLY, Context, Options, Residue, Technique
from masking.words import word_series

_SUFFIXES = ["Street", "Avenue", "Road", "Lane", "Drive", "Court", "Way", "Place"]
_HOUSES = 9999


def mask_street_address(values: pl.Series, options: Options, context: Context) -> pl.Series:
    def invent(addresses: pl.Series) -> pl.Series:
        drawn = context.key.digest(compose(addresses).str.to_lowercase()).view("<u4")
        streets = word_series("streets")
        parts = [
            pl.Series(drawn[:, 0] % _HOUSES + 1).cast(pl.String),
            streets.gather(drawn[:, 1] % len(streets)),
            pl.Series(_SUFFIXES).gather(drawn[:, 2] % len(_SUFFIXES)),
        ]
        return match_case(pl.select(pl.concat_str(map(pl.lit, parts), separator=" ")).to_series(), addresses)

    if context.narrow:
        return scramble(values, context.key)
    return where(values, values.str.contains(r"\p{L}"), invent, lambda others: scramble(others, context.key))


STREET_ADDRESS = Technique(
    name="street_address",
    summary="Gives an invented house number and street.",
    reveals="Which rows share an address.",
    example="7 Cindermoss Close",
    residue=Residue.SUBSTITUTE,
    accepts=TEXT_ONLY,
    min_width=20,
    info_type=InfoType.STREET_ADDRESS,
    mask=mask_street_address,
)
