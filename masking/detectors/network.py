"""Detects network addresses, web addresses, and the ids that other services give their users."""

import polars as pl

from masking.columns import TEXT_ONLY, ColumnKind
from masking.detector import BOUNDARY, Detector, Likelihood, Pattern
from masking.info_types import InfoType

_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_HEX = "[0-9A-Fa-f]"
_PATH = r"""[^\s<>"']*[^\s<>"'.,;:!?)\]]"""


def _is_ipv6(found: pl.Series) -> pl.Series:
    is_short = (found.str.count_matches("::") == 1) & found.str.contains("[0-9]") & (found.str.len_bytes() > 6)
    return is_short | ((found.str.count_matches(":") == 7) & found.str.contains(f"{_HEX}{{3}}"))


DETECTORS = [
    Detector(
        InfoType.IP_ADDRESS,
        r"ip(?: ?v ?[46])?(?: ?addr\w*)?|remote addr\w*",
        "ip",
        (
            Pattern(rf"{BOUNDARY}{_OCTET}(?:\.{_OCTET}){{3}}{BOUNDARY}", Likelihood.POSSIBLE),
            Pattern(rf"{BOUNDARY}{_HEX}{{1,4}}(?:::?{_HEX}{{1,4}}){{1,7}}{BOUNDARY}", valid=_is_ipv6),
        ),
        context="ip|address|host|from",
        against="version|v|release|build|section|firmware",
        kinds=frozenset({ColumnKind.TEXT, ColumnKind.IP_ADDRESS, ColumnKind.INTEGER}),
    ),
    Detector(
        InfoType.GENERIC_ID, r"^(?:uid|sub|openid)$|(?:extern|provider|social|oauth|sso|google) (?:user id|uid)", "key"
    ),
    Detector(
        InfoType.MAC_ADDRESS,
        r"mac(?: ?addr\w*)?|bssid",
        patterns=(Pattern(rf"{BOUNDARY}{_HEX}{{2}}(?:(?::{_HEX}{{2}}){{5}}|(?:-{_HEX}{{2}}){{5}}){BOUNDARY}"),),
        kinds=frozenset({ColumnKind.TEXT, ColumnKind.OTHER}),
    ),
    Detector(
        InfoType.URL,
        r"(?:profile|avatar|photo|personal|author|user|linkedin|facebook) url|home ?page|website",
        "url",
        (
            Pattern(rf"(?i-u:https?://|ftp://|www\.){_PATH}", Likelihood.VERY_LIKELY, hint=r"(?i-u)://|www\."),
            Pattern(
                rf"[a-z0-9-]+(?:\.[a-z0-9-]+)*\.(?:com|org|net|edu|gov|io)/{_PATH}",
                Likelihood.POSSIBLE,
                hint=r"\.[a-z]{2,3}/",
            ),
        ),
        kinds=TEXT_ONLY,
    ),
]
