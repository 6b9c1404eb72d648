"""Finds known values in text, less the matches that common words or stray digits explain."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from masking.arrays import Array, evaluate
from masking.distinctive import HANDLE
from masking.info_types import InfoType
from masking.inspection.corpus import Corpus, folded
from masking.known.index import MIXED, SEPARATORS, KnownValues, separators_of
from masking.known.origin import Rarity
from masking.lexicon import WORD, WordFlags, is_known_as, look_up

_NAMES = WordFlags.FIRST_NAME | WordFlags.LAST_NAME | WordFlags.RARE_LAST_NAME
_LONG = 16
_SHORT = 8
_AROUND = 14
_UUID = "[0-9a-fA-F]{8}-(?:[0-9a-fA-F]{4}-){3}[0-9a-fA-F]{12}"
_CLOCK = "[0-9]{1,2}:[0-9:.]+(?:Z|[+-][0-9:]{2,5})?"
_DATE = "(?:(?:19|20)[0-9]{2}[/.-][01][0-9][/.-][0-3][0-9]|[0-3]?[0-9][/.-][0-3]?[0-9][/.-](?:19|20)[0-9]{2})"
_FIGURE = rf"^(?:{_DATE}(?:[T ]{_CLOCK})?|{_CLOCK}|-?[0-9]{{1,6}}(?:\.[0-9]+)?)$"
_CLEAR = f"^[A-Za-z](?:[ .@_+-]?[A-Za-z0-9]){{{_SHORT - 1},}}$"
_IS_COMMON_LOGIN = pl.col("rarity") == Rarity.COMMON_LOGIN
_SCHEMA = pl.Schema(
    {
        "start": pl.Int64,
        "end": pl.Int64,
        "hash": pl.UInt64,
        "origin": pl.UInt32,
        "separator": pl.UInt64,
        "info_type": pl.String,
        "rarity": pl.Int8,
        "quote": pl.String,
    }
)


@dataclass(frozen=True)
class Matches:
    found: pl.DataFrame
    """These spans may overlap. Each has its `quote`, `hash`, `origin`, `info_type` and `rarity`."""
    chances: Counter[int]
    """This says, for each length, how many of the text's bare numbers would match by chance."""


def searchable(texts: pl.Series, *, with_uuids: bool = True) -> pl.Series:
    """Return which texts could hold a known value: not a date, an amount, or a single plain word such as a status."""
    could = (texts.str.len_chars() >= 4) & ~texts.str.contains(_FIGURE if with_uuids else f"{_FIGURE}|^{_UUID}$")
    could = could.fill_null(False)
    is_word = could & texts.str.contains(r"^\pL+$")
    if is_word.any():
        words = look_up(folded(texts.filter(is_word))).to_frame("known")
        is_plain = is_known_as(WordFlags.EVERYDAY_WORD) | (is_known_as(WORD) & ~is_known_as(_NAMES))
        could = could.scatter(is_word.arg_true(), ~words.select(is_plain).to_series())
    return could


def find_known(corpus: Corpus, known: KnownValues) -> Matches:
    candidates = known.candidates(corpus)
    spans = candidates.spans
    held = pl.concat(known.held(spans["hash"].to_numpy()), rechunk=True) if len(spans) else spans
    if held.is_empty():
        return Matches(_SCHEMA.to_frame(), candidates.chances)
    found = _with_best_origins(held, known)
    found = found.hstack(spans[found["position"]])
    found = found.with_columns(quote=corpus.quotes(found))
    counts = _is_clear(found)
    doubtful = np.flatnonzero(~counts)
    if len(doubtful):
        counts[doubtful] = _bears_scrutiny(found[doubtful], corpus)
        found = found.filter(counts)
    if (np.diff(found["position"].to_numpy()) == 0).any():
        # Of several values with the same letters, the one that is spelt like the text counts.
        found = found.with_columns(is_other=pl.col("separator") != separators_of(found["quote"]))
        found = found.sort("position", "is_other", maintain_order=True).filter(pl.col("position").is_first_distinct())
    return Matches(_with_prefixes(found, corpus).select(_SCHEMA.names()), candidates.chances)


