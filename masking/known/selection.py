"""Decides which of a column's values are distinctive enough to be known everywhere."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from masking.arrays import Characters, evaluate
from masking.detectors.names.cues import NOT_A_PERSON, PARTICLES, TITLES
from masking.distinctive import GENERIC_ACCOUNTS, HANDLE, IP_ADDRESS, SHAPES, emails_in, looks_random
from masking.info_types import InfoType
from masking.inspection.corpus import folded
from masking.known.index import FEWEST_DIGITS
from masking.known.origin import Rarity
from masking.lexicon import WORD, WordFlags, is_known_as, look_up
from masking.patterns import for_texts

T = InfoType
REPORTED_AS = {
    **{kind: kind for kind in (T.PERSON_NAME, T.USER_NAME, T.STREET_ADDRESS, *SHAPES, T.IBAN_CODE, T.IP_ADDRESS)},
    **dict.fromkeys(
        (
            T.GOVERNMENT_ID,
            T.PASSPORT,
            T.US_PASSPORT,
            T.US_DRIVERS_LICENSE_NUMBER,
            T.US_INDIVIDUAL_TAXPAYER_IDENTIFICATION_NUMBER,
            T.CANADA_SOCIAL_INSURANCE_NUMBER,
            T.UK_NATIONAL_INSURANCE_NUMBER,
            T.UK_NATIONAL_HEALTH_SERVICE_NUMBER,
        ),
        T.GOVERNMENT_ID,
    ),
    **dict.fromkeys(
        (T.GENERIC_ID, T.FINANCIAL_ACCOUNT_NUMBER, T.MEDICAL_RECORD_NUMBER, T.HEALTH_PLAN_NUMBER, T.IMEI_HARDWARE_ID),
        T.GENERIC_ID,
    ),
    T.PASSWORD: T.PASSWORD,
    T.AUTH_TOKEN: T.AUTH_TOKEN,
}
"""This maps each info type whose values can be known to the one that a rule's `allow` names for it."""
SCANNED = list(dict.fromkeys(REPORTED_AS.values()))

_NAMES = WordFlags.FIRST_NAME | WordFlags.LAST_NAME | WordFlags.RARE_LAST_NAME
_UUID = "^[0-9a-fA-F]{8}-(?:[0-9a-fA-F]{4}-){3}[0-9a-fA-F]{12}$"
_FILLER = "^1?(?:0+|1+|5+|9+)$|^0?1234567(?:8(?:90?)?)?$"
_SHORTEST_NAME = 5
_SHORTEST_CODE = 8


class Distinctive(NamedTuple):
    info_type: InfoType
    values: pl.Series
    rarity: Rarity = Rarity.DISTINCTIVE
    technique: str = ""
    """For one word of a full name, this names the technique that masks the word as `full_name` would."""


def distinctive(values: pl.Series, held: InfoType | None) -> Iterator[Distinctive]:
    """Yield a column's distinctive values. If its info type (`held`) is not given, they are told by their form."""
    values = values.drop_nulls().unique().str.strip_chars()
    kind = REPORTED_AS.get(held) if held else None
    if kind == T.USER_NAME:
        has_other_form = values.str.contains(f"{SHAPES[T.EMAIL_ADDRESS]}|{IP_ADDRESS}")
        yield from distinctive(values.filter(has_other_form), None)
        values = values.filter(~has_other_form)
    if kind and kind != T.EMAIL_ADDRESS:
        yield from _of_type(values, kind)
    if kind in (None, T.EMAIL_ADDRESS):
        is_address = values.str.contains(for_texts(SHAPES[T.EMAIL_ADDRESS], values))
        if kind:
            yield Distinctive(kind, values.filter(is_address))
        yield Distinctive(T.EMAIL_ADDRESS, emails_in(values.filter(~is_address)))
    if not kind:
        for shown, shape in (*SHAPES.items(), (T.IP_ADDRESS, IP_ADDRESS)):
            fitting = values.filter(values.str.contains(shape))
            if len(fitting):
                yield from _of_type(fitting, shown)
    if not held:
        codes = values.filter(values.str.contains(r"^\S{16,}$") & ~values.str.contains(f"{_UUID}|://|@"))
        yield Distinctive(T.AUTH_TOKEN, codes.filter(looks_random(codes)))


