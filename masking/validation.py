"""Rewords pydantic's errors for users. Pydantic's own texts quote the input, and speak of patterns and classes."""

import re
from collections import defaultdict

from pydantic import ValidationError
from pydantic_core import ErrorDetails

_MAPPING = "it must be a mapping, written name: value"
_LIST = "it must be a list, with a - before each entry. In YAML, quote text that holds : or #"
_TIME = "it must be a date and a time with its zone, as in 2030-01-31T18:00:00Z"

_BY_TYPE = {
    "extra_forbidden": "there is no such setting. Check its spelling",
    "missing": "this is required",
    "greater_than": "it must be more than {gt}",
    "greater_than_equal": "it must be at least {ge}",
    "less_than": "it must be less than {lt}",
    "less_than_equal": "it must be at most {le}",
    "string_too_short": "it needs at least {min_length} characters",
    "string_too_long": "it may have at most {max_length} characters",
    "too_short": "it needs at least {min_length} entries",
    "too_long": "it may have at most {max_length} entries",
    "enum": "it must be {expected}",
    "literal_error": "it must be {expected}",
    "finite_number": "it must be an ordinary number",
    "decimal_max_digits": "it may have at most {max_digits} digits",
    "decimal_max_places": "it may have at most {decimal_places} decimal places",
    "json_invalid": "This is not valid JSON ({error})",
    "timezone_aware": _TIME,
}
_BY_FAMILY = {
    "string": "it must be text",
    "int": "it must be a whole number",
    "float": "it must be a number",
    "decimal": "it must be a number",
    "bool": "it must be true or false",
    "date": "it must be a date, as in 2030-01-31",
    "datetime": _TIME,
    **dict.fromkeys(["dict", "mapping", "model", "dataclass"], _MAPPING),
    **dict.fromkeys(["list", "tuple", "set", "frozen"], _LIST),
}
"""These messages are chosen by the first word of the error's type."""

_NAME = "a name of letters, digits, dots, hyphens and underscores"
_PARAMETER = "a parameter such as $extra: a $, then letters, digits and underscores, with no digit first"
_BY_PATTERN = {
    r"^\w[\w.-]*$|^\$": f"it must be {_NAME}, or {_PARAMETER}",
    r"^\w[\w.-]*$": f"it must be {_NAME}, with no dot or hyphen first",
    r"^[\w.-]+$": f"it must be {_NAME}",
    r"^\$": f"it must be {_PARAMETER}",
    r"^[\w.@+-]+$": "it may hold only letters, digits and . @ + - _",
    r"^[\w .-]{1,100}$": "it must be 1 to 100 letters, digits, spaces, dots, hyphens and underscores",
    r"^[A-Z0-9_$/]{1,64}$": "it must be 1 to 64 letters, digits and underscores, such as BADGE_NUMBER",
    r"^[^\x00]*$": "it holds a NUL character. Remove that",
    r"^[^\x00]+$": "it must not be empty, or hold a NUL character",
    r"^[^\x00.]*$": "it must be one name, without a dot",
    r"[^\W_]": "it needs a letter or a digit",
}
"""These messages are chosen by a part of the pattern that failed. The first that fits counts."""
UNWORDED = "it is not written as this setting needs"

_ALTERNATIVE = re.compile(
    r"(list|dict|tuple|literal|(\w+-)?enum|function-\w+|json-or-python|lax-or-strict|nullable|union)\[.*\]"
    r"|constrained-\w+|str|int|float|bool|decimal"
)
"""This matches the names of the types that pydantic tried, which it puts into an error's location."""


def pattern_in_words(pattern: str) -> str:
    return next((words for part, words in _BY_PATTERN.items() if part in pattern), UNWORDED)


def _in_words(detail: ErrorDetails) -> str:
    kind = detail["type"]
    context = detail.get("ctx", {})
    if kind == "value_error":  # one of maskgov's own sentences
        return detail["msg"].removeprefix("Value error, ")
    if kind == "string_pattern_mismatch":
        return pattern_in_words(context["pattern"])
    if kind.endswith("too_short") and context["min_length"] == 1:
        return "it must not be empty"
    if kind in _BY_TYPE:
        return _BY_TYPE[kind].format(**context)
    return _BY_FAMILY.get(kind.partition("_")[0], UNWORDED)


def _is_alternative(part: int | str) -> bool:
    return bool(_ALTERNATIVE.fullmatch(str(part)))


def _place_of(detail: ErrorDetails) -> str:
    return ".".join(str(part) for part in detail["loc"] if not _is_alternative(part) and part != "[key]")


def problems_of(error: ValidationError) -> list[str]:
    details = error.errors(include_input=False, include_url=False)
    places = [_place_of(detail) for detail in details]
    outer = {place[: dot.start()] for place in places for dot in re.finditer(r"\.", place)}
    by_place: dict[str, dict[str, None]] = defaultdict(dict)
    for place, detail in zip(places, details, strict=True):
        # Where one of several types fitted far enough to fail further in, the others are beside the point.
        if not (place in outer and _is_alternative(detail["loc"][-1])):
            by_place[place][_in_words(detail)] = None
    problems = []
    for place, ways in by_place.items():
        message = "; or ".join(ways)
        prefix = f"{place}: " if place else ""
        ending = "" if message.endswith((".", "?")) else "."
        problems.append(prefix + message + ending)
    return problems