def _with_best_origins(held: pl.DataFrame, known: KnownValues) -> pl.DataFrame:
    """Sort the ways in which values are held, and of those that will be judged alike keep only the first."""
    origins = pl.DataFrame(
        {
            "info_type": [origin.info_type.value for origin in known.origins],
            "rarity": pl.Series([int(origin.rarity) for origin in known.origins], dtype=pl.Int8),
        }
    )
    positions, ranks, separators = (
        held[name].to_numpy().astype(np.int64) for name in ("position", "rank", "separator")
    )
    numbers = dict[tuple[object, ...], int]()
    kinds = np.array([numbers.setdefault(kind, len(numbers)) for kind in origins.rows()])[held["origin"].to_numpy()]
    order = np.argsort((positions * len(origins) + ranks) * (MIXED + 1) + separators)
    alike = (positions * len(origins) + kinds) * (MIXED + 1) + separators
    best: pl.DataFrame = held[order[pl.Series(alike[order]).is_first_distinct().to_numpy()]]
    return best.hstack(origins[best["origin"]])


def _is_clear(found: pl.DataFrame) -> Array:
    """Return which matches are so long and so plainly spelt that they would bear any scrutiny. Most are."""
    quote, kind = pl.col("quote"), pl.col("info_type")
    is_whole = (pl.col("separator") != SEPARATORS.index("")) | quote.str.contains("^[A-Za-z]+$")
    has_its_form = (kind != InfoType.EMAIL_ADDRESS.value) | quote.str.contains("@", literal=True)
    is_usual = (kind != InfoType.IP_ADDRESS.value) & ~_IS_COMMON_LOGIN
    is_plain = found.select(quote.str.contains(_CLEAR) & is_whole & has_its_form & is_usual).to_series().to_numpy()
    is_word = look_up(found["quote"].str.to_lowercase()).to_numpy() & int(WORD) != 0
    is_clear: Array = is_plain & ~is_word
    return is_clear


def _bears_scrutiny(found: pl.DataFrame, corpus: Corpus) -> Array:
    quote = pl.col("quote")
    found = found.with_columns(
        length=quote.str.len_chars() - quote.str.count_matches(r"[^\pL\pN]"), has_letters=quote.str.contains(r"\pL")
    )
    counts = _is_spelt_like_a_value(found).to_numpy(writable=True)
    at = np.flatnonzero(counts)
    counts[at] = _stands_like_a_value(found[at], corpus).to_numpy()
    return counts


def _is_spelt_like_a_value(found: pl.DataFrame) -> pl.Series:
    """Return which matches may be the known value, and are not just the same letters by accident."""
    quote, length, kind = (pl.col(name) for name in ("quote", "length", "info_type"))
    is_long_code = (length >= _LONG) & ~kind.is_in([one.value for one in InfoType if one.has_words])
    is_joined_up = is_long_code | ~quote.str.contains(r'[|"\n\t<>;=]|[^\pL\pN]{4}')
    # ida@shop.example is not the host ida.shop.example.
    is_mailbox = quote.str.contains("@", literal=True) | ((length >= 12) & ~quote.str.contains(".", literal=True))
    # A value of one word, such as notime, is not the words "no time".
    is_split_up = (pl.col("separator") == SEPARATORS.index("")) & quote.str.contains(r"\pL[^\pL]+\pL") & (length < 12)
    is_plain_word = pl.lit(evaluate(look_up(folded(found["quote"])), is_known_as(WORD)))
    is_telling = pl.when(_IS_COMMON_LOGIN).then(pl.col("separator") != MIXED).otherwise(~is_plain_word)
    has_its_form = (kind != InfoType.EMAIL_ADDRESS.value) | is_mailbox
    return found.select(is_joined_up & has_its_form & ~is_split_up & is_telling).to_series()


