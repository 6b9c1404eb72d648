"""Declares `ip` and `url`, which mask IP addresses and web addresses."""

from ipaddress import ip_network
from string import ascii_lowercase
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from masking.alphabets import hexadecimal_alphabets
from masking.arrays import Array, Characters, where
from masking.columns import TEXT_ONLY, ColumnKind
from masking.context import Context
from masking.info_types import InfoType
from masking.keys import KeyMaterial
from masking.options import BaseOptions, KeyedOptions
from masking.permutations import permute
from masking.shapes import permute_shape_avoiding, permute_within, random_text, scramble
from masking.technique import Technique

_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_IPV4 = rf"^(?:::[fF]{{4}}:)?{_OCTET}(?:\.{_OCTET}){{3}}(?:/[0-9]{{1,3}})?$"
_IPV6 = r"^[0-9A-Fa-f]{0,4}(?::[0-9A-Fa-f]{0,4}){2,7}(?:/[0-9]{1,3})?$"
# Without leading zeros, which would give two spellings one result.
_PLAIN_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_PLAIN_IPV4 = rf"^(?:::(?:[fF]{{4}}:)?)?{_PLAIN_OCTET}(?:\.{_PLAIN_OCTET}){{3}}(?:/[0-9]{{1,3}})?$"
_HEX_IPV4 = "^[0-9A-F]{8}$"
_OTHER_HEX = f"{_IPV6}|^[0-9A-Fa-f]{{8}}$|^(?:v6-)?[0-9A-Fa-f]{{32}}$"
_HEX_PARTS = "^(?P<first>[^:]*:|v6-.{4}|)(?P<rest>[^/]*)(?P<after>.*)$"
_UNCHANGED = r"^[^\p{L}\p{N}]*$|^0\.0\.0\.0|^[0-9a-fA-F]*::[0-9a-f]?(?:/[0-9]+)?$"
_NETWORKS = (
    "0.0.0.0/32 0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 "
    "128.0.0.0/2 224.0.0.0/4"
)
_BANDS = np.array(
    sorted({2**32, *(edge for net in map(ip_network, _NETWORKS.split()) for edge in (int(net[0]), int(net[-1]) + 1))})
)
_WIDEST_IPV4 = len("255.255.255.255")
_OCTETS = [str(number) for number in range(256)]
_OCTET_BANDS = np.array([0, 10, 100, 256])
_SHIFTS = np.array([24, 16, 8, 0])
_HEX = np.frombuffer(b"123456789abcdef", np.uint8)


class IpOptions(KeyedOptions, frozen=True):
    distinct: bool | None = Field(
        default=None,
        description="One-to-one, so that the column may be unique. It also reads addresses of 8 or 32 hex digits.",
    )

    def in_words(self) -> str:
        return "Different addresses stay different." if self.distinct else ""

    def traits(self) -> dict[str, Any]:
        if not self.distinct:
            return {}
        return {
            "one_to_one": True,
            "reveals": "The class or private range of an IPv4 address; the first group of an IPv6 one, and where it "
            "has zeros, other digits and letters.",
            "unchanged_pattern": rf"{_UNCHANGED}|^v6-.{{4}}0+$|^[0:]+$|^[0-9a-fA-F]*:[0:]+(?:/[0-9]+)?$",
        }


def _mask_numbers(numbers: Array, key: KeyMaterial) -> Array:
    band = np.searchsorted(_BANDS, numbers, side="right") - 1
    masked: Array = _BANDS[band] + permute(key, numbers - _BANDS[band], np.diff(_BANDS)[band]).astype(np.int64)
    return masked


