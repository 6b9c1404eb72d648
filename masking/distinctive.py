"""Tells by their form the values that identify someone or are secret, and those that do not."""

import numpy as np
import polars as pl

from masking.arrays import evaluate
from masking.info_types import InfoType
from masking.lexicon import WordFlags, is_known_as, look_up

EMAIL = r"[\p{L}\p{N}][\p{L}\p{N}._%+'-]*@[\p{L}\p{N}][\p{L}\p{N}.-]*\.\p{L}{2,}"
SHAPES = {
    InfoType.EMAIL_ADDRESS: rf"^{EMAIL}$",
    InfoType.US_SOCIAL_SECURITY_NUMBER: r"^[0-9]{3}[- ][0-9]{2}[- ][0-9]{4}$",
    InfoType.CREDIT_CARD_NUMBER: r"^[2-6](?:[ -]?[0-9]){13,18}$",
    InfoType.PHONE_NUMBER: (
        r"^\+[0-9](?:[ ().-]{0,2}[0-9]){7,14}$|^\(?0[0-9]{1,4}\)? [0-9](?: ?[0-9]){5,8}$"
        r"|^(?:1[ .-]?)?\(?[0-9]{3}[ ).-]{1,2}[0-9]{3}[ .-][0-9]{4}$"
    ),
}
"""These patterns match whole values whose form alone shows their info type."""
IP_ADDRESS = r"^(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9a-fA-F]{4}(?::[0-9a-fA-F]{0,4}){2,7})$"
HANDLE = (
    r"^(?P<prefix>[@~]|acct:|user:|did:)(?P<name>[^\s:/@]+)"
    r"(?P<host>[:/@](?:[a-z0-9-]+(?:\.[a-z0-9-]+)+|localhost)(?::[0-9]+)?)$"
)
"""This pattern matches a user name with its server, such as @ida:chat.example or acct:ida/shop.example."""
GENERIC_ACCOUNTS = """
    admin administrator anonymous api backup bot cron daemon default demo deploy editor guest http https import imap
    info jenkins json ldap localhost mail mailer mysql nginx nobody noreply oauth operator postgres postmaster root
    saml service smtp staff superadmin superuser support sysadmin sysop system test tester unknown user webmaster
""".split()  # noqa: SIM905
"""These accounts and services belong to no person, and applications rely on their names."""

_AT = r"@|%40|\\u0040"
_ESCAPES = {"\\n": " ", "\\r": " ", "\\t": " ", "%40": "@", "\\u0040": "@"}
_NOT_NAMES = ["null", "none", "unknown", "test", "user", "the", "and", "van", "von", "der", "den", "del", "mrs", "miss"]
# On its own, one of these in a text says nothing about whose text it is.
NAMES_THAT_ARE_WORDS = """
    april art august autumn baker ball banks bell best bill bishop black blue bond brown butler case chase cook
    cross dawn day dean drew faith field fields fisher ford fox frank gene glass gold golden good grace grant gray
    green guy hall hill hope house hunt hunter jan joy june key king lane little long love major mark marks mason
    max may miles miller moon nurse page park pat penny pope porter post potter price ray reed rich rice rob rose
    sharp short small snow spring stone strong sue summer walker wall ward waters weeks west white will winter wise
    wood young
""".split()  # noqa: SIM905


def emails_in(texts: pl.Series) -> pl.Series:
    """Return every e-mail address in the texts, in small letters."""
    texts = texts.filter(texts.str.contains(_AT))
    if texts.is_empty():
        return texts
    return _flatten(texts.str.replace_many(_ESCAPES).str.extract_all(EMAIL)).str.to_lowercase()


def looks_random(values: pl.Series) -> pl.Series:
    """Return which values are mostly no words, and keep changing between letters, capitals and digits."""
    is_mixed = values.str.count_matches("[a-z][A-Z]|[A-Za-z][0-9]|[0-9][A-Za-z]") >= 2
    is_mixed = (is_mixed & ~values.str.contains(r"\s")).fill_null(False)
    if not is_mixed.any():
        return is_mixed
    return is_mixed.scatter(is_mixed.arg_true(), share_in_words(values.filter(is_mixed), ~WordFlags(0)) < 0.5)


def share_in_words(values: pl.Series, kinds: WordFlags) -> pl.Series:
    """Return the share of each value's letters that stand in listed words of these kinds. Without letters, it is 0."""
    values = values.str.head(200)
    words = (
        pl.DataFrame({"word": values.str.extract_all(r"\p{Lu}?\p{Ll}{3,}|\p{Lu}{4,}")}).with_row_index().explode("word")
    )
    words = words.with_columns(known=look_up(words["word"].str.to_lowercase()))
    lengths = words.select("index", length=(pl.col("word").str.len_chars() * is_known_as(kinds)).fill_null(0))
    in_words = np.bincount(lengths["index"].to_numpy(), lengths["length"].to_numpy(), len(values))
    return pl.Series(in_words) / values.str.count_matches(r"\pL").clip(1)


def name_parts(names: pl.Series) -> list[pl.Series]:
    """Return each name's first and last word in small letters, with NULL for a word that is too short or no name."""
    names = names.str.to_lowercase()
    parts = [names]
    if names.str.contains(r"[^\p{L}]").any():
        first = names.str.extract(r"(\p{L}{2,})")
        last = names.str.extract(r"(\p{L}{2,})\P{L}*$")
        parts = [first, last.set((last == first).fill_null(False), None)]
    is_name = (pl.first().str.len_bytes() >= 2) & ~pl.first().is_in(_NOT_NAMES)
    return [evaluate(part, pl.when(is_name).then(pl.first())) for part in parts]


def has_word(texts: pl.Series, words: pl.Series) -> pl.Series:
    """Return whether each text, which is in small letters, holds its row's word as a whole word."""
    frame = pl.DataFrame({"text": texts, "word": words})
    spaced = " " + pl.col("text").str.replace_many(_ESCAPES).str.replace_all(r"\P{L}+", " ") + " "
    return frame.select(spaced.str.contains(" " + pl.col("word") + " ", literal=True).fill_null(False)).to_series()


def count_words(texts: pl.Series, words: pl.Series) -> pl.DataFrame:
    """Return each `word` with the `count` of texts that hold it as a whole word. The texts are in small letters."""
    near = texts.filter(texts.str.contains_any(words.to_list())).str.replace_many(_ESCAPES)
    found = _flatten(near.str.extract_all(r"\p{L}+").list.unique()).alias("word")
    return found.filter(found.is_in(words.implode())).value_counts()


def _flatten(lists: pl.Series) -> pl.Series:
    return lists.explode().drop_nulls()
