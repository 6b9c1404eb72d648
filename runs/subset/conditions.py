"""A subset's conditions: the language of `case`, with CURRENT_DATE, intervals and $parameters."""

import calendar
import re
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from typing import Any

import sqlglot
from sqlglot import exp

from connections.catalogue import Table
from connections.names import Names
from masking.expressions import LONGEST, parse

_DAYS_IN = {"DAY": 1, "WEEK": 7}
_MONTHS_IN = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_ANY_DAY = date(2000, 1, 1)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.In)


def checked_condition(sql: str) -> str:
    """Raise ValueError, with a message for its author, unless the text is a condition."""
    stand_ins = dict.fromkeys(parameters_in(sql), "1")
    expression = parse(_with_values(tree_of(sql), stand_ins, _ANY_DAY).sql())
    if not expression.is_condition:
        raise ValueError("it must be true or false, as in country = 'NL'.")
    if expression.reads_masked:
        raise ValueError("it is about the original row, so it cannot use MASKED().")
    return sql.strip()


def parameters_in(sql: str) -> list[str]:
    return [column.name.removeprefix("$") for column in tree_of(sql).find_all(exp.Column) if is_parameter(column)]


def names_read(sql: str) -> list[str]:
    """Return the columns that the condition reads, as it spells them."""
    return _names_in(tree_of(sql))


def bind(sql: str, table: Table, parameters: Mapping[str, Any], today: date) -> exp.Expr:
    """Return the condition with the table's own column names, and with a literal for each parameter and date.

    It raises ValueError if a parameter's value does not suit its place.
    """
    tree = _with_values(tree_of(sql), parameters, today)
    names = column_names(table)
    for column in tree.find_all(exp.Column):
        column.set("this", exp.to_identifier(names.find(column.name) or column.name, quoted=True))
    return tree


def column_names(table: Table) -> Names:
    return Names((column.name for column in table.columns), ignore_case=True)


def names_compared_with_values(sql: str) -> list[str]:
    """Return the columns that stand in one test with a literal or a parameter, which says something of their values.

    A column that is said to equal one of those is among them too.
    """
    tests = list(tests_in(tree_of(sql)))
    found = {name.lower(): name for test in tests if _has_value(test) for name in _names_in(test)}
    equal = [{name.lower(): name for name in _names_in(test)} for test in tests if isinstance(test, _EQUALITIES)]
    while new := [names for names in equal if names.keys() & found.keys() and names.keys() - found.keys()]:
        found |= new[0]
    return list(found.values())


def _has_value(test: exp.Expr) -> bool:
    """A limit such as CURRENT_DATE - 90 is nobody's value, but a column that equals it is given away."""
    nodes = test.walk() if isinstance(test, _EQUALITIES) else test.walk(prune=_is_relative_date)
    return any(map(_is_value, nodes))


def tree_of(sql: str) -> exp.Expr:
    if len(sql) <= LONGEST:
        try:
            return sqlglot.parse_one(sql, into=exp.Condition)
        except (sqlglot.errors.SqlglotError, RecursionError):
            pass
    return parse(sql).tree  # which raises the error that names the place


def operands_of(condition: exp.Expr, joint: type[exp.And | exp.Or]) -> list[exp.Expr]:
    """Return the tests that a condition joins with AND, or with OR. Any other condition is its own only operand."""
    condition = condition.unnest()
    if isinstance(condition, joint):
        return [*operands_of(condition.this, joint), *operands_of(condition.expression, joint)]
    return [condition]


def _names_in(tree: exp.Expr) -> list[str]:
    return list(dict.fromkeys(column.name for column in tree.find_all(exp.Column) if not is_parameter(column)))


def tests_in(tree: exp.Expr) -> Iterator[exp.Expr]:
    if isinstance(tree, exp.And | exp.Or | exp.Not | exp.Paren):
        for part in tree.iter_expressions():
            yield from tests_in(part)
    else:
        yield tree


def is_parameter(node: exp.Expr) -> bool:
    if not isinstance(node, exp.Column) or node.table or not isinstance(node.this, exp.Identifier):
        return False
    return node.name.startswith("$") and not node.this.quoted


def _is_value(node: exp.Expr) -> bool:
    return is_parameter(node) or (isinstance(node, exp.Literal) and node.name != "")


def _is_relative_date(node: exp.Expr) -> bool:
    if isinstance(node, exp.Add | exp.Sub):
        return _is_relative_date(node.this) and not _names_in(node.expression)
    return _is_relative_date(node.this) if isinstance(node, exp.Paren) else isinstance(node, exp.CurrentDate)


def _with_values(tree: exp.Expr, parameters: Mapping[str, Any], today: date) -> exp.Expr:
    def with_parameter(node: exp.Expr) -> exp.Expr:
        return exp.Literal.string(parameters[node.name.removeprefix("$")]) if is_parameter(node) else node

    def with_date(node: exp.Expr) -> exp.Expr:
        if _is_relative_date(node):
            return exp.cast(exp.Literal.string(_date_of(node, today).isoformat()), "date")
        if isinstance(node, exp.Interval):
            raise ValueError("an INTERVAL must be added to CURRENT_DATE, or taken from it.")
        return node

    return tree.transform(with_parameter).transform(with_date)


def _date_of(node: exp.Expr, today: date) -> date:
    if isinstance(node, exp.CurrentDate):
        return today
    start = _date_of(node.this, today)
    if isinstance(node, exp.Paren):
        return start
    count, unit = _length_of(node.expression)
    count = -count if isinstance(node, exp.Sub) else count
    try:
        if unit in _DAYS_IN:
            return start + timedelta(days=count * _DAYS_IN[unit])
        year, month = divmod(start.year * 12 + start.month - 1 + count * _MONTHS_IN[unit], 12)
        return date(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))
    except (OverflowError, ValueError):
        raise ValueError("it gives a date before the year 1 or after 9999.") from None


def _length_of(node: exp.Expr) -> tuple[int, str]:
    amount = node.this if isinstance(node, exp.Interval) else node
    unit = node.text("unit").upper().removesuffix("S") if isinstance(node, exp.Interval) else "DAY"
    is_whole = isinstance(amount, exp.Literal) and re.fullmatch(r"-?[0-9]{1,9}", amount.name.strip())
    if not is_whole or unit not in _DAYS_IN | _MONTHS_IN:
        raise ValueError(
            "CURRENT_DATE takes a whole number of days, or an interval of days, weeks, months or years, as in "
            "CURRENT_DATE - INTERVAL '3 months'."
        )
    return int(amount.name), unit