def _stands_like_a_value(found: pl.DataFrame, corpus: Corpus) -> pl.Series:
    """Return which matches are not explained by what is round them, as a short word, a number or a login can be."""
    quote, before, after, kind = (pl.col(name) for name in ("quote", "before", "after", "info_type"))
    length, has_letters = pl.col("length"), pl.col("has_letters")
    is_ip_address = kind == InfoType.IP_ADDRESS.value
    is_sure = found.select(has_letters & (length >= _SHORT) & ~is_ip_address & ~_IS_COMMON_LOGIN).to_series()
    if is_sure.all():
        return is_sure
    doubtful = found.filter(~is_sure)
    doubtful = doubtful.with_columns(before=corpus.before(doubtful, _AROUND), after=corpus.after(doubtful, _AROUND))
    around = before + quote + after

    is_in_a_code = around.str.contains(r"^[A-Za-z0-9+/=_-]{20,}$") & (
        around.str.count_matches("[a-z][A-Z]|[A-Za-z][0-9]|[0-9][A-Za-z]") >= 5
    )
    is_cut_out = before.str.contains(r"[\p{Ll}\p{Lu}]$") | after.str.contains(r"^[\p{Ll}\p{Lu}]")
    is_stray = pl.when(has_letters).then((length < _SHORT) & (is_in_a_code | is_cut_out)).otherwise(is_in_a_code)

    is_figure = quote.str.contains(f"^{_DATE}|:|^[0-9]+\\.[0-9]+$|^[0-9]{{1,3}}(?:\\.[0-9]{{1,3}}){{3}}$")
    is_figure |= before.str.contains(r"[0-9]\.$") & ~quote.str.contains(r"\.")
    is_figure |= after.str.contains(r"^:[0-9]") | quote.str.contains(r",")
    is_figure &= ~before.str.contains(r"\+(?:[0-9]{1,3}\.)?$")
    is_address = quote.str.contains(r"^[0-9]{1,3}(?:\.[0-9]{1,3}){3}$|:") & ~before.str.contains(r"[0-9]\.?$")
    is_address |= quote.str.contains("^[0-9A-F]{8}$") & has_letters & (around == quote)
    is_no_figure = has_letters | (kind == InfoType.EMAIL_ADDRESS.value) | (~is_figure & (length >= 7))
    has_its_form = pl.when(is_ip_address).then(is_address).otherwise(is_no_figure)

    is_alone = before.str.contains(r"^$|@$|^\S*[/:~=#]$") & after.str.contains(r"^$|^[/:@&?]")
    is_telling = ~_IS_COMMON_LOGIN | is_alone | before.str.ends_with("@")
    return is_sure.scatter((~is_sure).arg_true(), doubtful.select(~is_stray & has_its_form & is_telling).to_series())


def _with_prefixes(found: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
    """Extend matches over a phone number's + or opening bracket and a handle's @, which decide how they are masked."""
    if not found["info_type"].is_in([InfoType.PHONE_NUMBER, InfoType.USER_NAME]).any():
        return found
    quote = pl.col("quote")
    before = pl.lit(corpus.before(found, 1))
    kind = pl.col("info_type")
    lacks_bracket = before.str.ends_with("(") & quote.str.contains(r"^[0-9]+\)")
    is_dialled = (kind == InfoType.PHONE_NUMBER.value) & (before.str.ends_with("+") | lacks_bracket)
    is_handle = (kind == InfoType.USER_NAME.value) & (before + quote).str.contains(HANDLE)
    has_sign = is_dialled | (is_handle & before.str.contains("[@~]$"))
    return found.with_columns(
        start=pl.col("start") - has_sign.cast(pl.Int64),
        quote=pl.when(has_sign).then(before + quote).otherwise(quote),
    )
