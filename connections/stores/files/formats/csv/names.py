"""Weighs whether a row names the columns below it. Only what speaks for that counts: plain words prove nothing."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from masking.distinctive import NAMES_THAT_ARE_WORDS
from masking.words import words

Row = list[str]

_ENOUGH_NAMES = 3
_SHAPES = {
    "year": re.compile(r"(?:19|20)[0-9]{2}(?:[-/][01]?[0-9])?"),
    "date": re.compile(r"[0-9]{1,4}[./-][0-9]{1,2}[./-][0-9]{1,4}(?:[ T][0-9].*)?"),
    "number": re.compile(r"[-+$€£ ]*[0-9][0-9 .,]*%?"),
    "address": re.compile(r"\S+@\S+"),
}
_NO_VALUE = re.compile(r"(?i)\W*(?:n\W?a|n|nan|nil|none|null|no|not \w+|unknown|missing|pending|refused|tb[acd])?\W*")
_COLUMN_WORDS = frozenset(
    """
    account address age amount balance birth birthday body born branch card category city class client code column
    comment company contact content country county created currency customer date department description details
    diagnosis dob doctor email employee employer field first firstname forename fullname gender group iban id item job
    key kind label language last lastname location login mail manager member message mobile month name narrative
    nationality nickname no note number occupation order organisation organization owner password patient person phone
    position postcode price product qty quantity reason reference region remark result role salary sex ssn start state
    status street subject summary supplier surname team tel telephone text time title total town type updated url user
    username value ward year zip
    action area author color colour cost count duration feedback grade height level method model rating score size
    source tag term topic unit version weight word
    adresse apellido apellidos achternaam bemerkung ciudad cidade città cognome correo datum dirección endereço fecha
    indirizzo kunde land naam nachname nom nombre nome ort pays plaats plz prénom stadt strasse straße telefon teléfono
    téléphone ville voornaam vorname
    """.split()  # noqa: SIM905
)
_ONLY_A_NAME = re.compile(r"(?i)(?:first|last|full|sur|user)?[ _]?name|\w+_id|description|ssn|dob|gender")
"""Column names that are hardly ever a value too, as "mobile" or "customer" can be."""
_UNIT = re.compile(
    r"(?i)[(\[][^\d@]{1,12}[23]?[)\]]|[%$€£]|°[cf]?|[mkµ]?g|[mck]?m[23²³]?|[md]?l|lbs?|oz|in|ft|m?s|sec|min|h|mmhg|bpm"
    r"|kwh?|kcal|pcs|eur|usd|gbp|chf|(?:year|month|day|hour)s|[a-zµ]{1,4}/[a-z]{1,3}[23²³]?"
)


def shape(cell: str) -> str:
    return next((name for name, pattern in _SHAPES.items() if pattern.fullmatch(cell)), "text")


def has_column_word(cell: str) -> bool:
    said = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return len(said) <= 4 and any(word in _COLUMN_WORDS or word.removesuffix("s") in _COLUMN_WORDS for word in said)


def _columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Pair each cell with the values under it."""
    full = [other for other in below if len(other) == len(row) and other != row]
    return [(cell, [other[place] for other in full if other[place]]) for place, cell in enumerate(row)]


def _is_figure(cell: str) -> bool:
    return bool(re.search("[0-9@]", cell))


def _is_phrase(cell: str) -> bool:
    return " " in cell and sum(map(str.isalpha, cell)) > sum(map(str.isdigit, cell))


def _heads_figures(cell: str, values: list[str]) -> bool:
    given = [value for value in values if not _NO_VALUE.fullmatch(value)]
    if not given or (len(cell) > 1 and _NO_VALUE.fullmatch(cell)) or not any(map(str.isalpha, cell)):
        return False
    if _is_figure(cell):  # such as Q1, which is unlike 12 but like Q2
        return all(shape(value) != "text" for value in given)
    return all(_is_figure(value) and not _is_phrase(value) for value in given)


_MARKS_OF_A_NAME: tuple[Callable[[str], object], ...] = (has_column_word, re.compile(r"\w_\w").search)


def _is_name(cell: str, values: list[str]) -> bool:
    if cell in values:
        return False
    if any(has(cell) and 2 * sum(bool(has(value)) for value in values) <= len(values) for has in _MARKS_OF_A_NAME):
        return True
    if not any(map(str.isalpha, cell)):  # such as a year, above amounts
        return bool(values) and shape(cell) not in map(shape, values)
    return bool(values) and cell.islower() and not any(value[0].islower() for value in values)


def are_names(row: Row, below: Sequence[Row]) -> bool:
    columns = [(cell, values) for cell, values in _columns(row, below) if cell]
    if all(len(cell) <= 2 for cell, _ in columns):  # which tell nothing of anyone
        return True
    if any(_heads_figures(cell, values) or _ONLY_A_NAME.fullmatch(cell) for cell, values in columns):
        return True
    names = sum(_is_name(cell, values) for cell, values in columns)
    return names >= _ENOUGH_NAMES or 2 * names > len(columns)


def are_units(row: Row, below: Sequence[Row]) -> bool:
    """Tell whether the row has nothing but units, such as kg, each above a column of numbers."""
    said = [(cell, values) for cell, values in _columns(row, below) if cell.lower() not in ("", "-", "unit", "units")]
    if not said:
        return not row[0] and "-" in row  # which stands for no unit
    return all(
        _UNIT.fullmatch(cell) and cell.lower() != "n/a" and values and "text" not in map(shape, values)
        for cell, values in said
    )


def are_values(row: Row, below: Sequence[Row]) -> bool:
    # Figures can head columns, but then those below are of another kind, or the first column has a name.
    alike = [
        place
        for place, (cell, values) in enumerate(_columns(row, below))
        if shape(cell) in ("date", "number") and (not values or shape(cell) in map(shape, values))
    ]
    if any(place == 0 or len(row[place]) > 3 for place in alike) or _names_a_person(row):
        return True
    # Values come up again in their column. Names do not, except by chance in one.
    others = (other for other in below if other != row)
    return any(sum(bool(a) and a == b for a, b in zip(row, other, strict=False)) > 1 for other in others)


def _names_a_person(row: Row) -> bool:
    first_names = {name for name in words("first_names") if name.lower() not in NAMES_THAT_ARE_WORDS}
    last_names = set(words("last_names"))
    said = [word.capitalize() for cell in row for word in cell.replace(",", " ").split()]
    return any(
        (one in first_names and other in last_names) or (one in last_names and other in first_names)
        for one, other in pairwise(said)
    )
