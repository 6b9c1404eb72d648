"""Turns GoldenGate's column functions and Oracle queries into rules."""

import re
from collections.abc import Callable
from itertools import count
from typing import Any

import sqlglot
from sqlglot import exp

from masking.expressions import LONGEST, parse
from masking.step import WrittenRule
from rules.importers.draft import Draft, Untranslatable
from rules.importers.parameter_files import Brackets, Part, keyword_of, listed_in, unquoted

_OPERATORS = {
    "\\": "%",
    "!=": "<>",
    **{sign: sign for sign in ("+", "-", "*", "/", "=", "<>", "<", ">", "<=", ">=", "AND", "OR")},
}


def _as_condition(sql: str) -> str:
    return sql if isinstance(_parse_sql(sql).unnest(), exp.Predicate | exp.Connector | exp.Not) else f"({sql}) <> 0"


def _branches(*arguments: str, test: Callable[[str], str] = str) -> str:
    whens = " ".join(
        f"WHEN {test(when)} THEN {then}" for when, then in zip(arguments[::2], arguments[1::2], strict=False)
    )
    otherwise = f" ELSE {arguments[-1]}" if len(arguments) % 2 else ""
    return f"{whens}{otherwise} END"


def _extract(text: str, begin: str, end: str) -> str:
    length = int(end) - int(begin) + 1 if begin.isdecimal() and end.isdecimal() else f"({end}) - ({begin}) + 1"
    return f"SUBSTR({text}, {begin}, {length})"


_FUNCTIONS: dict[str, Any] = {
    "@IF": lambda test, yes, no: f"CASE {_branches(test, yes, no, test=_as_condition)}",
    "@EVAL": lambda *arguments: f"CASE {_branches(*arguments, test=_as_condition)}",
    "@CASE": lambda value, *arguments: f"CASE {value} {_branches(*arguments)}",
    "@STRCAT": lambda *texts: f"CONCAT({', '.join(texts)})",
    "@STREXT": _extract,
    "@STRTRIM": lambda text: f"TRIM({text})",
    "@STRLTRIM": lambda text: f"LTRIM({text})",
    "@STRRTRIM": lambda text: f"RTRIM({text})",
    "@STRUP": lambda text: f"UPPER({text})",
    "@STRLEN": lambda text: f"LENGTH({text})",
    "@STRSUB": lambda text, old, new: f"REPLACE({text}, {old}, {new})",
    "@STREQ": lambda one, other: f"({one} = {other})",
    "@VALONEOF": lambda value, *others: f"({value} IN ({', '.join(others)}))",
    "@COMPUTE": lambda sum_: f"({sum_})",
    "@GETVAL": lambda value: value,
}