def _of_type(values: pl.Series, kind: InfoType) -> Iterator[Distinctive]:
    if kind == T.PERSON_NAME:
        yield from _names(values)
    elif kind == T.USER_NAME:
        yield from _user_names(values)
    elif kind == T.EMAIL_ADDRESS:
        yield Distinctive(kind, values)
    elif kind == T.STREET_ADDRESS:
        yield Distinctive(kind, _streets(values))
    elif kind == T.PHONE_NUMBER:
        yield Distinctive(kind, _phones(values))
    elif kind == T.IP_ADDRESS:
        yield Distinctive(kind, _hosts(values))
    else:
        yield Distinctive(kind, _codes(values))


def _words(values: pl.Series) -> pl.DataFrame:
    """Return each run of letters as a `word`, with its `row` and what is `known` of it."""
    words = pl.DataFrame({"word": values.str.extract_all(for_texts(r"[\p{L}\p{M}]+", values))}).with_row_index("row")
    words = words.explode("word").drop_nulls()
    plain = folded(words["word"])
    return words.with_columns(plain=plain, known=look_up(plain))


def _counts(values: pl.Series, words: pl.DataFrame, **tests: pl.Expr) -> pl.DataFrame:
    """Return each `value`, with the number of its `words` and how many of them pass each test."""
    rows = words["row"].to_numpy()
    counts = {
        passes.name: np.bincount(rows[passes.to_numpy()], minlength=len(values)) for passes in words.select(**tests)
    }
    return pl.DataFrame({"value": values, "words": np.bincount(rows, minlength=len(values)), **counts})


def _names(values: pl.Series) -> Iterator[Distinctive]:
    plain = pl.col("plain")
    words = _words(values).with_columns(
        is_unlisted=(pl.col("known") == 0) & ~plain.is_in(GENERIC_ACCOUNTS),
        is_link=plain.str.contains(f"^(?:{PARTICLES}|{TITLES}|.)$"),
        length=pl.col("word").str.len_chars(),
    )
    is_unlisted, is_link, length = pl.col("is_unlisted"), pl.col("is_link"), pl.col("length")
    names = _counts(
        values,
        words,
        other=~(is_unlisted | is_known_as(_NAMES) | is_link) | plain.str.contains(f"^(?:{NOT_A_PERSON})$"),
        rare=is_unlisted & (length > 2),
        first_names=is_known_as(WordFlags.FIRST_NAME),
        unlinked=~is_link,
    )
    several = names.filter(names["unlinked"] > 1)
    yield Distinctive(T.PERSON_NAME, several["value"].filter(several["rare"] > 0))
    common = several.filter(pl.col("first_names") > 0, other=0, rare=0)
    yield Distinctive(T.PERSON_NAME, common["value"], Rarity.COMMON_NAME)

    rows = words["row"].to_numpy()
    is_long = (length >= _SHORTEST_NAME) | pl.col("word").str.contains(r"^\p{Han}{4}")
    words = words.with_columns(
        is_first=np.diff(rows, prepend=-1) != 0,
        is_name=names["other"].gather(rows) == 0,
        is_one_word=names["words"].gather(rows) == 1,
    )
    rare = words.select("word", "is_first", "is_one_word").filter(
        words.select(pl.col("is_name") & is_unlisted & is_long).to_series()
    )
    yield Distinctive(T.PERSON_NAME, rare["word"].filter(rare["is_one_word"]))
    yield Distinctive(
        T.PERSON_NAME, rare["word"].filter(rare["is_first"] & ~rare["is_one_word"]), technique="first_name"
    )
    yield Distinctive(T.PERSON_NAME, rare["word"].filter(~rare["is_first"]), technique="last_name")


