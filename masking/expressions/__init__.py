"""Parses row-wise SQL into a fixed list of operations. Polars' own SQL could open files and read other rows."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import polars as pl
import sqlglot
from sqlglot import exp

from masking.arrays import Array
from masking.columns import ColumnKind
from masking.context import Context
from masking.errors import Unmaskable
from masking.expressions.operations import Compiler, Unsupported
from masking.expressions.terms import Term, Type, type_of

LONGEST = 4000
_DEEPEST = 100
_EXAMPLES = {Type.NUMBER: "1", Type.DATE: "2001-02-03", Type.BOOLEAN: "t"}


@dataclass(frozen=True)
class Expression:
    tree: exp.Expr
    words: str
    is_condition: bool
    reads: tuple[str, ...]
    reads_masked: tuple[str, ...]
    reveals_original: bool
    """This is true if data from the original row can appear in the result, rather than only choose a branch."""

    @property
    def is_bare_column(self) -> bool:
        return isinstance(self.tree.unnest(), exp.Column)

    def evaluate(self, context: Context, count: int) -> pl.Series:
        def written(term: Term) -> pl.Expr:
            is_whole = context.kind == ColumnKind.INTEGER and term.type == Type.NUMBER
            if not is_whole:
                return term.to(Type.TEXT)
            rounded = term.to(Type.NUMBER).round(0, mode="half_away_from_zero")
            return Term(rounded, Type.NUMBER, "").to(Type.TEXT)

        return self._run(context, count, written)

    def holds(self, context: Context, count: int) -> Array:
        return self._run(context, count, lambda term: term.to(Type.BOOLEAN).fill_null(False)).to_numpy()

    def suits(self, kinds: Mapping[str, ColumnKind]) -> bool:
        """Tell whether the condition can be worked out on columns of these kinds. A text may spell anything."""
        compiler = Compiler(kinds.__getitem__)
        result = compiler.term(self.tree).to(Type.BOOLEAN)
        columns = {
            alias: pl.Series([_EXAMPLES.get(type_of(kinds[name]))], dtype=pl.String)
            for (name, _), alias in compiler.aliases.items()
        }
        try:
            _worked_out(result, compiler, columns, 1)
        except pl.exceptions.PolarsError:
            return False
        return True

    def _original(self, name: str, context: Context) -> pl.Series:
        """Return a column's original values. A binary column that is only compared with text is read as text."""
        uses = [column for column in self.tree.find_all(exp.Column) if column.name == name]
        return context.text(name) if all(map(_is_compared_with_text, uses)) else context.original(name)

    def _run(self, context: Context, count: int, finish: Callable[[Term], pl.Expr]) -> pl.Series:
        compiler = Compiler(context.kind_of)
        result = finish(compiler.term(self.tree))
        columns = {
            alias: context.masked(name) if is_masked else self._original(name, context)
            for (name, is_masked), alias in compiler.aliases.items()
        }
        try:
            return _worked_out(result, compiler, columns, count)
        except pl.exceptions.PolarsError:
            raise Unmaskable(
                f"has a rule that cannot work out {self.words[:200]} for some row. "
                "Numbers must be written like 1234.5, "
                "with at most 28 digits, and dates like 2024-03-17. Test for other values first, with LIKE."
            ) from None


def _worked_out(result: pl.Expr, compiler: Compiler, columns: Mapping[str, pl.Series], count: int) -> pl.Series:
    frame = pl.DataFrame({"row": pl.int_range(count, eager=True), **columns})
    for stage in compiler.stages:
        frame = frame.with_columns(stage)
    return frame.with_columns(result=result)["result"]


def _is_compared_with_text(column: exp.Column) -> bool:
    test = column.parent
    if not isinstance(test, exp.EQ | exp.NEQ | exp.In | exp.Like | exp.ILike):
        return False
    operands: list[exp.Expr] = [*test.iter_expressions()]
    others = [other for other in operands if other is not column]
    return all(other.is_string and not other.name.startswith("\\") for other in others)


@lru_cache(maxsize=1000)
def parse(sql: str) -> Expression:
    """Parse an expression. If it is not valid, raise ValueError with the position of the fault."""
    if len(sql) > LONGEST or "\0" in sql:
        raise ValueError(f"it must be plain text of at most {LONGEST:,} characters.")
    try:
        tree = sqlglot.parse_one(sql, into=exp.Condition)
        if any(node.depth > _DEEPEST for node in tree.walk()):
            raise RecursionError
        compiler = Compiler(lambda name: ColumnKind.TEXT)
        term = compiler.term(tree)
    except sqlglot.errors.ParseError as error:
        first = error.errors[0] if error.errors else {}
        start = max(first.get("col", 1) - len(first.get("highlight") or " ") + 1, 1)
        raise ValueError(
            f"at line {first.get('line', 1)}, character {start}: this is not a valid expression."
        ) from None
    except sqlglot.errors.TokenError:
        opened = max(sql.rfind("'"), sql.rfind('"'), sql.rfind("/*"))
        raise ValueError(f"at {_position(sql, opened)}: a quote or comment is not closed.") from None
    except Unsupported as error:
        starts = [node.meta["start"] for node in error.node.walk() if "start" in node.meta]
        raise ValueError(f"at {_position(sql, min(starts, default=0))}: {error}") from None
    except RecursionError:
        raise ValueError(f"it is nested more than {_DEEPEST} deep.") from None
    return Expression(
        tree=tree,
        words=term.words,
        is_condition=term.type == Type.BOOLEAN or isinstance(tree, exp.Column),
        reads=tuple(name for name, is_masked in compiler.aliases if not is_masked),
        reads_masked=tuple(name for name, is_masked in compiler.aliases if is_masked),
        reveals_original=term.reveals_original,
    )


def _position(sql: str, offset: int) -> str:
    lines = re.split(r"\r?\n", sql[: max(offset, 0)])
    return f"line {len(lines)}, character {len(lines[-1]) + 1}"
