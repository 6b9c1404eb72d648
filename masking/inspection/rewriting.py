"""Puts something else in the place of each finding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from masking.arrays import Characters, ranks_within, scattered, where
from masking.columns import TEXT
from masking.context import Context, Ledger
from masking.detectors import IN_TEXT
from masking.detectors.names import TITLES
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, folded
from masking.inspection.template import Replacement
from masking.lexicon import Known, is_known_as, look_up
from masking.shapes import match_case
from masking.step import Step
from masking.tokens import Tokens

_NOT_FAKED = ("nullify", "password", "noise", "date_shift")


def rewritten(corpus: Corpus, found: pl.DataFrame, replacements: pl.Series) -> pl.Series:
    """The findings are in order, and do not overlap."""
    counts = np.bincount(corpus.rows_of(found["start"]), minlength=len(corpus.starts))
    is_finding = ranks_within(2 * counts + 1) % 2 == 1
    kept = corpus.between(
        np.sort(np.concatenate([corpus.starts, found["end"].to_numpy()])),
        np.sort(np.concatenate([found["start"].to_numpy(), corpus.ends])),
    )
    order = np.where(is_finding, len(kept) + np.cumsum(is_finding), np.cumsum(~is_finding)) - 1
    return Tokens(pl.concat([kept.alias(""), replacements.alias("")]).gather(order), 2 * counts + 1).joined()


def replacements_for(
    corpus: Corpus, found: pl.DataFrame, ways: Sequence[Replacement], context: Context, locale: str
) -> pl.Series:
    """Each finding takes the first way that names its info type, or that names none."""
    quotes, left, changes = corpus.quotes(found), np.ones(len(found), bool), []
    for way in [*sorted(ways, key=lambda way: not way.info_types), Replacement()]:
        chosen = left & (found["info_type"].is_in(way.info_types).to_numpy() if way.info_types else True)
        left &= ~chosen
        if len(places := np.flatnonzero(chosen)):
            changes.append((places, _replaced(corpus, found[places], way, context, locale)))
    return scattered(quotes, changes)


def _replaced(corpus: Corpus, found: pl.DataFrame, way: Replacement, context: Context, locale: str) -> pl.Series:
    if way.replace == "char":
        return _hidden(corpus.quotes(found), way)
    if way.replace == "info_type":
        return "[" + found["info_type"] + "]"
    if way.replace == "fake":
        return _fakes(corpus, found, replace(context, type=TEXT), locale)
    return pl.repeat(way.text if way.replace == "text" else "", len(found), dtype=pl.String, eager=True)


def _hidden(quotes: pl.Series, way: Replacement) -> pl.Series:
    text = Characters.of(quotes)
    is_counted = ~np.isin(text.points, [*map(ord, way.skip)])
    counts = text.count(is_counted)
    rank, total = ranks_within(counts), np.repeat(counts, counts)
    hidden_count = way.count if way.count > 0 else total + way.count
    points = text.points.astype(text.points.dtype if way.char.isascii() else np.uint32)
    points[np.flatnonzero(is_counted)[(total - 1 - rank if way.reverse else rank) < hidden_count]] = ord(way.char)
    return Characters(points, text.lengths).to_series()


def _fakes(corpus: Corpus, found: pl.DataFrame, context: Context, locale: str) -> pl.Series:
    """From the technique that would mask such a column, so that the two agree."""
    quotes = corpus.quotes(found)
    by_type = {name: d.technique for name, d in IN_TEXT.items() if d.technique not in _NOT_FAKED}
    is_first_name = look_up(folded(quotes)).to_frame("known").select(is_known_as(Known.FIRST_NAME)).to_series()
    is_titled = corpus.before(found, 12).str.contains(rf"(?i)\b(?:{TITLES})\.? $")
    is_surname = (
        (found["info_type"] == InfoType.PERSON_NAME.value) & ~quotes.str.contains(r"\s") & (is_titled | ~is_first_name)
    )
    techniques = found["info_type"].replace_strict(by_type, default="scramble").set(is_surname, "last_name")
    # A column holds the street alone, so its town and postcode are left out of the fake.
    originals = where(
        quotes, techniques == "street_address", lambda some: some.str.replace(r"(?s)(\pL.*?)[,\r\n].*", "${1}")
    )
    changes = []
    for name in techniques.unique():
        places, step = np.flatnonzero((techniques == name).to_numpy()), Step.parse(name)
        step = Step.parse({"technique": name, "locale": locale}) if "locale" in step.options else step
        changes.append((places, step.apply(originals.gather(places), replace(context, ledger=Ledger(), rows=None))))
    return match_case(found["fake"], quotes).fill_null(scattered(quotes, changes))