def _user_names(values: pl.Series) -> Iterator[Distinctive]:
    """Yield the distinctive user names. A handle counts whole however common its name, and the name may count too."""
    is_handle = values.str.contains(HANDLE)
    handles = values.filter(is_handle)
    names = handles.str.extract(HANDLE, 2)
    yield Distinctive(T.USER_NAME, handles.filter(~names.str.to_lowercase().is_in(GENERIC_ACCOUNTS)))
    values = pl.concat([values.filter(~is_handle), names])
    values = values.filter(~values.str.to_lowercase().is_in(GENERIC_ACCOUNTS) & values.str.contains(r"\pL"))
    is_generic = pl.col("plain").is_in(GENERIC_ACCOUNTS)
    is_name = is_known_as(_NAMES) & ~is_known_as(WordFlags.EVERYDAY_WORD)
    logins = _counts(values, _words(values), unlisted=(pl.col("known") == 0) & ~is_generic, names=is_name)
    logins = logins.with_columns(
        has_unlisted=pl.col("unlisted") > 0, has_name=pl.col("names") > 0, is_several=pl.col("words") > 1
    )
    # user1 may be anything.
    has_number = pl.col("value").str.contains(r"[0-9]{3}") | (
        pl.col("value").str.contains("[0-9]") & pl.col("has_name")
    )
    is_rare = pl.col("has_unlisted") | has_number | (pl.col("is_several") & pl.col("has_name"))
    is_common = pl.col("has_name") | pl.col("is_several") | pl.col("value").str.contains("[0-9]")
    yield Distinctive(T.USER_NAME, logins.filter(is_rare)["value"])
    yield Distinctive(T.USER_NAME, logins.filter(~is_rare, is_common)["value"], Rarity.COMMON_LOGIN)


def _streets(values: pl.Series) -> pl.Series:
    """Return the distinctive street addresses, and the first line of each that has several."""
    first_lines = values.filter(values.str.contains(r"\pL.*[,\n]")).str.replace(r"(?s)(\pL.*?)[,\r\n].*", "${1}")
    values = pl.concat([values, first_lines])
    is_whole = values.str.contains("[0-9]") & values.str.contains(r"\pL{3}") & (values.str.len_bytes() >= 8)
    is_unit = values.str.contains(r"^(?i:apt|apartment|suite|unit|flat|floor|room|building|box)\.? ?#?\w{1,5}$")
    return values.filter(is_whole & ~is_unit)


def _phones(values: pl.Series) -> pl.Series:
    """Return each number's digits, and those without its country code: +33 6 12 34 56 78 is 06 12 34 56 78 at home."""
    are_several = values.str.len_bytes() > 24
    listed = values.filter(are_several).str.extract_all(r"[^,;/|]+").explode().drop_nulls().str.strip_chars()
    values = pl.concat([values.filter(~are_several), listed]).str.replace(r"(?i)\s*(?:x|ext\.?|#)\s*[0-9]+$", "")
    numbers = pl.DataFrame(
        {"digits": values.str.replace_all("[^0-9]+", ""), "is_dialled": values.str.contains("^[+0]")}
    )
    length = pl.col("digits").str.len_bytes()
    numbers = numbers.filter(length >= FEWEST_DIGITS, ~pl.col("digits").str.contains(_FILLER))
    endings = [
        numbers.filter(length > 10)["digits"].str.tail(10),
        numbers.filter("is_dialled", length.is_between(10, 12))["digits"].str.tail(9),
    ]
    return pl.concat([numbers["digits"], *endings])


def _hosts(values: pl.Series) -> pl.Series:
    """Return each address, and an IPv4 one also in hexadecimal, as applications store it for searching by range."""
    hosts = values.str.replace("/[0-9]+$", "")
    hosts = hosts.filter(hosts.str.contains(IP_ADDRESS) & ~hosts.str.contains(r"^(?:127|0|255)\."))
    octets = hosts.filter(~hosts.str.contains(":")).str.split(".").explode().cast(pl.UInt16).to_numpy()
    digits = np.frombuffer(octets.astype(np.uint8).tobytes().hex().encode(), np.uint8)
    return pl.concat([hosts, Characters(digits, np.full(len(digits) // 8, 8)).to_series().alias(hosts.name)])


def _codes(values: pl.Series) -> pl.Series:
    squeezed = values.str.replace_all(r"[^\pL\pN]+", "")
    is_number = squeezed.str.contains("^[0-9]+$")
    is_long = squeezed.str.len_chars() >= evaluate(
        is_number, pl.when(pl.first()).then(FEWEST_DIGITS).otherwise(_SHORTEST_CODE)
    )
    values = values.filter(is_long & ~squeezed.str.contains(_FILLER))
    plain = values.filter(~values.str.contains("[0-9]"))
    # A secret of plain words, such as "password" or "not set", is a placeholder.
    is_placeholder = (pl.col("words") > 0) & (pl.col("listed") == pl.col("words"))
    words = _counts(plain, _words(plain), listed=is_known_as(WORD))
    return pl.concat(
        [
            values.filter(values.str.contains("[0-9]")),
            words.filter(~is_placeholder)["value"].alias(values.name),
        ]
    )
