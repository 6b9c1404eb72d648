"""Gives a known value that stands in a text the fake that its own column gets."""

from dataclasses import replace

import numpy as np
import polars as pl

from masking.arrays import scattered
from masking.columns import TEXT
from masking.context import Context
from masking.info_types import InfoType
from masking.known.index import MIXED, SEPARATORS, KnownValues, separators_of
from masking.known.origin import Origin
from masking.step import step_from_json

_SIGNS = "[ ._+-]"


def known_fakes(found: pl.DataFrame, known: KnownValues, context: Context) -> pl.Series:
    """Return a fake for each known value in `found`, which has the values' `quote`, `origin` and `separator`."""
    spellings = found.select("origin", "separator").with_columns(spelt=separators_of(found["quote"]))
    changes = []
    for number, own, spelt, rows in spellings.with_row_index().group_by(spellings.columns).agg("index").rows():
        origin = known.origins[number]
        inside = replace(context.detached(), base_key=origin.key, type=TEXT, width=origin.width)
        changes.append((np.array(rows), _fakes(found["quote"].gather(rows), origin, own, spelt, inside)))
    return scattered(found["quote"], changes)


def _fakes(quotes: pl.Series, origin: Origin, own: int, spelt: int, context: Context) -> pl.Series:
    """Mask each value as its column spells it (Jane Doe), and then spell the fake as the text does (Jane_Doe)."""
    step = step_from_json(origin.step_json)
    if own == MIXED and origin.info_type in (InfoType.PERSON_NAME, InfoType.STREET_ADDRESS):
        own = SEPARATORS.index(" ")
    if not origin.info_type.has_words or spelt in (own, MIXED) or own == MIXED:
        return step.apply(quotes, context)
    if not SEPARATORS[spelt] or not SEPARATORS[own]:
        fakes = step.apply(quotes, context)
        return fakes if SEPARATORS[spelt] == " " else fakes.str.replace_all(" ", SEPARATORS[spelt])
    fakes = step.apply(quotes.str.replace_all(_SIGNS, SEPARATORS[own]), context)
    return fakes.str.replace_all(SEPARATORS[own], SEPARATORS[spelt], literal=True)
