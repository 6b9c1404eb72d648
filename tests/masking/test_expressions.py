import pytest

from masking.errors import Unmaskable
from masking.step import MaskingStep
from tests.support.masks import mask, mask_one

ROW = {"n": ["7"], "price": ["12.50"], "born": ["1984-03-17"], "kind": [" SSN "], "gone": [None], "odd name": ["x"]}


@pytest.mark.parametrize(
    ("sql", "result"),
    [
        ("SUBSTR(value, 2, 3)", "ASK"),
        ("SUBSTR(value, 0, 2)", "MA"),
        ("SUBSTR(value, -2)", "ED"),
        ("SUBSTRING(value FROM 2 FOR 3)", "ASK"),
        ("LEFT(value, 1) || RIGHT(value, 1)", "MD"),
        ("'X-' || gone", None),
        ("CONCAT('X-', gone)", "X-"),
        ("COALESCE(gone, TRIM(kind))", "SSN"),
        ("TRIM(LEADING 'M' FROM value)", "ASKED"),
        ("INITCAP(value)", "Masked"),
        ("LPAD(n, 3, '0')", "007"),
        ("REPLACE(value, 'ASK', 'OV')", "MOVED"),
        ("SPLIT_PART(born, '-', 2)", "03"),
        ("POSITION('S' IN value)", "3"),
        ("price * 2 + n", "32"),
        ("n / 2", "3.5"),
        ("n / 0", None),
        ("-n % 4", "-3"),
        ("ROUND(price)", "13"),
        ("CAST(price AS int)", "13"),
        ("n::text || 'th'", "7th"),
        ("EXTRACT(YEAR FROM born) || '-01-01'", "1984-01-01"),
        ("MONTH(born)", "3"),
        ("CAST(born AS date) + 15", "1984-04-01"),
        ("CASE WHEN n > 10 THEN 'big' ELSE 'small' END", "small"),
        ("CASE TRIM(kind) WHEN 'SSN' THEN 'yes' END", "yes"),
        ("CASE WHEN n NOT IN (1, 2) AND n BETWEEN 5 AND 9 THEN 'yes' END", "yes"),
        ("CASE WHEN value NOT LIKE 'M_S%' THEN 'no' WHEN value ILIKE 'm%' THEN 'yes' END", "yes"),
        ("CASE WHEN gone IS NOT NULL THEN 'no' WHEN gone = 'a' THEN 'no' ELSE 'yes' END", "yes"),
        ('UPPER("odd name")', "X"),
    ],
)
def test_results(sql, result):
    assert mask_one("expression", "MASKED", row=ROW, sql=sql) == result


@pytest.mark.parametrize(
    "sql",
    [
        "(SELECT 1)",
        "a IN (SELECT b FROM c)",
        "SUM(a)",
        "LAG(a) OVER ()",
        "RANDOM()",
        "t.a",
        "read_csv('x')",
        "a; DROP TABLE b",
        "*",
        "",
        "(" * 500 + "a" + ")" * 500,
    ],
)
def test_what_is_not_row_wise_is_refused(sql):
    with pytest.raises(ValueError, match=r"^sql: "):
        MaskingStep.parse({"technique": "expression", "sql": sql})


def test_the_first_condition_that_holds_counts():
    when = [{"if": "n > 5", "then": "nullify"}, {"if": "n > 1", "then": {"technique": "constant", "value": "c"}}]
    row = {"n": ["10", "2", None]}
    assert mask("case", "abc", row=row, when=when, **{"else": {"technique": "constant", "value": "e"}}) == [
        None,
        "c",
        "e",
    ]
    with pytest.raises(Unmaskable, match="none of its rule's conditions"):
        mask("case", "abc", row=row, when=when)


@pytest.mark.parametrize(
    ("condition", "cell"), [("x < 18", "17 years"), ("YEAR(x) > 2008", "17.03.2010"), ("x = true", "ja")]
)
def test_an_unreadable_cell_never_falls_through_to_keep(condition, cell):
    with pytest.raises(Unmaskable, match="cannot work out") as refused:
        mask("case", "a", row={"x": [cell]}, when=[{"if": condition, "then": "nullify"}], **{"else": "keep"})
    assert cell not in str(refused.value)


@pytest.mark.parametrize(
    "sql",
    [
        "CASE WHEN x LIKE 'n%' THEN 'no' WHEN x > 1 THEN x * 2 END",
        "CASE WHEN x NOT LIKE 'n%' AND x > 1 THEN x * 2 WHEN x <> '' THEN 'no' END",
    ],
)
def test_an_earlier_test_sets_rows_aside(sql):
    assert mask("expression", "abc", row={"x": ["n/a", "4", ""]}, sql=sql) == ["no", "8", None]


def test_deep_rules_are_refused():
    rule = "scramble"
    for _ in range(6):
        rule = {"technique": "regex", "pattern": "a", "then": rule}
    with pytest.raises(ValueError, match="nested more than 5"):
        MaskingStep.parse(rule)
