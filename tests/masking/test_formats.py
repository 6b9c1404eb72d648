import base64
import hashlib
import re
from datetime import date
from ipaddress import ip_address
from typing import get_args

import bcrypt
import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from hypothesis import given
from hypothesis import strategies as st

from masking.columns import ColumnKind
from masking.errors import Unmaskable
from masking.step import MaskingStep
from masking.techniques import TECHNIQUES
from masking.words import Locale, us_places, words
from tests.support.masks import mask, mask_one


def luhn(number):
    digits = [int(sign) for sign in reversed(number) if sign.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10


def iban_remainder(iban):
    compact = iban.replace(" ", "")
    return int("".join(str(int(sign, 36)) for sign in compact[4:] + compact[:4])) % 97


@given(st.from_regex(r"[0-9]{13,19}|[0-9]{4}( [0-9]{4}){3}", fullmatch=True))
def test_a_card_keeps_its_issuer_and_its_validity(number):
    masked = mask_one("card", number)
    assert (masked[:6], len(masked), luhn(masked)) == (number[:6], len(number), luhn(number))
    assert masked != number


@given(st.from_regex(r"[0-9]{3}-[0-9]{3}-[0-9]{3}", fullmatch=True))
def test_a_sin_keeps_its_validity(number):
    assert luhn(mask_one("sin", number)) == luhn(number)


@pytest.mark.parametrize(
    "iban", ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "NO9386011117947", "FR1420041010050500013M02606"]
)
def test_an_iban_stays_valid_in_its_country(iban):
    masked = mask_one("iban", iban)
    assert (masked[:2], len(masked), iban_remainder(masked)) == (iban[:2], len(iban), 1)
    assert masked[4:] != iban[4:]


@given(st.ip_addresses())
def test_an_address_stays_one(address):
    assert ip_address(mask_one("ip", str(address))).version == address.version


@pytest.mark.parametrize(
    ("address", "start"), [("10.1.2.3", "10."), ("192.168.4.5", "192.168."), ("127.0.0.1", "127.")]
)
def test_a_private_address_stays_private(address, start):
    assert mask_one("ip", address).startswith(start)


@pytest.mark.parametrize("locale", get_args(Locale))
def test_names_and_addresses_in_each_locale(locale):
    title, upper, lower = mask("first_name", ["Ida", "IDA", "ida"], locale=locale)
    assert title in words("first_names", locale)
    assert (upper, lower) == (title.upper(), title.lower())
    for name in ("street_address", "city", "company", "last_name"):
        longest = max(map(len, mask(name, [f"Aa{n}" for n in range(5000)], locale=locale)))
        assert longest <= TECHNIQUES[name].min_width


@pytest.mark.parametrize(
    ("value", "options", "masked"),
    [
        ("529-41-8836", {}, "#######8836"),
        ("529-41-8836", {"punctuation": "keep", "char": "X"}, "XXX-XX-8836"),
        ("4111111111111111", {"visible_start": 6}, "411111######1111"),
        ("8836", {}, "####"),
    ],
)
def test_partial(value, options, masked):
    assert mask_one("partial", value, **options) == masked


def test_a_short_format_leaves_no_tail():
    masked = mask_one("format", "KP-204719938", format="AA+D")
    assert re.fullmatch(r"[A-Za-z]{2}-[0-9]{9}", masked)
    assert masked[4:] != "04719938"


def test_format_filters():
    assert re.fullmatch("[xy]{2}-[xy]{3}", mask_one("format", "KP-204", mask_except="-", use_only="xy"))
    assert re.fullmatch("KP-[0-9]04", mask_one("format", "KP-204", format="DDDDDD", mask_only="2"))


def test_regex_masks_matches_as_their_own_columns_would():
    found, other = mask("regex", ["to ida@north.test, soon", "nothing here"], pattern=r"\w+@[\w.]+", then="email")
    assert found == f"to {mask_one('email', 'ida@north.test')}, soon"
    assert other != "nothing here"


def test_a_backtracking_pattern_ends():
    assert mask_one("regex", "a" * 5000 + "!", pattern="^(a+)+$", otherwise="nullify") is None