def _mask_within_lengths(numbers: Array, key: KeyMaterial) -> Array:
    """Mask IPv4 addresses so that each octet keeps its number of digits, and the result fits a narrow column."""
    octets = numbers[:, None] >> _SHIFTS & 255
    band = np.searchsorted(_OCTET_BANDS, octets, side="right") - 1
    starts = _OCTET_BANDS[band]
    sizes = np.diff(_OCTET_BANDS)[band]
    weights = np.cumprod(sizes, axis=1) // sizes
    packed = permute(key, ((octets - starts) * weights).sum(axis=1), sizes.prod(axis=1)).astype(np.int64)
    masked: Array = ((starts + packed[:, None] // weights % sizes) << _SHIFTS).sum(axis=1)
    return masked


def _mask_ipv4(values: pl.Series, context: Context) -> pl.Series:
    def mask_plain(addresses: pl.Series) -> pl.Series:
        octets = addresses.str.split_exact(".", 3).struct.unnest().cast(pl.Int64).to_numpy()
        mask = _mask_within_lengths if context.narrow else _mask_numbers
        masked = mask(octets @ (1 << _SHIFTS), context.key)
        parts = [pl.lit(pl.Series(_OCTETS).gather(masked >> shift & 255)) for shift in _SHIFTS]
        return pl.select(pl.concat_str(parts, separator=".")).to_series()

    def mask_with_affixes(addresses: pl.Series) -> pl.Series:
        parts = addresses.str.extract_groups("^(?P<before>.*:|)(?P<address>[^/]*)(?P<after>.*)$").struct.unnest()
        return parts["before"] + mask_plain(parts["address"]) + parts["after"]

    return where(values, values.str.contains("[:/]"), mask_with_affixes, mask_plain)


def _mask_distinct(values: pl.Series, context: Context) -> pl.Series:
    """Mask addresses one to one. Each way of writing an address maps to itself, so no two ways share a result."""

    def mask_hex_ipv4(addresses: pl.Series) -> pl.Series:
        masked = _mask_numbers(addresses.str.to_integer(base=16).to_numpy(), context.key)
        digits = masked.astype(">u4").tobytes().hex().upper().encode()
        return Characters(np.frombuffer(digits, np.uint8), np.full(len(masked), 8)).to_series()

    def mask_hex(addresses: pl.Series) -> pl.Series:
        parts = addresses.str.extract_groups(_HEX_PARTS).struct.unnest()
        masked = permute_within(parts["rest"], context.key, hexadecimal_alphabets())
        return parts["first"] + masked + parts["after"]

    def mask_unread(texts: pl.Series) -> pl.Series:
        known = f"{_PLAIN_IPV4}|{_HEX_IPV4}|{_OTHER_HEX}"
        return permute_shape_avoiding(texts, context.key, lambda text: text.str.contains(known), context.code_page)

    def mask_ipv6(texts: pl.Series) -> pl.Series:
        return where(texts, texts.str.contains(_OTHER_HEX), mask_hex, mask_unread)

    def mask_others(texts: pl.Series) -> pl.Series:
        return where(texts, texts.str.contains(_HEX_IPV4), mask_hex_ipv4, mask_ipv6)

    return where(values, values.str.contains(_PLAIN_IPV4), lambda some: _mask_ipv4(some, context), mask_others)


def mask_ip(values: pl.Series, options: IpOptions, context: Context) -> pl.Series:
    if options.distinct:
        return _mask_distinct(values, context)

    def mask_ipv6(addresses: pl.Series) -> pl.Series:
        parts = addresses.str.extract_groups("^(?P<first>[^:]*)(?P<rest>[^/]*)(?P<after>.*)$").struct.unnest()
        text = Characters.of(parts["rest"])
        drawn = _HEX[context.key.stream(context.key.digest(addresses.str.to_lowercase()), text.lengths) % len(_HEX)]
        return (
            parts["first"]
            + Characters(np.where(text.points == ord(":"), text.points, drawn), text.lengths).to_series()
            + parts["after"]
        )

    def mask_others(others: pl.Series) -> pl.Series:
        return where(others, others.str.contains(_IPV6), mask_ipv6, lambda unread: scramble(unread, context.key))

    is_ipv4 = values.str.contains(_IPV4) & (not context.narrow)
    return where(values, is_ipv4, lambda some: _mask_ipv4(some, context), mask_others)


_URL = r"(?s)^(?P<scheme>(?i:https?|ftps?|wss?)://|)(?P<host>[^/?#\s]+\.[^/?#\s]+)(?P<rest>[/?#].*|)$"
_HOST_LETTERS = 8
_DOMAIN = ".example"
_SHORTEST_URL = len("https://") + _HOST_LETTERS + len(_DOMAIN)


def mask_url(values: pl.Series, options: BaseOptions, context: Context) -> pl.Series:
    def invent(urls: pl.Series) -> pl.Series:
        parts = urls.str.extract_groups(_URL).struct.unnest()
        key = context.key
        hosts = random_text(
            key,
            key.digest(parts["host"].str.to_lowercase()),
            np.full(len(urls), _HOST_LETTERS),
            ascii_lowercase.encode(),
        )
        rest = scramble(parts["rest"], key).str.replace_all("%", "-", literal=True)
        return (parts["scheme"] + hosts + _DOMAIN + rest).str.head(pl.lit(urls.str.len_chars().clip(_SHORTEST_URL)))

    return where(
        values, values.str.contains(_URL) & (not context.narrow), invent, lambda others: scramble(others, context.key)
    )


IP = Technique(
    name="ip",
    summary="Gives another IP address of the same class. A private one stays private.",
    reveals="The class or private range of an IPv4 address; the first group and the shape of an IPv6 one.",
    example="203.0.113.7",
    accepts=frozenset({ColumnKind.TEXT, ColumnKind.IP_ADDRESS}),
    min_width=_WIDEST_IPV4,
    info_type=InfoType.IP_ADDRESS,
    options=IpOptions,
    unchanged_pattern=_UNCHANGED,
    mask=mask_ip,
)
URL = Technique(
    name="url",
    summary="Gives another web address, at a reserved domain that leads nowhere.",
    reveals="The protocol, the shape of the path, and which addresses share a host.",
    example="https://northmail.test/~ida?id=7",
    accepts=TEXT_ONLY,
    min_width=_SHORTEST_URL,
    info_type=InfoType.URL,
    mask=mask_url,
)