def _parse_sql(sql: str, dialect: str | None = None) -> exp.Expr:
    try:
        if len(sql) <= LONGEST:
            return sqlglot.parse_one(sql, dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        pass
    raise Untranslatable(f"it is not a readable expression of at most {LONGEST:,} characters")


class Translator:
    """Translates the expressions and queries of one MAP or TABLE statement into maskgov's SQL."""

    def __init__(self, draft: Draft, table: str, written_table: str) -> None:
        self._draft = draft
        self._table = table
        self._written_table = written_table
        self._results: dict[str, str] = {}
        """This maps each `id.column` that a query gives to its SQL."""

    def sql(self, part: Part) -> str:
        pieces = []
        items = iter(part)
        for item in items:
            if isinstance(item, Brackets):
                pieces.append(f"({', '.join(map(self.sql, item.parts))})")
            elif item.startswith("@"):
                pieces.append(self._call(item.upper(), next(items, "")))
            elif item.startswith("'") or re.fullmatch(r"[0-9.]+", item):
                pieces.append(item)
            else:
                pieces.append(_OPERATORS.get(item.upper()) or self._value(unquoted(item)))
        return " ".join(pieces)

    def _call(self, name: str, arguments: str | Brackets) -> str:
        parts = arguments.parts if isinstance(arguments, Brackets) else []
        if name == "@COLSTAT" and [*map(keyword_of, parts)] == ["NULL"]:
            return "NULL"
        if name not in _FUNCTIONS:
            raise Untranslatable(f"{name} has no equivalent")
        try:
            return str(_FUNCTIONS[name](*map(self.sql, parts)))
        except TypeError:
            raise Untranslatable(f"{name} has no equivalent with {len(parts)} arguments") from None

    def _value(self, name: str) -> str:
        if "." not in name:
            return exp.column(self._draft.column(self._table, name)).sql()
        if name.casefold() not in self._results:
            raise Untranslatable(f"it needs {name}, which no translated query gives")
        return self._results[name.casefold()]

    def read_query(self, clause: Part) -> None:
        options = {keyword_of(part): part for part in listed_in(clause)}
        if "SPNAME" in options:
            raise Untranslatable("the stored procedure's body is not in the file")
        name = options.get("ID", [""])[-1]
        query = options.get("QUERY", [""])[-1]
        if not (name and query and isinstance(name, str) and isinstance(query, str)):
            raise Untranslatable("it has no ID and QUERY")
        binds = {unquoted(keyword_of(part)): self.sql(part[2:]) for part in listed_in(options.get("PARAMS", []))}
        numbers = count(1)
        numbered = re.sub(
            r"'[^']*'|\?", lambda found: f":p{next(numbers)}" if found[0] == "?" else found[0], unquoted(query)
        )
        select = _parse_sql(numbered, "oracle")
        if not isinstance(select, exp.Select):
            raise Untranslatable("the query is not one SELECT")
        select = select.transform(lambda node: _bound(node, binds))
        assert isinstance(select, exp.Select)  # noqa: S101
        self._check_own_row(select)
        results = {
            f"{name}.{result.alias_or_name}".casefold(): self._from_oracle(result.unalias())
            for result in select.expressions
        }
        self._results |= results

    def _check_own_row(self, select: exp.Select) -> None:
        tables = [table.name.casefold() for table in select.find_all(exp.Table)]
        where = select.args.get("where")
        is_plain = {name for name, given in select.args.items() if given} <= {"expressions", "from", "from_", "where"}
        if is_plain and tables in ([], ["dual"]) and not where:
            return
        tests = []
        if where:
            tests = list(where.this.flatten()) if isinstance(where.this, exp.And) else [where.this]
        # After binding, a test of the row's own key reads `id = id`.
        matched = {test.this.name.casefold() for test in tests if _compares_with_itself(test)}
        inventoried = self._draft.inventoried(self._table)
        keys = [{name.casefold() for name in key.columns} for key in inventoried.unique_keys] if inventoried else []
        is_own_table = tables == [self._written_table.rpartition(".")[2].casefold()]
        is_one_row = tests and len(matched) == len(tests) and (not keys or any(key <= matched for key in keys))
        if not (is_plain and is_own_table and is_one_row):
            raise Untranslatable("the query reads more than its own row")

    def _from_oracle(self, node: exp.Expr) -> str:
        def convert(inner: exp.Expr) -> exp.Expr:
            if isinstance(inner, exp.Column):
                return exp.column(self._draft.column(self._table, inner.name))
            if isinstance(inner, exp.Literal) and not inner.this:
                return exp.Null()
            if isinstance(inner, exp.DPipe):  # Oracle skips a NULL
                return exp.Anonymous(this="CONCAT", expressions=[part.transform(convert) for part in inner.flatten()])
            if isinstance(inner, exp.DecodeCase):
                value, *rest = (part.transform(convert).sql() for part in inner.expressions)
                return _parse_sql(f"CASE {value} {_branches(*rest)}")
            return inner

        sql = node.transform(convert).sql()
        try:
            parse(sql)
        except ValueError as error:
            raise Untranslatable(str(error).partition(": ")[2].rstrip(".")) from None
        return f"({sql})"


def _bound(node: exp.Expr, binds: dict[str, str]) -> exp.Expr:
    if not isinstance(node, exp.Placeholder):
        return node
    if node.name.upper() not in binds:
        raise Untranslatable(f"PARAMS has nothing for :{node.name}")
    value = _parse_sql(binds[node.name.upper()])
    value.meta["is_bound"] = True
    return value if isinstance(value, exp.Column) else exp.paren(value)


def _compares_with_itself(test: exp.Expr) -> bool:
    sides = [test.this, test.expression] if isinstance(test, exp.EQ) else []
    names = {side.name.casefold() if isinstance(side, exp.Column) else None for side in sides}
    return len(names) == 1 and None not in names and sum("is_bound" in side.meta for side in sides) == 1


def rule_for(column: str, sql: str) -> WrittenRule:
    """Return the rule that does what a column's SQL does.

    A choice becomes `case`, so that an approver sees each branch and the leak scan reads those that keep.
    """
    tree = _parse_sql(sql).unnest()
    if isinstance(tree, exp.Null):
        return "nullify"
    if isinstance(tree, exp.Literal):
        return {"technique": "constant", "value": tree.this}
    if isinstance(tree, exp.Column):
        if tree.name.casefold() != column.casefold():
            raise Untranslatable(f"it copies {tree.name} unmasked into another column")
        return "keep"
    if not isinstance(tree, exp.Case):
        return {"technique": "expression", "sql": tree.sql()}
    when = [
        {
            "if": f"{tree.this.sql()} = {branch.this.sql()}" if tree.this else branch.this.unnest().sql(),
            "then": rule_for(column, branch.args["true"].sql()),
        }
        for branch in tree.args["ifs"]
    ]
    return {"technique": "case", "when": when, "else": rule_for(column, (tree.args.get("default") or exp.Null()).sql())}