def test_testers_can_log_in():
    hashes = [
        bcrypt.hashpw(b"real", bcrypt.gensalt(4)).decode(),
        "pbkdf2_sha256$9$salt$" + base64.b64encode(bytes(32)).decode(),
        "0" * 64,
    ]
    crypt, pbkdf2, sha = mask("password", hashes, password="let-me-in")
    assert bcrypt.checkpw(b"let-me-in", crypt.encode())
    assert PBKDF2PasswordHasher().verify("let-me-in", pbkdf2)
    assert sha == hashlib.sha256(b"let-me-in").hexdigest()


@given(st.lists(st.integers(0, 1000), min_size=1))
def test_noise_is_bounded_and_always_moves(numbers):
    masked = map(int, mask("noise", [*map(str, numbers)], kind=ColumnKind.INTEGER, amount=20, min=0, max=1000))
    assert all(0 < abs(new - old) <= 20 and 0 <= new <= 1000 for old, new in zip(numbers, masked, strict=True))


def test_noise_keeps_a_number_s_spelling():
    assert re.fullmatch(r"€ 1[0-9]{3},[0-9]{2}", mask_one("noise", "€ 1500,25"))
    with pytest.raises(Unmaskable, match="two ways"):
        mask_one("noise", "1,234")


def test_results_have_the_decimals_that_the_options_need():
    assert mask_one("range", "5", min=0.1, max=0.2) in ("0.1", "0.2")
    assert mask_one("generalize", "9", to="bucket", size=2.5) == "7.5"
    assert 0.9 <= float(mask_one("noise", "1", kind=ColumnKind.FLOAT)) <= 1.1


def test_a_pattern_that_matches_no_character_fails():
    with pytest.raises(Unmaskable, match="between characters"):
        mask_one("regex", "Ida Quill", pattern=r"\b")


def test_range_reaches_both_ends():
    assert set(mask("range", [*map(str, range(200))], min=1, max=5)) == set("12345")
    assert date.fromisoformat(mask_one("range", "1984-03-17", min="2001-01-01", max="2001-12-31")).year == 2001


@pytest.mark.parametrize(
    ("value", "options", "masked"),
    [
        ("52399", {"to": "bucket", "size": 1000}, "52000"),
        ("17.03.1984", {"to": "year"}, "01.01.1984"),
        ("March 17, 1984", {"to": "month"}, "March 1, 1984"),
        ("1921-03-17", {"to": "year", "not_before": 1940}, "1940-01-01"),
        ("45402-1234", {"to": "zip3"}, "45400"),
        ("03601", {"to": "zip3"}, "00000"),
        ("97", {"to": "age"}, "90"),
        ("89", {"to": "age"}, "89"),
    ],
)
def test_generalize(value, options, masked):
    assert mask_one("generalize", value, **options) == masked


def test_dependent_columns_take_one_row():
    row = {"town": [f"Town{n}" for n in range(50)]}
    columns = [
        mask("substitute", ["A"] * 50, row=row, dictionary="us_places", column=name, by="town")
        for name in ("state", "zip")
    ]
    cities = mask("substitute", row["town"], dictionary="us_places", column="city")
    assert set(zip(cities, *columns, strict=True)) <= set(us_places().rows())


def test_a_domain_is_a_key_space_of_its_own():
    assert len({mask_one("key", "48213377", **domain) for domain in ({}, {"domain": "a"}, {"domain": "b"})}) == 3


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"technique": "format", "format": "AAZ"}, "at character 3"),
        ({"technique": "regex", "pattern": "ab(?=c)"}, "at character 3"),
        ({"technique": "json", "paths": {"$.a[x]": "keep"}}, "at character 4"),
        ({"technique": "expression", "sql": "'a' || MAX(b)"}, "line 1, character 8"),
        ({"technique": "expression", "sql": "a ||\n'b"}, "line 2, character 1"),
        ({"technique": "case", "when": [{"if": "a = 1", "then": "emial"}]}, "when.0.then: There is no technique emial"),
        ({"technique": "noise", "amount": 1, "percent": 1}, "not both"),
    ],
)
def test_a_bad_option_is_refused_with_its_place(rule, said):
    with pytest.raises(ValueError, match=re.escape(said)):
        MaskingStep.parse(rule)
