"""Finds distinctive values in text, in a form in which two spellings of one value are equal."""

import polars as pl

from masking.arrays import evaluate
from masking.info_types import InfoType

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
"""Whole values that show what they are."""
SCANNED = [InfoType.PERSON_NAME, InfoType.STREET_ADDRESS, *SHAPES]

FEWEST_DIGITS = 7
COMPARED_DIGITS = 10
"""Numbers are compared by their ending, which a country code does not change."""
_MOST_DIGITS = 19
_MOST_GROUPS = 6
_NOT_A_CONTACT = (
    r"(?:19|20)[0-9]{2}-[01][0-9]-[0-3][0-9](?:[T ][0-9]{2}:[0-9:.]+(?:[+-][0-9:]{2,5})?)?(?-u:\b)"
    r"|[0-3]?[0-9][/.-][0-3]?[0-9][/.-](?:19|20)[0-9]{2}(?: [0-9]{1,2}:[0-9:.]+)?(?-u:\b)"
    r"|(?i-u:[0-9a-f]{8}-(?:[0-9a-f]{4}-){3}[0-9a-f]{12})"
)
_NUMBER = r"\+?[0-9](?:[ \x{a0}\x{202f}\x{2010}-\x{2015}()./-]{0,3}[0-9]){6,}"
_AT = r"@|%40|\\u0040"
_STREET = r"^(?:[0-9]{1,5}\pL?,? [^@]*\pL{3}[^@]*|\pL[^@]*\pL{2}[^@]* [0-9]{1,5}\pL?)$"
_DECIMAL_OR_IP = r"[0-9]+\.[0-9]+|[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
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


def worth_searching(texts: pl.Series, *, streets: bool) -> pl.Series:
    """One pass sets aside the texts in which the searches below would find nothing."""
    return texts.filter(texts.str.contains(f"{_AT}|{_NUMBER}" + (f"|{_STREET}" if streets else "")))


def emails_in(texts: pl.Series) -> pl.Series:
    """Every address in the texts, in small letters."""
    texts = texts.filter(texts.str.contains(_AT))
    if texts.is_empty():
        return texts
    return _flatten(texts.str.replace_many(_ESCAPES).str.extract_all(EMAIL)).str.to_lowercase()


def with_embedded(addresses: pl.Series) -> pl.Series:
    """Also what is left without a prefix or an ending: user-ida@mail.org.png holds ida@mail.org."""
    shorter = [addresses]
    for _ in range(2):
        shorter.append(shorter[-1].filter(shorter[-1].str.contains("^[^@]*[_%+'-]")).str.replace("^[^@]*?[_%+'-]", ""))
    addresses = pl.concat(shorter)
    return pl.concat([addresses, addresses.filter(addresses.str.contains(r"@.*\..*\.")).str.replace(r"\.[^.]*$", "")])


def street_addresses(texts: pl.Series) -> pl.Series:
    """The whole values that could be one, in small letters."""
    texts = texts.filter(texts.str.len_bytes().is_between(8, 120))
    return texts.filter(texts.str.contains(_STREET)).str.to_lowercase()


def numbers_in(texts: pl.Series) -> pl.DataFrame:
    """The `ending` of every long number, and whether it was `grouped` in three or more parts, like a phone number.

    Neighbouring numbers run together ("617 555 0142 2024"), so each stretch of groups counts.
    """
    texts = texts.filter(texts.str.contains(_NUMBER) & ~texts.str.contains(f"^(?:{_NOT_A_CONTACT})$"))
    if texts.is_empty():
        return pl.DataFrame(schema={"ending": pl.String, "grouped": pl.Boolean})
    runs = _flatten(texts.str.extract_all(f"{_NOT_A_CONTACT}|{_NUMBER}")).unique()
    runs = runs.filter(~runs.str.contains(rf"^(?:{_NOT_A_CONTACT}|{_DECIMAL_OR_IP})$"))
    groups = pl.DataFrame({"digits": runs.str.extract_all("[0-9]+")}).with_row_index("run").explode("digits")
    stretches, joined = [], pl.col("digits")
    for extra in range(_MOST_GROUPS):
        if extra:
            joined += pl.when(pl.col("run").shift(-extra) == pl.col("run")).then(pl.col("digits").shift(-extra))
        stretch = groups.select(digits=joined).filter(
            pl.first().str.len_bytes().is_between(FEWEST_DIGITS, _MOST_DIGITS)
        )
        stretches.append(stretch.select(ending=pl.first().str.tail(COMPARED_DIGITS), grouped=pl.lit(extra > 1)))
    return pl.concat(stretches).unique()


def number_endings(values: pl.Series) -> pl.Series:
    """The endings under which `numbers_in` would find these numbers."""
    several = values.str.len_bytes() > 24
    values = pl.concat([values.filter(~several), _flatten(values.filter(several).str.extract_all(r"[^,;/|]+"))])
    values = values.str.replace(r"(?i)\s*(?:x|ext\.?|#)\s*[0-9]+$", "")
    numbers = pl.DataFrame({"digits": values.str.replace_all("[^0-9]+", ""), "dialled": values.str.contains("^[+0]")})
    # 000-000-0000 and its like stand for "none", and identify nobody.
    is_filler = pl.col("digits").str.contains("^1?(?:0+|1+|5+|9+)$")
    numbers = numbers.filter(pl.col("digits").str.len_bytes() >= FEWEST_DIGITS, ~is_filler)
    # +33 6 12 34 56 78 is 06 12 34 56 78 at home.
    national = numbers.filter("dialled", pl.col("digits").str.len_bytes() >= COMPARED_DIGITS)["digits"].str.tail(9)
    return pl.concat([numbers["digits"].str.tail(COMPARED_DIGITS), national, ("0" + national).alias("digits")])


def name_parts(names: pl.Series) -> list[pl.Series]:
    """Each name's first and last word in small letters; NULL where a word is too short or no name."""
    names = names.str.to_lowercase()
    parts = [names]
    if names.str.contains(r"[^\p{L}]").any():
        first, last = names.str.extract(r"(\p{L}{2,})"), names.str.extract(r"(\p{L}{2,})\P{L}*$")
        parts = [first, last.set((last == first).fill_null(False), None)]
    is_name = (pl.first().str.len_bytes() >= 2) & ~pl.first().is_in(_NOT_NAMES)
    return [evaluate(part, pl.when(is_name).then(pl.first())) for part in parts]


def has_word(texts: pl.Series, words: pl.Series) -> pl.Series:
    """Whether each text, which is in small letters, holds its row's word as a whole word."""
    frame = pl.DataFrame({"text": texts, "word": words})
    spaced = " " + pl.col("text").str.replace_many(_ESCAPES).str.replace_all(r"\P{L}+", " ") + " "
    return frame.select(spaced.str.contains(" " + pl.col("word") + " ", literal=True).fill_null(False)).to_series()


def count_words(texts: pl.Series, words: pl.Series) -> pl.DataFrame:
    """For each `word`, the `count` of texts, in small letters, that hold it as a whole word."""
    near = texts.filter(texts.str.contains_any(words.to_list())).str.replace_many(_ESCAPES)
    found = _flatten(near.str.extract_all(r"\p{L}+").list.unique()).alias("word")
    return found.filter(found.is_in(words.implode())).value_counts()


def _flatten(lists: pl.Series) -> pl.Series:
    return lists.explode().drop_nulls()
