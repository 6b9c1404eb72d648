"""Finds all that `redact` replaces in some texts: what detectors find, the row's own values, and known values."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from masking.context import Context
from masking.detector import Likelihood
from masking.documents.escapes import Unescaped
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, folded
from masking.inspection.findings import find, merged
from masking.inspection.own_values import find_own
from masking.inspection.template import Template
from masking.known.index import KnownValues
from masking.known.search import find_known
from masking.lexicon import WORD, is_known_as, look_up

_SCHEMA = pl.Schema(
    {
        "start": pl.Int64,
        "end": pl.Int64,
        "likelihood": pl.Int64,
        "info_type": pl.String,
        "fake": pl.String,
        "origin": pl.UInt32,
        "separator": pl.UInt64,
    }
)
_LOCAL_ADDRESS = r"^(?:127|0|255)\."


@dataclass(frozen=True)
class Search:
    template: Template | None
    known: KnownValues | None
    own_values: bool
    spares_ids: bool = False
    """If this is true, a bare number is a card or phone only if nearby words say so, and max_size is no name."""

    def findings(self, corpus: Corpus, context: Context) -> pl.DataFrame:
        """Return spans in order, none overlapping, each with its `quote` free of escapes."""
        unescaped = Unescaped(corpus)
        if not len(unescaped.rows):
            return _quoted(merged(self._in(corpus, context)), corpus)
        # A text with escapes is searched twice, as it stands and without them. One search serves all texts.
        count = len(corpus.texts)
        both = corpus.with_texts(pl.concat([corpus.texts, unescaped.corpus.texts], rechunk=True))
        found = self._in(both, context.take(np.append(np.arange(count), unescaped.rows)))
        offset = both.starts[count]
        inside = found.filter(pl.col("start") >= offset).with_columns(pl.col("start", "end") - offset)
        # Of two findings on one span, the one that was read without its escapes gets the right fake.
        found = pl.concat([unescaped.in_original(inside), found.filter(pl.col("start") < offset)])
        return _quoted(merged(found), both)

    def _in(self, corpus: Corpus, context: Context) -> pl.DataFrame:
        frames = [_SCHEMA.to_frame()]
        if self.template:
            frames.append(self._detected(corpus, self.template, context))
        if self.own_values:
            frames.append(find_own(corpus, context.masked_columns()))
        if self.known:
            known = find_known(corpus, self.known).found
            known = known.with_columns(likelihood=pl.lit(Likelihood.VERY_LIKELY + 1, pl.Int64))
            frames.append(known.drop("hash", "rarity", "quote"))
        found = pl.concat(frames, how="diagonal", rechunk=True)
        return found.with_columns(quote_start="start", quote_end="end")

    def _detected(self, corpus: Corpus, template: Template, context: Context) -> pl.DataFrame:
        if context.key_prefixes is None:
            found = find(corpus, template, context.column)
        else:
            found = _find_after_keys(corpus, context.key_prefixes, template, context.column)
        found = _with_rest_of_login(corpus, found)
        if not self.spares_ids or found.is_empty():
            return found
        quotes = corpus.quotes(found)
        is_id = quotes.str.contains("^[1-9][0-9]+$") & (found["likelihood"] < Likelihood.VERY_LIKELY)
        is_id &= found["info_type"].is_in([InfoType.CREDIT_CARD_NUMBER, InfoType.PHONE_NUMBER])
        is_local = (found["info_type"] == InfoType.IP_ADDRESS.value) & quotes.str.contains(_LOCAL_ADDRESS)
        around = corpus.before(found, 1) + quotes + corpus.after(found, 1)
        is_code = (found["info_type"] == InfoType.PERSON_NAME.value) & around.str.contains("^_[a-z]+.?$|^.?[a-z]+_$")
        return found.filter(~is_id & ~is_local & ~is_code)


def _quoted(found: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
    """Add each finding's `quote`, from the span that it had before it was merged with others."""
    quotes = corpus.between(found["quote_start"], found["quote_end"])
    return found.drop("quote_start", "quote_end").with_columns(quote=quotes)


def _with_rest_of_login(corpus: Corpus, found: pl.DataFrame) -> pl.DataFrame:
    """Extend a name over the rest of a login such as jane.rarename, unless the rest is a word or a short suffix."""
    ends = found["end"].to_numpy(writable=True)
    is_name = (found["info_type"] == InfoType.PERSON_NAME.value).to_numpy()
    at = np.flatnonzero(is_name & np.isin(corpus.points[ends], [ord("."), ord("_")]))
    if not len(at):
        return found
    rest = corpus.after(found[at], 40).str.extract(r"^[._](\pL{5,})")
    is_unlisted = look_up(folded(rest.fill_null(""))).to_frame("known").select(~is_known_as(WORD)).to_series()
    ends[at] += ((rest.str.len_chars() + 1) * is_unlisted).fill_null(0).to_numpy()
    return found.with_columns(end=ends)


def _find_after_keys(corpus: Corpus, key_prefixes: pl.Series, template: Template, column: str) -> pl.DataFrame:
    """Search each text with its key before it. Only the text itself can be a finding."""
    led = corpus.with_texts(key_prefixes + corpus.texts)
    found = find(led, template, column)
    rows = led.rows_of(found["start"])
    moved = corpus.ends[rows] - led.ends[rows]
    starts = np.maximum(found["start"].to_numpy() + moved, corpus.starts[rows])
    found = found.with_columns(start=starts, end=found["end"] + moved)
    return found.filter(pl.col("start") < pl.col("end"))
