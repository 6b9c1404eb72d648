"""Turns a parsed expression into Polars, and into words. What is not listed here is refused."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, cast

import polars as pl
from sqlglot import exp

from masking.columns import ColumnKind
from masking.expressions.functions import BOOLEAN, DATE, NUMBER, PLAIN, TEXT, whole
from masking.expressions.terms import EXACT, Term, Type, type_of

_MOST_GROWTH = 1000
_COMPARISONS: dict[type, tuple[Callable[[pl.Expr, pl.Expr], pl.Expr], str]] = {
    exp.EQ: (operator.eq, "is"),
    exp.NEQ: (operator.ne, "is not"),
    exp.GT: (operator.gt, "is above"),
    exp.GTE: (operator.ge, "is at least"),
    exp.LT: (operator.lt, "is below"),
    exp.LTE: (operator.le, "is at most"),
}
_DATE_PARTS = {"YEAR": "year", "QUARTER": "quarter", "MONTH": "month", "DAY": "day", "HOUR": "hour", "MINUTE": "minute"}


class Unsupported(Exception):
    def __init__(self, node: exp.Expr, why: str = "") -> None:
        name = node.name if isinstance(node, exp.Anonymous) else node.key
        super().__init__(why or f"{name.upper()} is not among the row-wise operations that an expression may use.")
        self.node = node


def _parts(node: exp.Expr) -> tuple[str, ...]:
    return tuple(
        name
        for name in node.arg_types
        if isinstance(node.args.get(name), exp.Expr) or (isinstance(node.args.get(name), list) and node.args[name])
    )


def _result(value: pl.Expr, type_: Type, words: str, *sources: Term) -> Term:
    return Term(
        value.cast(EXACT) if type_ == NUMBER else value,
        type_,
        words,
        type_ != BOOLEAN and any(term.reveals_original for term in sources),
    )


def _alike(*terms: Term) -> tuple[Type, list[pl.Expr]]:
    shared = max(TEXT, *(term.type for term in terms))
    return shared, [term.to(shared) for term in terms]


class Compiler:
    def __init__(self, kind_of: Callable[[str], ColumnKind]) -> None:
        self._kind_of = kind_of
        self._growth = 1
        self.aliases: dict[tuple[str, bool], str] = {}
        """This maps each column that is read, by name and by whether it is masked, to its name in the frame."""
        self.stages: list[pl.Expr] = []
        """These columns must be added to the frame, in order, before the expression is evaluated."""
        self._reach = pl.lit(True)

    def _staged(self, value: pl.Expr) -> pl.Expr:
        name = f"s{len(self.stages)}"
        self.stages.append(value.alias(name))
        return pl.col(name)

    def _term_where(self, rows: pl.Expr, node: exp.Expr) -> Term:
        """Compile a node for some rows only.

        Polars evaluates every branch for every row, so the other rows are read as NULL, which cannot fail.
        """
        outer = self._reach
        self._reach = self._staged(self._reach & rows)
        term = self.term(node)
        self._reach = outer
        return term

    def term(self, node: exp.Expr) -> Term:
        parts = _parts(node)
        if plain := PLAIN.get((type(node), parts)):
            types, result, operation, words = plain
            terms = [self.term(node.args[part]) for part in parts]
            return _result(
                operation(*map(Term.to, terms, types)), result, words.format(*(term.words for term in terms)), *terms
            )
        if type(node) in _COMPARISONS:
            compare, words = _COMPARISONS[type(node)]
            left = self.term(node.this)
            right = self.term(node.expression)
            return Term(compare(*_alike(left, right)[1]), BOOLEAN, f"{left.words} {words} {right.words}")
        if type(node) in self._SPECIAL:
            return self._SPECIAL[type(node)](self, cast("Any", node))
        raise Unsupported(node)

    def _literal(self, node: exp.Expr | None, of: exp.Expr) -> str:
        if not isinstance(node, exp.Literal):
            raise Unsupported(node or of, f"{of.key.upper()} takes a fixed value here, not a column or a calculation.")
        return str(node.this)

    def _count(self, node: exp.Expr | None, of: exp.Expr, most: int) -> int:
        text = self._literal(node, of)
        if not text.isdecimal() or int(text) > most:
            raise Unsupported(node or of, f"{of.key.upper()} takes a whole number of at most {most:,} here.")
        return int(text)

    def _column(self, node: exp.Expr, *, masked: bool = False) -> Term:
        if not isinstance(node, exp.Column) or _parts(node) != ("this",) or not isinstance(node.this, exp.Identifier):
            raise Unsupported(node, "name a column of this row, without its table.")
        alias = self.aliases.setdefault((node.name, masked), f"c{len(self.aliases)}")
        words = f"the masked {node.name}" if masked else f"the real {node.name}"
        return Term(
            pl.when(self._reach).then(pl.col(alias)),
            type_of(self._kind_of(node.name)),
            words,
            reveals_original=not masked,
            is_written=True,
        )

    def _function(self, node: exp.Anonymous) -> Term:
        if node.name.upper() != "MASKED" or len(node.expressions) != 1:
            raise Unsupported(node)
        return self._column(node.expressions[0], masked=True)

    def _constant(self, node: exp.Literal) -> Term:
        return Term(
            pl.lit(node.this, pl.String),
            TEXT if node.is_string else NUMBER,
            f"“{node.this}”" if node.is_string else node.this,
            is_written=True,
        )

    def _sum(self, node: exp.Add | exp.Sub) -> Term:
        left = self.term(node.this)
        right = self.term(node.expression)
        operation, words = (operator.add, "plus") if isinstance(node, exp.Add) else (operator.sub, "minus")
        said = f"{left.words} {words} {right.words}"
        if left.type == right.type == DATE:
            return _result(
                (left.to(DATE) - right.to(DATE)).dt.total_days(),
                NUMBER,
                f"the days from {right.words} to {left.words}",
                left,
                right,
            )
        if left.type == DATE:
            return _result(operation(left.to(DATE), pl.duration(days=whole(right.to(NUMBER)))), DATE, said, left, right)
        return _result(operation(left.to(NUMBER), right.to(NUMBER)), NUMBER, said, left, right)

    def _case(self, node: exp.Case | exp.If) -> Term:
        is_if = isinstance(node, exp.If)
        branches = [node] if is_if else node.args["ifs"]
        tests = [
            exp.EQ(this=node.this.copy(), expression=b.this.copy()) if node.this and not is_if else b.this
            for b in branches
        ]
        conditions = []
        results = []
        left = pl.lit(True)
        for test, branch in zip(tests, branches, strict=True):
            condition = self._term_where(left, test)
            holds = self._staged(condition.to(BOOLEAN).fill_null(False))
            conditions.append(Term(holds, BOOLEAN, condition.words))
            results.append(self._term_where(left & holds, branch.args["true"]))
            left = self._staged(left & ~holds)
        last = self._term_where(left, node.args.get("false" if is_if else "default") or exp.Null())
        # Text that is given beside numbers stays text: reading it as a number would lose it.
        shared = TEXT if any(term.type == TEXT for term in (*results, last)) else _alike(*results, last)[0]
        value = last.to(shared)
        for condition, result in reversed(list(zip(conditions, results, strict=True))):
            value = pl.when(condition.to(BOOLEAN)).then(result.to(shared)).otherwise(value)
        said = "; ".join(
            f"{result.words} if {condition.words}" for condition, result in zip(conditions, results, strict=True)
        )
        return _result(value, shared, f"{said}; otherwise {last.words}", *results, last)

    def _connect(self, node: exp.And | exp.Or) -> Term:
        left = self.term(node.this)
        is_and = isinstance(node, exp.And)
        first = self._staged(left.to(BOOLEAN))
        right = self._term_where(first.ne_missing(not is_and), node.expression)
        value = first & right.to(BOOLEAN) if is_and else first | right.to(BOOLEAN)
        return Term(value, BOOLEAN, f"{left.words} {node.key} {right.words}")

    def _in(self, node: exp.In) -> Term:
        if _parts(node) != ("this", "expressions"):
            raise Unsupported(node, "IN takes a list of values in brackets.")
        terms = [self.term(node.this), *map(self.term, node.expressions)]
        first, *others = _alike(*terms)[1]
        said = f"{terms[0].words} is one of {', '.join(term.words for term in terms[1:])}"
        return Term(pl.any_horizontal(first == other for other in others), BOOLEAN, said)

    def _between(self, node: exp.Between) -> Term:
        terms = [self.term(node.args[part]) for part in ("this", "low", "high")]
        value, low, high = _alike(*terms)[1]
        return Term(
            (value >= low) & (value <= high), BOOLEAN, "{} is from {} to {}".format(*(term.words for term in terms))
        )

    def _is(self, node: exp.Is) -> Term:
        term = self.term(node.this)
        wanted = self.term(node.expression)
        value = term.value.is_null() if wanted.type == Type.NULL else term.to(BOOLEAN).eq_missing(wanted.to(BOOLEAN))
        negated = bool(node.args.get("negate"))
        verb = "is not" if negated else "is"
        what = "missing" if wanted.type == Type.NULL else wanted.words
        return Term(value ^ negated, BOOLEAN, f"{term.words} {verb} {what}")

    def _like(self, node: exp.Like | exp.ILike) -> Term:
        term = self.term(node.this)
        pattern = self._literal(node.expression, node)
        negated = bool(node.args.get("negate"))
        spelt = "".join({"%": ".*", "_": "."}.get(sign, f"\\x{{{ord(sign):x}}}") for sign in pattern)
        flags = "si" if isinstance(node, exp.ILike) else "s"
        value = term.to(TEXT).str.contains(f"(?{flags})^{spelt}$")
        verb = "does not look" if negated else "looks"
        return Term(value ^ negated, BOOLEAN, f"{term.words} {verb} like “{pattern}”")

    def _first(self, node: exp.Coalesce | exp.Concat | exp.Greatest | exp.Least) -> Term:
        terms = [*map(self.term, filter(None, [node.args.get("this"), *node.expressions]))]
        said = [term.words for term in terms]
        if isinstance(node, exp.Concat):
            return _result(
                reduce(operator.add, (term.to(TEXT).fill_null("") for term in terms)),
                TEXT,
                ", then ".join(said),
                *terms,
            )
        if isinstance(node, exp.Coalesce):
            shared = TEXT if terms[0].type == TEXT else _alike(*terms)[0]
            return _result(
                pl.coalesce(term.to(shared) for term in terms), shared, ", or failing that ".join(said), *terms
            )
        shared, values = _alike(*terms)
        pick = pl.max_horizontal if isinstance(node, exp.Greatest) else pl.min_horizontal
        return _result(pick(values), shared, f"the {node.key} of {' and '.join(said)}", *terms)

    def _nullif(self, node: exp.Nullif) -> Term:
        term = self.term(node.this)
        other = self.term(node.expression)
        is_equal = operator.eq(*_alike(term, other)[1]).fill_null(False)
        return replace(
            term, value=pl.when(~is_equal).then(term.value), words=f"{term.words}, unless it is {other.words}"
        )

    def _trim(self, node: exp.Trim) -> Term:
        term = self.term(node.this)
        signs = self._literal(node.expression, node) if node.expression else " "
        text = term.to(TEXT).str
        strip = {"LEADING": text.strip_chars_start, "TRAILING": text.strip_chars_end}.get(
            str(node.args.get("position")), text.strip_chars
        )
        return _result(
            strip(signs), TEXT, term.words if signs == " " else f"{term.words} without “{signs}” at its ends", term
        )

    def _pad(self, node: exp.Pad) -> Term:
        term = self.term(node.this)
        width = self._count(node.expression, node, _MOST_GROWTH)
        fill = self._literal(node.args.get("fill_pattern") or exp.Literal.string(" "), node)
        if len(fill) != 1:
            raise Unsupported(node, "padding takes one character.")
        text = term.to(TEXT).str
        return _result(
            (text.pad_start if node.args["is_left"] else text.pad_end)(width, fill).str.head(width),
            TEXT,
            f"{term.words} in {width} characters",
            term,
        )

    def _replace(self, node: exp.Replace) -> Term:
        term = self.term(node.this)
        old = self._literal(node.expression, node)
        new = self._literal(node.args.get("replacement") or exp.Literal.string(""), node)
        self._growth *= max(-(-len(new) // max(len(old), 1)), 1)
        if not old or self._growth > _MOST_GROWTH:
            raise Unsupported(
                node, f"REPLACE needs something to look for, and may make a text at most {_MOST_GROWTH:,} times longer."
            )
        return _result(term.to(TEXT).str.replace_many({old: new}), TEXT, f"{term.words} with “{new}” for “{old}”", term)

    def _round(self, node: exp.Round) -> Term:
        term = self.term(node.this)
        decimals = node.args.get("decimals") or exp.Literal.number(0)
        is_negative = isinstance(decimals, exp.Neg)
        places = self._count(decimals.this if is_negative else decimals, node, 10)
        unit = pl.lit(10**places if is_negative else 1).cast(EXACT)
        value = (term.to(NUMBER) / unit).round(0 if is_negative else places, mode="half_away_from_zero") * unit
        return _result(value, NUMBER, f"{term.words} rounded", term)

    def _extract(self, node: exp.Extract) -> Term:
        part = _DATE_PARTS.get(node.name.upper())
        if not part:
            raise Unsupported(node, f"EXTRACT takes {', '.join(_DATE_PARTS)}.")
        term = self.term(node.expression)
        return _result(getattr(term.to(DATE).dt, part)(), NUMBER, f"the {part} of {term.words}", term)

    def _cast(self, node: exp.Cast) -> Term:
        term = self.term(node.this)
        to = node.to
        types = exp.DataType
        sizes = [
            self._count(size.this, node, 100_000) for size in to.expressions if isinstance(size, exp.DataTypeParam)
        ]
        if to.this in types.TEXT_TYPES:
            return _result(term.to(TEXT).str.head(sizes[0]) if sizes else term.to(TEXT), TEXT, term.words, term)
        if to.this in types.NUMERIC_TYPES:
            places = 0 if to.this in types.INTEGER_TYPES or len(sizes) == 1 else min(sizes[-1] if sizes else 10, 10)
            return _result(term.to(NUMBER).round(places, mode="half_away_from_zero"), NUMBER, term.words, term)
        if to.is_type("date", "timestamp", "timestamptz", "datetime"):
            return _result(
                term.to(DATE).dt.truncate("1d") if to.is_type("date") else term.to(DATE), DATE, term.words, term
            )
        if to.is_type("boolean"):
            return Term(term.to(BOOLEAN), BOOLEAN, term.words, term.reveals_original)
        raise Unsupported(node, "CAST takes a text, number, date or boolean type.")

    def _bracketed(self, node: exp.Paren) -> Term:
        term = self.term(node.this)
        return replace(term, words=f"({term.words})")

    _SPECIAL: dict[type, Callable[[Any, Any], Term]] = {
        exp.Column: _column,
        exp.Anonymous: _function,
        exp.Literal: _constant,
        exp.Null: lambda self, node: Term(pl.lit(None, pl.String), Type.NULL, "nothing"),
        exp.Boolean: lambda self, node: Term(pl.lit(bool(node.this)), BOOLEAN, str(bool(node.this)).lower()),
        exp.Paren: _bracketed,
        exp.In: _in,
        exp.Between: _between,
        exp.Is: _is,
        exp.Nullif: _nullif,
        exp.Trim: _trim,
        exp.Pad: _pad,
        exp.Replace: _replace,
        exp.Round: _round,
        exp.Extract: _extract,
        exp.Cast: _cast,
        **dict.fromkeys([exp.And, exp.Or], _connect),
        **dict.fromkeys([exp.Add, exp.Sub], _sum),
        **dict.fromkeys([exp.Case, exp.If], _case),
        **dict.fromkeys([exp.Like, exp.ILike], _like),
        **dict.fromkeys([exp.Coalesce, exp.Concat, exp.Greatest, exp.Least], _first),
    }
