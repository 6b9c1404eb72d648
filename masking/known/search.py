"""Finds known values in text, less the matches that common words or stray digits explain."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from masking.arrays import evaluate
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
    held = pl.concat(known.held(spans["hash"].to_numpy())) if len(spans) else spans
    if held.is_empty():
        return Matches(_SCHEMA.to_frame(), candidates.chances)
    origins = pl.DataFrame(
        {
            "info_type": [origin.info_type.value for origin in known.origins],
            "rarity": [int(origin.rarity) for origin in known.origins],
        }
    )
    found = pl.concat([spans[held["position"]], held, origins[held["origin"]]], how="horizontal")
    found = found.with_columns(
        quote=corpus.quotes(found), before=corpus.before(found, _AROUND), after=corpus.after(found, _AROUND)
    )
    found = found.filter(_is_real_match(found))
    # Of several values with the same letters, the one that is spelt like the text counts.
    found = found.with_columns(is_other=pl.col("separator") != separators_of(found["quote"]))
    found = found.sort("position", "is_other", "rank", "separator").unique(
        "position", keep="first", maintain_order=True
    )
    return Matches(_with_prefixes(found).select(_SCHEMA.names()).cast(_SCHEMA), candidates.chances)


def _is_real_match(found: pl.DataFrame) -> pl.Series:
    """Return which matches really are the known value, and not the same letters or digits by accident."""
    quote, before, after, kind = (pl.col(name) for name in ("quote", "before", "after", "info_type"))
    around = before + quote + after
    length = quote.str.count_matches(r"[\pL\pN]")
    has_letters = quote.str.contains(r"\pL")

    is_long_code = (length >= _LONG) & ~kind.is_in([one.value for one in InfoType if one.has_words])
    is_joined_up = is_long_code | ~quote.str.contains(r'[|"\n\t<>;=]|[^\pL\pN]{4}')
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
    # ida@shop.example is not the host ida.shop.example.
    is_mailbox = quote.str.contains("@") | ((length >= 12) & ~quote.str.contains(r"\."))
    has_its_form = (
        pl.when(kind == InfoType.IP_ADDRESS.value)
        .then(is_address)
        .when(kind == InfoType.EMAIL_ADDRESS.value)
        .then(is_mailbox)
        .otherwise(has_letters | (~is_figure & (length >= 7)))
    )

    # A value of one word, such as notime, is not the words "no time".
    is_split_up = (pl.col("separator") == SEPARATORS.index("")) & quote.str.contains(r"\pL[^\pL]+\pL") & (length < 12)
    flags = look_up(folded(found["quote"]))
    is_plain_word = pl.lit(evaluate(flags.alias("known"), is_known_as(WORD)))
    is_alone = before.str.contains(r"^$|@$|^\S*[/:~=#]$") & after.str.contains(r"^$|^[/:@&?]")
    is_login = (is_alone | before.str.ends_with("@")) & ~is_split_up & (pl.col("separator") != MIXED)
    is_telling = (
        pl.when(pl.col("rarity") == Rarity.COMMON_LOGIN).then(is_login).otherwise(~is_plain_word & ~is_split_up)
    )
    return found.select(is_joined_up & ~is_stray & has_its_form & is_telling).to_series()


def _with_prefixes(found: pl.DataFrame) -> pl.DataFrame:
    """Extend matches over a phone number's + or opening bracket and a handle's @, which decide how they are masked."""
    quote = pl.col("quote")
    before = pl.col("before")
    kind = pl.col("info_type")
    lacks_bracket = before.str.ends_with("(") & quote.str.contains(r"^[0-9]+\)")
    is_dialled = (kind == InfoType.PHONE_NUMBER.value) & (before.str.ends_with("+") | lacks_bracket)
    is_handle = (kind == InfoType.USER_NAME.value) & (before.str.tail(1) + quote).str.contains(HANDLE)
    has_sign = is_dialled | (is_handle & before.str.contains("[@~]$"))
    return found.with_columns(
        start=pl.col("start") - has_sign.cast(pl.Int64),
        quote=pl.when(has_sign).then(before.str.tail(1) + quote).otherwise(quote),
    )
