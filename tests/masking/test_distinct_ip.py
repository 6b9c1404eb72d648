from ipaddress import ip_address
from itertools import product

import pytest

from masking.step import MaskingStep
from tests.support.masks import mask, mask_one


def test_ipv4_is_as_without_the_option_also_in_hex():
    usual = mask_one("ip", "203.0.113.7")
    results = mask("ip", ["203.0.113.7", "::ffff:203.0.113.7", "CB007107"], distinct=True)
    assert results == [usual, f"::ffff:{usual}", f"{int(ip_address(usual)):08X}"]
    assert MaskingStep.parse({"technique": "ip", "distinct": True}).declaration.one_to_one


def test_ipv6_addresses_stay_different_addresses():
    addresses = [f"{network}::{host:x}" for network in ("fe80", "2001:db8") for host in range(1, 5000)]
    results = mask("ip", addresses, distinct=True)
    assert len({ip_address(result) for result in results}) == len(addresses)
    assert sum(old == new for old, new in zip(addresses, results, strict=True)) <= 1


def test_a_narrow_column_gets_addresses_that_fit():
    addresses = [".".join(octets) for octets in product(["0", "7", "10", "99", "100", "255"], repeat=4)]
    results = mask("ip", addresses, distinct=True, width=12)
    assert len({ip_address(result) for result in results}) == len(addresses)
    assert list(map(len, results)) == list(map(len, addresses))


@pytest.mark.parametrize("width", [None, 10])
def test_odd_spellings_stay_apart(width):
    shapes = ["1.1.1.{}", "1.1.1.0{}", "::{}", "::g{}", "c0a8{:04}", "C0A8{:04}", "v6-2001{:028X}", "host{}"]
    texts = [shape.format(number) for shape in shapes for number in range(1000)]
    assert len(set(mask("ip", texts, distinct=True, width=width))) == len(texts)


def test_hex_digits_stay_hex():
    original = "20010DB885A3000000008A2E03707334"
    result = mask_one("ip", original, distinct=True)
    assert int(result, 16) != int(original, 16)
    assert len(result) == 32
