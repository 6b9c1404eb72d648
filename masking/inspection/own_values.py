"""Finds, in each text, the values that its own row has in masked columns."""

from collections.abc import Iterator, Sequence

import polars as pl

from masking.arrays import evaluate
from masking.context import MaskedColumn
from masking.detector import Likelihood
from masking.detectors.names.cues import GRAMMAR, PARTICLES, TITLES
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus
from masking.inspection.phrases import SqueezedTexts, alphanumerics_of

UNTYPED = "MASKED_VALUE"
_SHORTEST = 4
_LONGEST = 200
_MOST_NAME_WORDS = 5
_NO_NAME = f"^(?:{GRAMMAR}|{PARTICLES}|{TITLES}|will|may|unknown|none|null|test|user)$"
_DATE_FORMS = ["%m/%d/%Y", "%-m/%-d/%Y", "%d/%m/%Y", "%-d/%-m/%Y", "%-d %B %Y", "%-d %b %Y", "%B %-d, %Y", "%b %-d, %Y"]
_SCHEMA = {"start": pl.Int64, "end": pl.Int64, "likelihood": pl.Int64, "info_type": pl.String, "fake": pl.String}


def find_own(corpus: Corpus, columns: Sequence[MaskedColumn]) -> pl.DataFrame:
    """Find each row's masked values in its text. A finding has the `fake` that its column got, if there is one."""
    found = [pl.DataFrame(schema=_SCHEMA)]
    if not columns:
        return found[0]
    texts = SqueezedTexts(corpus)
    for column in columns:
        kind = pl.lit(column.info_type.value if column.info_type else UNTYPED)
        for values, fakes in _spellings(column, texts):
            if values.is_not_null().any():
                own = texts.find(values)
                # It outranks a known value or a pattern's finding of the same length, whose fake may not agree.
                likelihood = pl.lit(Likelihood.VERY_LIKELY + 2, pl.Int64)
                found.append(
                    own.select("start", "end", likelihood=likelihood, info_type=kind, fake=fakes.gather(own["row"]))
                )
    names = [alphanumerics_of(column.original) for column in columns if column.info_type == InfoType.PERSON_NAME][:3]
    for one, other in ((one, other) for one in names for other in names if one is not other):
        own = texts.find(_long_enough(one + other, _SHORTEST))
        own = own.filter(~corpus.quotes(own).str.contains(r"\P{L}"))  # run together, as in a user name
        found.append(
            own.select(
                "start",
                "end",
                likelihood=pl.lit(5, pl.Int64),
                info_type=pl.lit("PERSON_NAME"),
                fake=pl.lit(None, pl.String),
            )
        )
    return _without_plain_words(pl.concat(found), corpus)


def _long_enough(values: pl.Series, fewest: int) -> pl.Series:
    return values.set(~values.str.len_bytes().is_between(fewest, _LONGEST).fill_null(False), None)


def _spellings(column: MaskedColumn, texts: SqueezedTexts) -> Iterator[tuple[pl.Series, pl.Series]]:
    original = column.original.str.head(2 * _LONGEST)
    masked = column.masked
    if column.info_type != InfoType.PERSON_NAME:
        whole = alphanumerics_of(original)
        yield _long_enough(whole, _SHORTEST), masked
        yield from _date_spellings(original, masked, texts)
        if column.info_type == InfoType.PHONE_NUMBER:  # without its country code
            for national in (whole.str.tail(10), "0" + whole.str.tail(9), "0" + whole.str.tail(10), whole.str.tail(9)):
                yield national.set((whole.str.len_bytes() <= 10).fill_null(True), None), masked.clear(len(masked))
        return
    yield _long_enough(alphanumerics_of(original), 2), masked
    words = original.str.extract_all(r"[\p{L}\p{M}]{2,}")
    fakes = masked.str.extract_all(r"[\p{L}\p{M}]{2,}")
    is_whole = (words.list.len() == 1) & ~original.str.contains("[0-9]")
    words = pl.select(pl.when(~is_whole).then(words)).to_series()
    yield alphanumerics_of(words.list.last()), fakes.list.last()
    for place in range(min(words.list.len().fill_null(0).to_numpy().astype(int).max(initial=0), _MOST_NAME_WORDS) - 1):
        part = words.list.head(pl.lit(words.list.len().clip(1) - 1)).list.get(place, null_on_oob=True)
        yield alphanumerics_of(part), fakes.list.first()


def _date_spellings(
    original: pl.Series, masked: pl.Series, texts: SqueezedTexts
) -> Iterator[tuple[pl.Series, pl.Series]]:
    if original.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}").any():
        dates, fakes = (side.str.head(10).str.to_date("%Y-%m-%d", strict=False) for side in (original, masked))
        has_year = texts.contain(alphanumerics_of(dates.dt.strftime("%Y")))
        dates, fakes = (evaluate(side, pl.when(has_year).then(pl.first())) for side in (dates, fakes))
        for form in _DATE_FORMS if has_year.any() else ():
            yield alphanumerics_of(dates.dt.strftime(form)), fakes.dt.strftime(form)


def _without_plain_words(found: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
    """Drop the names that are ordinary words, as "will" is in Will's note, unless another finding is beside them."""
    found = found.sort("start", "end", maintain_order=True)
    is_plain = (found["info_type"] == "PERSON_NAME") & corpus.quotes(found).str.contains(_NO_NAME)
    start = pl.col("start")
    end = pl.col("end")
    has_neighbour = (start - end.shift() == 1) | (start.shift(-1) - end == 1)
    return found.filter(~pl.lit(is_plain) | has_neighbour.fill_null(False))
