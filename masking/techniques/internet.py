from ipaddress import ip_network
from string import ascii_lowercase

import numpy as np
import polars as pl

from masking.arrays import Characters, where
from masking.columns import ColumnKind
from masking.context import Context
from masking.info_types import InfoType
from masking.permutations import permute
from masking.shapes import random_text, scramble
from masking.technique import TEXT_ONLY, Options, Technique

_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_IPV4 = rf"^(?:::[fF]{{4}}:)?{_OCTET}(?:\.{_OCTET}){{3}}(?:/[0-9]{{1,3}})?$"
_IPV6 = r"^[0-9A-Fa-f]{0,4}(?::[0-9A-Fa-f]{0,4}){2,7}(?:/[0-9]{1,3})?$"
_NETWORKS = (
    "0.0.0.0/32 0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 "
    "128.0.0.0/2 224.0.0.0/4"
)
_BANDS = np.array(
    sorted({2**32, *(edge for net in map(ip_network, _NETWORKS.split()) for edge in (int(net[0]), int(net[-1]) + 1))})
)
_WIDEST_IPV4 = len("255.255.255.255")
_OCTETS = [str(number) for number in range(256)]
_HEX = np.frombuffer(b"123456789abcdef", np.uint8)


def mask_ip(values: pl.Series, options: Options, context: Context) -> pl.Series:
    def mask_plain(addresses: pl.Series) -> pl.Series:
        octets = addresses.str.split_exact(".", 3).struct.unnest().cast(pl.Int64).to_numpy()
        numbers = octets @ (256 ** np.arange(3, -1, -1))
        band = np.searchsorted(_BANDS, numbers, side="right") - 1
        masked = _BANDS[band] + permute(context.key, numbers - _BANDS[band], np.diff(_BANDS)[band]).astype(np.int64)
        parts = [pl.lit(pl.Series(_OCTETS).gather(masked >> shift & 255)) for shift in (24, 16, 8, 0)]
        return pl.select(pl.concat_str(parts, separator=".")).to_series()

    def mask_dressed(addresses: pl.Series) -> pl.Series:
        parts = addresses.str.extract_groups("^(?P<before>.*:|)(?P<address>[^/]*)(?P<after>.*)$").struct.unnest()
        return parts["before"] + mask_plain(parts["address"]) + parts["after"]

    def mask_ipv4(addresses: pl.Series) -> pl.Series:
        return where(addresses, addresses.str.contains("[:/]"), mask_dressed, mask_plain)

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
    return where(values, is_ipv4, mask_ipv4, mask_others)


_URL = r"(?s)^(?P<scheme>(?i:https?|ftps?|wss?)://|)(?P<host>[^/?#\s]+\.[^/?#\s]+)(?P<rest>[/?#].*|)$"
_HOST_LETTERS, _DOMAIN = 8, ".example"
_SHORTEST_URL = len("https://") + _HOST_LETTERS + len(_DOMAIN)


def mask_url(values: pl.Series, options: Options, context: Context) -> pl.Series:
    def invent(urls: pl.Series) -> pl.Series:
        parts, key = urls.str.extract_groups(_URL).struct.unnest(), context.key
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
    leaves=r"^[^\p{L}\p{N}]*$|^0\.0\.0\.0|^[0-9a-fA-F]*::[0-9a-f]?(?:/[0-9]+)?$",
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
