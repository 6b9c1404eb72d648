import re
import unicodedata

import pytest

from masking.columns import ColumnKind
from masking.words import words
from tests.support.masks import mask, mask_one


@pytest.mark.parametrize(("technique", "word_list"), [("first_name", "first_names"), ("last_name", "last_names")])
@pytest.mark.parametrize("width", [None, 5])
def test_no_name_becomes_itself(technique, word_list, width):
    names = words(word_list)
    assert all(old != new and new in names for old, new in zip(names, mask(technique, names, width=width), strict=True))


def test_names_keep_their_letter_case_and_ignore_how_accents_are_stored():
    name = mask_one("first_name", "Zoë")
    assert mask("first_name", ["ZOË", "zoë", unicodedata.normalize("NFD", "Zoë")]) == [name.upper(), name.lower(), name]


def test_a_full_name_agrees_with_its_parts():
    first, last = mask_one("first_name", "Ida"), mask_one("last_name", "Quill")
    assert mask("full_name", ["Ida Quill", "Ida M. Quill", "Quill, Ida"]) == [f"{first} {last}"] * 2 + [
        f"{last}, {first}"
    ]


@pytest.mark.parametrize(
    ("width", "shape"), [(None, r"[a-z]+\.[a-z]+\.\w{10}@example\.(com|net|org)"), (24, r"[a-z.]+@x\.test")]
)
def test_addresses_are_distinct_and_at_reserved_domains(width, shape):
    results = mask("email", (f"u{n}@x.org" for n in range(200_000)), width=width)
    assert len(set(results)) == len(results)
    assert all(re.fullmatch(shape, result) for result in results[:1000])


@pytest.mark.parametrize("width", [None, 24, 12])
def test_spellings_of_an_address_stay_apart_but_match_without_case(width):
    spellings = ["ida.q@x.org", "Ida.q@x.org", "Ida.Q@x.org", "IDA.Q@x.org", "IDA.Q@X.ORG", "ida.q@X.org"]
    results = mask("email", spellings, width=width)
    assert len(set(results)) == len(spellings)
    assert len({result.lower() for result in results}) == 1


def test_a_malformed_address_is_scrambled():
    assert re.fullmatch(r"(?!ida)[a-z]{3} [a-z]{2} [a-z]{9}", mask_one("email", "ida at northmail"))


def test_a_phone_number_masks_alike_however_it_is_written():
    plain, *others = mask("phone", ["6175550142", "(617) 555-0142", "+1 617 555 0142"])
    assert others == [f"({plain[:3]}) {plain[3:6]}-{plain[6:]}", f"+1 {plain[:3]} {plain[3:6]} {plain[6:]}"]
    abroad, at_home = mask("phone", ["+44 20 7946 0958", "020 7946 0958"])
    assert abroad == f"+44 {at_home[1:]}" != "+44 20 7946 0958"


def test_north_american_numbers_stay_valid_and_distinct():
    results = mask("phone", (f"415{2_000_000 + n}" for n in range(100_000)))
    assert len(set(results)) == len(results)
    assert all(re.fullmatch(r"[2-9]\d\d[2-9]\d{6}", result) for result in results)


def test_ssns_are_distinct_and_as_valid_as_they_were():
    valid = re.compile(r"(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}")
    originals = [
        f"{area:03}-{group:02}-{serial:04}"
        for area in range(1000)
        for group in (0, 1, 99)
        for serial in (0, 1, 2, 9999)
    ]
    results = mask("ssn", originals)
    assert len(set(results)) == len(originals)
    assert [bool(valid.fullmatch(result)) for result in results] == [bool(valid.fullmatch(old)) for old in originals]


def test_a_street_address_looks_like_one():
    assert re.fullmatch(r"\d{1,4} [A-Z][a-z]+ [A-Z][a-z]+", mask_one("street_address", "7 Cindermoss Close"))


def test_scramble_never_returns_its_original():
    singles = list("abcdefghijklmnopqrstuvwxyzABC0123456789")
    assert all(
        old != new and old.isdigit() == new.isdigit()
        for old, new in zip(singles, mask("scramble", singles), strict=True)
    )


def test_a_scrambled_fraction_stays_one():
    small, special = mask("scramble", ["-0.12345", "NaN"], kind=ColumnKind.DECIMAL)
    assert re.fullmatch(r"-0\.(?!12345)\d{5}", small)
    assert special == "NaN"
