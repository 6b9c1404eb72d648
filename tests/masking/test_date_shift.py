from datetime import date, timedelta

import pytest

from masking.columns import ColumnKind
from masking.errors import Unmaskable
from masking.step import MaskingStep
from tests.support.masks import mask, mask_one

DAY = date(2020, 1, 31)


def test_every_offset_but_zero_is_used():
    results = mask("date_shift", [str(DAY)] * 500, subjects=[str(n) for n in range(500)], days=3)
    assert {(date.fromisoformat(result) - DAY).days for result in results} == {-3, -2, -1, 1, 2, 3}


def test_a_subjects_dates_move_together_and_keep_their_time():
    first, second = mask("date_shift", ["2020-01-31", "2020-02-10 09:30:00.5+00"], subjects=["7", "7"])
    assert second == f"{date.fromisoformat(first) + timedelta(days=10)} 09:30:00.5+00"


@pytest.mark.parametrize(
    ("spelling", "order"),
    [
        ("%Y/%m/%d", None),
        ("%Y%m%d", None),
        ("%d.%m.%Y", None),
        ("%d %b %Y", None),
        ("%d-%b-%y", None),
        ("%B %d, %Y", None),
        ("%Y-%m-%dT10:15:00Z", None),
        ("%d/%m/%Y", "day_first"),
        ("%m/%d/%Y 3:05 PM", "month_first"),
    ],
)
def test_a_date_moves_alike_in_any_spelling_and_keeps_it(spelling, order):
    shifted = date.fromisoformat(mask_one("date_shift", str(DAY)))
    assert mask_one("date_shift", DAY.strftime(spelling), order=order) == shifted.strftime(spelling)


def test_an_ambiguous_spelling_is_not_guessed():
    with pytest.raises(Unmaskable, match="day_first or month_first"):
        mask_one("date_shift", "01/02/2024")


def test_placeholders_stay():
    placeholders = ["infinity", "-infinity", "9999-12-31", "0001-01-01 00:00:00"]
    assert mask("date_shift", placeholders) == placeholders


def test_far_dates_move_too():
    ancient, distant = mask("date_shift", ["0044-03-15 BC", "12000-06-15"], days=1)
    assert ancient in ("0044-03-14 BC", "0044-03-16 BC")
    assert distant in ("12000-06-14", "12000-06-16")


@pytest.mark.parametrize("text", ["2020-02-30", "2020-01-31 born to Ida Quill", "spring of 1974"])
def test_what_is_no_date_is_scrambled(text):
    result = mask_one("date_shift", text)
    assert len(result) == len(text)
    assert result[-4:] != text[-4:]


def test_a_spreadsheets_serial_number_moves_like_its_date():
    moved = date.fromisoformat(mask_one("date_shift", str(DAY))) - DAY
    assert mask_one("date_shift", "43861.5") == f"{43861 + moved.days}.5"


def test_an_unknown_month_or_day_is_taken_for_the_first():
    partial = ["1984-00-00", "1977-06-00 10:00:00", "0000-00-00"]
    whole = ["1984-01-01", "1977-06-01 10:00:00", "0000-00-00"]
    assert mask("date_shift", partial, kind=ColumnKind.DATE) == mask("date_shift", whole)
    assert mask("generalize", ["19770600"], to="year", form="yyyymmdd") == ["19770101"]


def test_by_value_ignores_whose_date_it_is():
    assert mask("date_shift", [str(DAY)] * 2, subjects=["1", "2"], by_value=True) == mask("date_shift", [str(DAY)] * 2)
    assert not MaskingStep.parse({"technique": "date_shift", "by_value": True}).declaration.has_subject
    with pytest.raises(ValueError, match="not both"):
        MaskingStep.parse({"technique": "date_shift", "by_value": True, "subject": "id"})
