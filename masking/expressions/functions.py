"""Lists the SQL operations whose arguments have fixed types, each with its Polars form and its wording."""

import operator
from collections.abc import Callable

import polars as pl
from sqlglot import exp

from masking.expressions.terms import Type

TEXT = Type.TEXT
NUMBER = Type.NUMBER
DATE = Type.DATE
BOOLEAN = Type.BOOLEAN


def whole(number: pl.Expr) -> pl.Expr:
    return number.cast(pl.Int64)


def _substring(text: pl.Expr, start: pl.Expr, length: pl.Expr | None = None) -> pl.Expr:
    """Return part of a text. As in Oracle, a start of 0 means 1, and a negative start counts from the end."""
    offset = pl.when(start > 0).then(whole(start) - 1).otherwise(whole(start))
    return text.str.slice(offset, None if length is None else whole(length).clip(0))


def _nonzero(number: pl.Expr) -> pl.Expr:
    return pl.when(number != 0).then(number)


def _remainder(a: pl.Expr, b: pl.Expr) -> pl.Expr:
    left = a.abs() - (a.abs() / _nonzero(b).abs()).floor() * b.abs()
    return pl.when(a < 0).then(-left).otherwise(left)


# By node and the arguments that it was given: their types, the result's, the operation, and its words.
_Plain = tuple[tuple[Type, ...], Type, Callable[..., pl.Expr], str]
PLAIN: dict[tuple[type, tuple[str, ...]], _Plain] = {
    (exp.Upper, ("this",)): ((TEXT,), TEXT, lambda a: a.str.to_uppercase(), "{} in capitals"),
    (exp.Lower, ("this",)): ((TEXT,), TEXT, lambda a: a.str.to_lowercase(), "{} in small letters"),
    (exp.Initcap, ("this", "expression")): (
        (TEXT, TEXT),
        TEXT,
        lambda a, _: a.str.to_titlecase(),
        "{} with capital initials",
    ),
    (exp.Length, ("this",)): ((TEXT,), NUMBER, lambda a: a.str.len_chars(), "the length of {}"),
    (exp.Substring, ("this", "start")): ((TEXT, NUMBER), TEXT, _substring, "{} from position {}"),
    (exp.Substring, ("this", "start", "length")): (
        (TEXT, NUMBER, NUMBER),
        TEXT,
        _substring,
        "{2} characters of {0} from position {1}",
    ),
    (exp.Left, ("this", "expression")): (
        (TEXT, NUMBER),
        TEXT,
        lambda a, n: a.str.head(whole(n)),
        "the first {1} characters of {0}",
    ),
    (exp.Right, ("this", "expression")): (
        (TEXT, NUMBER),
        TEXT,
        lambda a, n: a.str.tail(whole(n)),
        "the last {1} characters of {0}",
    ),
    (exp.DPipe, ("this", "expression")): ((TEXT, TEXT), TEXT, operator.add, "{}, then {}"),
    (exp.StrPosition, ("this", "substr")): (
        (TEXT, TEXT),
        NUMBER,
        lambda a, b: (
            pl.when(~a.str.contains(b, literal=True)).then(0).otherwise(a.str.split(b).list.first().str.len_chars() + 1)
        ),
        "where {1} is in {0}",
    ),
    (exp.SplitPart, ("this", "delimiter", "part_index")): (
        (TEXT, TEXT, NUMBER),
        TEXT,
        lambda a, b, n: (
            a.str.split(b).list.get(whole(n) - (n > 0).cast(pl.Int64), null_on_oob=True).fill_null(a.str.head(0))
        ),
        "part {2} of {0}, cut at {1}",
    ),
    (exp.Mul, ("this", "expression")): ((NUMBER, NUMBER), NUMBER, operator.mul, "{} times {}"),
    (exp.Div, ("this", "expression")): ((NUMBER, NUMBER), NUMBER, lambda a, b: a / _nonzero(b), "{} divided by {}"),
    (exp.Mod, ("this", "expression")): ((NUMBER, NUMBER), NUMBER, _remainder, "the remainder of {} by {}"),
    (exp.Neg, ("this",)): ((NUMBER,), NUMBER, operator.neg, "-{}"),
    (exp.Abs, ("this",)): ((NUMBER,), NUMBER, lambda a: a.abs(), "{} without its sign"),
    (exp.Floor, ("this",)): ((NUMBER,), NUMBER, lambda a: a.floor(), "{} rounded down"),
    (exp.Ceil, ("this",)): ((NUMBER,), NUMBER, lambda a: a.ceil(), "{} rounded up"),
    (exp.Year, ("this",)): ((DATE,), NUMBER, lambda a: a.dt.year(), "the year of {}"),
    (exp.Month, ("this",)): ((DATE,), NUMBER, lambda a: a.dt.month(), "the month of {}"),
    (exp.Day, ("this",)): ((DATE,), NUMBER, lambda a: a.dt.day(), "the day of {}"),
    (exp.Not, ("this",)): ((BOOLEAN,), BOOLEAN, operator.invert, "not ({})"),
}
