import re
import uuid
from itertools import product
from string import ascii_uppercase

import pytest

from masking.columns import ColumnKind
from masking.errors import Unmaskable
from tests.support.masks import mask, mask_one

TYPES = [(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 24, 32, 64)] + [
    (0, 2**bits - 1) for bits in (8, 16, 24, 32, 64)
]


def mask_numbers(numbers):
    return [int(result) for result in mask("key", map(str, numbers), kind=ColumnKind.INTEGER)]


def test_small_numbers_are_permuted_and_none_but_zero_stays():
    numbers = range(-70_000, 70_001)
    results = mask_numbers(numbers)
    assert len(set(results)) == len(numbers)
    assert [old for old, new in zip(numbers, results, strict=True) if old == new] == [0]


def test_a_band_that_uses_ff1_is_permuted_whole():
    band = range(2**23, 10**7)
    assert sorted(mask_numbers(band)) == list(band)


def test_a_number_fits_every_type_that_its_original_fits():
    edges = [sign * edge for sign in (1, -1) for edge in [*(2**n for n in range(70)), *(10**n for n in range(30))]]
    numbers = sorted({edge + step for edge in edges for step in range(-20, 21)})
    results = mask_numbers(numbers)
    assert len(set(results)) == len(numbers)
    for old, new in zip(numbers, results, strict=True):
        assert (len(str(old)), old < 0) == (len(str(new)), new < 0)
        assert [low <= old <= high for low, high in TYPES] == [low <= new <= high for low, high in TYPES]


def test_a_sequence_keeps_room():
    assert max(mask_numbers(range(10**9, 10**9 + 1000))) < 2**30


def test_spellings_of_a_number_stay_apart_but_agree():
    number = mask_one("key", "7")
    assert mask("key", ["007", "7.00", "-0"]) == [f"00{number}", f"{number}.00", "-0"]


def test_fractions_in_a_numeric_column_are_refused():
    with pytest.raises(Unmaskable, match="not whole"):
        mask("key", ["1", "2.5"], kind=ColumnKind.DECIMAL)


def test_fractions_in_text_collide_with_no_whole_number():
    originals = [f"{whole}.{part}" for whole in range(10, 100) for part in range(10)]
    assert len(set(mask("key", originals))) == len(originals)


def test_uuids_keep_version_variant_and_case():
    originals = [uuid.UUID(int=n * 7919, version=version) for n in range(500) for version in (1, 4)]
    results = [uuid.UUID(result) for result in mask("key", map(str, originals), kind=ColumnKind.UUID)]
    assert len(set(results) | set(originals)) == 2 * len(originals)
    assert [(u.version, u.variant) for u in results] == [(u.version, u.variant) for u in originals]
    text = "5d0c7a1e-93b4-4f62-8a17-c2e49b6d3f08"
    assert mask_one("key", text.upper()) == mask_one("key", text).upper()


@pytest.mark.parametrize("prefix", ["", "AB-12", "a much longer code, far past sixty-three bits: "])
def test_codes_keep_their_shape(prefix):
    originals = [f"{prefix}{a}{b}/{n}" for a, b, n in product(ascii_uppercase, ascii_uppercase, range(10))]
    results = mask("key", originals)

    def shape(text):
        return re.sub("[A-Z]", "A", re.sub("[a-z]", "a", re.sub("[0-9]", "0", text)))

    assert len(set(results)) == len(originals)
    assert set(map(shape, results)) == {shape(originals[0])}
    assert len({result[:2] for result in results}) > 20, "a shared prefix shows through"


def test_codes_that_differ_in_case_alone_still_do():
    lower, upper = mask("key", ["ärger-жук-ab12", "ÄRGER-ЖУК-AB12"])
    assert lower != upper == lower.upper()
