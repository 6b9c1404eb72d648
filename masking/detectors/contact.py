"""Detects e-mail addresses, phone numbers and user names."""

import polars as pl

from masking.columns import TEXT_ONLY
from masking.detector import BOUNDARY, GAP, Detector, Likelihood, Pattern, long_number
from masking.info_types import InfoType

_MAILBOX = r"[\p{Latin}\p{Greek}\p{Cyrillic}0-9]"
_EXTENSION = r"(?: ?(?:x|ext\.? ?)[0-9]{1,6})?"
_NO_PHONE = (
    rf"^(?:(?:19|20)[0-9]{{2}}{GAP}[01]?[0-9]{GAP}[0-3]?[0-9]|[0-3]?[0-9][./-][0-3]?[0-9][./-](?:19|20)?[0-9]{{2}})"
    r"(?: [0-9]{1,2})?$|^[0-9]{1,3}(?:\.[0-9]{1,3}){3}$|^[0-9]{3}[ -][0-9]{2}[ -][0-9]{4}$|^[0-9]{5}-[0-9]{4}$"
    r"|^(?:19|20)[0-9]{2}(?:.(?:19|20)[0-9]{2})+$|^[0-9]+\.[0-9]+$"
)


def _has_digits(fewest: int) -> pl.Expr:
    number = pl.first().str.replace(r"(?: ?(?:x|ext\.? ?)[0-9]+)$", "")
    return number.str.count_matches("[0-9]").is_between(fewest, 15) & ~number.str.contains(_NO_PHONE)


def _phone(regex: str, likelihood: Likelihood, fewest: int = 7) -> Pattern:
    return long_number(
        regex + _EXTENSION, likelihood, lambda found: found.to_frame().select(_has_digits(fewest)).to_series()
    )


DETECTORS = [
    Detector(
        InfoType.EMAIL_ADDRESS,
        r"(?:e ?|newe|olde)mails?(?: address| addr)?|mail|correo|courriel|メール|邮箱",
        "email",
        (
            Pattern(
                rf"{_MAILBOX}[{_MAILBOX}._%+'-]*(?:@|%40){_MAILBOX}[{_MAILBOX}.-]*\.[\p{{Latin}}\p{{Cyrillic}}]{{2,}}",
                Likelihood.VERY_LIKELY,
                hint="@|%40",
            ),
            Pattern(r"[A-Za-z0-9._+-]+ ?[\[(](?:at|AT)[\])] ?[A-Za-z0-9-]+(?:(?:\.| ?[\[(]dot[\])] ?)[A-Za-z0-9-]+)+"),
        ),
        kinds=TEXT_ONLY,
    ),
    Detector(
        InfoType.PHONE_NUMBER,
        r"\w*phones?|tel|telefon\w*|mobile|mob|cell|fax|msisdn|whatsapp|handy|contact (?:number|no)"
        r"|tel[eé]fono|t[eé]l[eé]phone|cellulare|телефон|電話(?:番号)?|电话",
        "phone",
        (
            _phone(
                rf"(?:(?:\+|00)?1{GAP}?)?(?:\([0-9]{{3}}\){GAP}?|[0-9]{{3}}(?:{GAP}|/))[0-9]{{3}}{GAP}[0-9]{{4}}",
                Likelihood.LIKELY,
            ),
            _phone(
                rf"(?:\+ ?[1-9]|\(\+[0-9]{{1,3}}\))(?:{GAP}?(?:\([0-9]{{1,4}}\)|[0-9])){{6,14}}", Likelihood.LIKELY, 8
            ),
            _phone(
                rf"(?:\([0-9]{{2,5}}\){GAP}?[0-9]{{2,}}|{BOUNDARY}0[0-9]{{1,4}}(?:{GAP}|/)[0-9]{{2,}})"
                rf"(?:{GAP}[0-9]{{2,4}}){{0,4}}",
                Likelihood.POSSIBLE,
                8,
            ),
            _phone(
                rf"{BOUNDARY}(?:1?[2-9][0-9]{{2}}-?[2-9][0-9]{{6}}|0[1-9][0-9]{{8,9}}|[2-9][0-9]{{2}}-[0-9]{{4}})",
                Likelihood.POSSIBLE,
            ),
            _phone(rf"{BOUNDARY}[0-9]{{2,}}(?:{GAP}[0-9]{{2,}}){{1,5}}|{BOUNDARY}[0-9]{{7,15}}", Likelihood.UNLIKELY),
        ),
        context=r"(?:tele|cell)?phone[sd]?|tel|telefon\w*|mobile|cell|fax|call(?:ed|s|back)?|dial|ring|text|sms"
        r"|whatsapp|reach|contact|office|landline|my number",
        against=r"order|invoice|ticket|case|account|acct|ref|reference|tracking|serial|isbn|sku|id|transaction",
    ),
    Detector(
        InfoType.USER_NAME,
        r"user ?name|(?<!last )(?:login(?: name)?|logon)|screen ?name|nick ?name|handle|(?:^|user )alias|twitter|skype"
        r"|nice ?name|local ?part|(?:old|new) ?user|benutzername",
        "username",
        (Pattern(r"[A-Za-z0-9][A-Za-z0-9._-]+[A-Za-z0-9]", preceded_by=r"(?i:user ?name|login|user ?id) ?[:=] ?"),),
        kinds=TEXT_ONLY,
    ),
]
