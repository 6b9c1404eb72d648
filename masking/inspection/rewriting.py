"""Replaces each finding in a text with a fake, a placeholder or hiding characters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from masking.arrays import Characters, ranks_within, scattered, slices_of, where
from masking.columns import TEXT
from masking.context import Context
from masking.detectors import IN_TEXT
from masking.detectors.names.cues import TITLES
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, folded
from masking.inspection.template import Replacement
from masking.known.fakes import known_fakes
from masking.known.index import KnownValues
from masking.lexicon import WordFlags, is_known_as, look_up
from masking.shapes import match_case
from masking.step import MaskingStep, step_from_json

_NOT_FAKED = ("nullify", "password", "noise", "date_shift")
_KEY = MaskingStep(technique="key")


@dataclass(frozen=True)
class FakeSettings:
    locale: str
    known: KnownValues | None
    distinct: bool = False
    """If this is true, no two different findings get the same fake."""


def replacements_for(
    corpus: Corpus, found: pl.DataFrame, ways: Sequence[Replacement], context: Context, fake_settings: FakeSettings
) -> pl.Series:
    """Return a replacement for each finding, made in the first way that names its info type or else names none."""
    left = np.ones(len(found), bool)
    changes = []
    for way in [*sorted(ways, key=lambda way: not way.info_types), Replacement()]:
        chosen = left & (found["info_type"].is_in(way.info_types).to_numpy() if way.info_types else True)
        left &= ~chosen
        places = np.flatnonzero(chosen)
        if len(places):
            changes.append((places, _replaced(corpus, found[places], way, context, fake_settings)))
    return scattered(found["quote"], changes)


def same_length_fakes(corpus: Corpus, found: pl.DataFrame, context: Context) -> pl.Series:
    """Return fakes that are no longer than the findings, and that differ wherever the findings do."""
    return _escaped_alike(_KEY.apply(found["quote"], replace(context.detached(), type=TEXT)), corpus, found)


def _replaced(
    corpus: Corpus, found: pl.DataFrame, way: Replacement, context: Context, fake_settings: FakeSettings
) -> pl.Series:
    if way.replace == "char":
        return _hidden(corpus, found, way)
    if way.replace == "info_type":
        return "[" + found["info_type"] + "]"
    if way.replace == "fake":
        return _escaped_alike(
            _fakes(corpus, found, replace(context.detached(), type=TEXT), fake_settings), corpus, found
        )
    return pl.repeat(way.text if way.replace == "text" else "", len(found), dtype=pl.String, eager=True)


def _escaped_alike(fakes: pl.Series, corpus: Corpus, found: pl.DataFrame) -> pl.Series:
    """Give each fake URL escapes if its original had them."""
    written = corpus.quotes(found)
    is_in_url = (written != found["quote"]) & written.str.contains("%", literal=True)
    return where(fakes, is_in_url, lambda some: some.str.replace_many({"@": "%40", " ": "%20", "+": "%2B"}))


def _hidden(corpus: Corpus, found: pl.DataFrame, way: Replacement) -> pl.Series:
    if not way.count and not way.skip:
        lengths = found["end"].to_numpy() - found["start"].to_numpy()
        longest = pl.Series([way.char * lengths.max()]).cast(pl.Binary)
        return slices_of(longest, np.zeros_like(lengths), lengths * len(way.char.encode()))
    text = Characters.of(corpus.quotes(found))
    is_counted = ~np.isin(text.points, [*map(ord, way.skip)])
    counts = text.count(is_counted)
    rank = ranks_within(counts)
    total = np.repeat(counts, counts)
    hidden_count = way.count if way.count > 0 else total + way.count
    points = text.points.astype(text.points.dtype if way.char.isascii() else np.uint32)
    points[np.flatnonzero(is_counted)[(total - 1 - rank if way.reverse else rank) < hidden_count]] = ord(way.char)
    return Characters(points, text.lengths).to_series()


def _fakes(corpus: Corpus, found: pl.DataFrame, context: Context, fake_settings: FakeSettings) -> pl.Series:
    """Return a fake for each finding.

    A known value, or a value of the same row, gets the fake that its column gets. Others get their info type's.
    """
    quotes = found["quote"]
    fakes = match_case(found["fake"], quotes) if not fake_settings.distinct else quotes.clear(len(quotes))
    changes = []
    is_known = found["origin"].is_not_null()
    if fake_settings.known and is_known.any():
        if fake_settings.distinct:
            steps = [step_from_json(origin.step_json) for origin in fake_settings.known.origins]
            repeating = [number for number, step in enumerate(steps) if not step.declaration.one_to_one]
            is_known &= ~found["origin"].is_in(repeating).fill_null(False)
        rows = np.flatnonzero(is_known.to_numpy())
        changes.append((rows, known_fakes(found[rows], fake_settings.known, context)))
    rows = np.flatnonzero((fakes.is_null() & ~is_known).to_numpy())
    if len(rows):
        changes.append((rows, _usual_fakes(corpus, found[rows], context, fake_settings)))
    return scattered(fakes, changes)


def _usual_fakes(corpus: Corpus, found: pl.DataFrame, context: Context, fake_settings: FakeSettings) -> pl.Series:
    """Return fakes from the technique that would mask such a column, so that the two agree."""
    quotes = found["quote"]
    by_type = {name: d.technique for name, d in IN_TEXT.items() if d.technique not in _NOT_FAKED}
    is_first_name = look_up(folded(quotes)).to_frame("known").select(is_known_as(WordFlags.FIRST_NAME)).to_series()
    is_titled = corpus.before(found, 12).str.contains(rf"(?i)\b(?:{TITLES})\.? $")
    is_surname = (
        (found["info_type"] == InfoType.PERSON_NAME.value) & ~quotes.str.contains(r"\s") & (is_titled | ~is_first_name)
    )
    techniques = found["info_type"].replace_strict(by_type, default="scramble").set(is_surname, "last_name")
    changes = []
    for name in techniques.unique():
        places = np.flatnonzero((techniques == name).to_numpy())
        step = MaskingStep.parse(name)
        originals = quotes.gather(places)
        if fake_settings.distinct and not step.declaration.one_to_one:
            step = _KEY
        elif name == "street_address":  # a column holds the street alone, without its town and postcode
            originals = originals.str.replace(r"(?s)(\pL.*?)[,\r\n].*", "${1}")
        step = (
            MaskingStep.parse({"technique": name, "locale": fake_settings.locale}) if "locale" in step.options else step
        )
        changes.append((places, step.apply(originals, context)))
    return scattered(quotes, changes)
