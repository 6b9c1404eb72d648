"""Phone numbers, SSNs, cards and dates in columns of numbers."""

from datetime import UTC, datetime

import pytest

from masking.columns import ColumnKind, ColumnType
from masking.errors import Unmaskable
from masking.step import MaskingStep
from tests.support.masks import mask, mask_one

INT = {"kind": ColumnKind.INTEGER, "limit": 2**31}
BIGINT = {"kind": ColumnKind.INTEGER, "limit": 2**63}
FORMS = {
    "unix_seconds": lambda moment: str(int(moment.timestamp())),
    "unix_milliseconds": lambda moment: str(int(moment.timestamp()) * 1000),
    "yyyymmdd": lambda moment: f"{moment:%Y%m%d}",
    "yyyymmddhhmmss": lambda moment: f"{moment:%Y%m%d%H%M%S}",
}


def incompatibilities(column, **rule):
    return " ".join(MaskingStep.parse(rule).incompatibilities(ColumnType(**column)))


@pytest.mark.parametrize(
    ("name", "text"),
    [("phone", "(617) 555-0142"), ("phone", "030 1234567"), ("ssn", "029-41-8836"), ("card", "4111 1111 1111 1111")],
)
def test_a_number_agrees_with_its_text(name, text):
    def number(written):
        return str(int("".join(filter(str.isdigit, written))))

    assert mask_one(name, number(text), **BIGINT) == number(mask_one(name, text))


@pytest.mark.parametrize("name", ["phone", "ssn", "card"])
def test_numbers_stay_distinct_and_fit(name):
    starts = [-(2**63), -500, 999_500, 999_999_500, 10**12 - 500, 10**18 - 500, 2**63 - 1000]
    numbers = [str(start + step) for start in starts for step in range(1000)]
    results = mask(name, numbers, **BIGINT)
    assert len({int(result) for result in results}) == len(numbers)
    assert all(-(2**63) <= int(result) < 2**63 for result in results)
    assert results[numbers.index("0")] == "0"


def test_columns_that_cannot_hold_the_results_are_refused():
    assert "key always fits" in incompatibilities(INT, technique="phone")
    assert "key always fits" in incompatibilities(INT, technique="card")
    assert not incompatibilities(INT, technique="ssn")
    assert "decimals" in incompatibilities({"kind": ColumnKind.DECIMAL, "scale": 2}, technique="ssn")
    with pytest.raises(Unmaskable, match="not whole"):
        mask("ssn", ["1.5"], kind=ColumnKind.DECIMAL)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("column", [BIGINT, {}])
@pytest.mark.parametrize(
    ("name", "options"),
    [("date_shift", {"subjects": ["a", "b", "c", "d"]}), ("date_shift", {}), ("generalize", {"to": "month"})],
)
def test_a_date_agrees_in_every_form(form, column, name, options):
    def written(texts):
        return [text and FORMS[form](datetime.fromisoformat(text).replace(tzinfo=UTC)) for text in texts]

    dates = [None, "1954-03-17 23:30:05", "2024-02-29 00:00:00"]
    expected = mask(name, [None, *dates], kind=ColumnKind.DATE, **options)[1:]
    assert mask(name, ["0", *written(dates)], form=form, **column, **options) == ["0", *written(expected)]


@pytest.mark.parametrize(("time", "lowest", "limit"), [(2**31 - 1, -(2**31), 2**31), (5, 0, 2**32)])
def test_a_unix_time_stays_in_its_type(time, lowest, limit):
    subjects = [str(number) for number in range(50)]
    column = {"kind": ColumnKind.INTEGER, "limit": limit}
    results = mask("date_shift", [str(time)] * 50, form="unix_seconds", subjects=subjects, **column)
    assert all(lowest <= int(result) < limit and abs(int(result) - time) >= 86400 for result in results)


@pytest.mark.parametrize("form", FORMS)
def test_a_number_that_is_no_date_is_scrambled_and_fits(form):
    numbers = [str(2**63 - 1 - step) for step in range(50)]
    results = mask("date_shift", numbers, form=form, **BIGINT)
    assert not set(results) & set(numbers)
    assert max(map(int, results)) < 2**63


def test_a_date_in_a_number_needs_a_form_that_fits():
    assert "needs a form" in incompatibilities(INT, technique="date_shift")
    assert "needs a form" in incompatibilities(INT, technique="generalize", to="year")
    assert "too small" in incompatibilities(INT, technique="date_shift", form="unix_milliseconds")
    assert "not for date" in incompatibilities({"kind": ColumnKind.DATE}, technique="date_shift", form="yyyymmdd")
    assert not incompatibilities(INT, technique="generalize", to="year", form="yyyymmdd")
    assert not incompatibilities(INT, technique="generalize", to="age")
