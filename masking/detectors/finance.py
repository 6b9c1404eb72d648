"""Detects the numbers of payment cards, banks and bank accounts."""

from masking import checksums
from masking.columns import TEXT_ONLY
from masking.detector import BOUNDARY, GAP, Detector, Likelihood, Pattern, labelled, long_number
from masking.info_types import InfoType

_IN_GROUPS = (
    rf"{BOUNDARY}(?:[3-6][0-9]|2[2-7])[0-9]{{2}}"
    rf"(?:(?:{GAP}[0-9]{{4}}){{3,4}}|{GAP}[0-9]{{6}}{GAP}[0-9]{{4,5}}|(?:{GAP}[0-9]{{4}}){{2}}{GAP}[0-9]{{3}})"
)
_IBAN = rf"{BOUNDARY}[A-Za-z]{{2}}[0-9]{{2}}"
_COUNTRIES = (
    "AE|AT|AU|BE|BG|BR|CA|CH|CN|CY|CZ|DE|DK|EE|ES|FI|FR|GB|GR|HK|HR|HU|IE|IL|IN|IS|IT|JP|KR|LI|LT|LU|LV|MT|MX|NL|NO"
    "|NZ|PL|PT|RO|RU|SA|SE|SG|SI|SK|TR|UA|US|ZA"
)

DETECTORS = [
    Detector(
        InfoType.CREDIT_CARD_NUMBER,
        r"(?:credit|debit|payment) ?card|card ?(?:number|num|no|nr)|cc(?: ?(?:number|num|no))?|pan",
        "card",
        (
            long_number(rf"{_IN_GROUPS}|(?:[3-6][0-9]|2[2-7])[0-9]{{11,17}}", Likelihood.LIKELY, checksums.luhn),
            long_number(
                rf"(?:50|5[6-9]|6[0-9])[0-9]{{10}}{BOUNDARY}|(?:1800|2131)[0-9]{{11}}",
                Likelihood.POSSIBLE,
                checksums.luhn,
            ),
            long_number(_IN_GROUPS, Likelihood.POSSIBLE),  # one mistyped digit leaves the other fifteen right
            long_number(rf"{BOUNDARY}[0-9]{{12,19}}", Likelihood.UNLIKELY),
        ),
        context="card|cc|visa|mastercard|amex|maestro",
        against="order|invoice|ticket|tracking|serial|imei|transaction",
    ),
    Detector(
        InfoType.CREDIT_CARD_TRACK_NUMBER,
        r"track ?[12](?: data)?|track data|mag ?stripe",
        "nullify",
        (long_number(r"%?B[0-9]{12,19}\^[^^\n]{2,26}\^[0-9]{7}[0-9A-Z ]*\??|;?[0-9]{12,19}=[0-9]{7,}\??"),),
        kinds=TEXT_ONLY,
    ),
    Detector(
        InfoType.CVV_NUMBER,
        r"cv[vc] ?2?|(?:card )?security code|^pin(?: code| number)?",
        "nullify",
        (labelled("cv[vc]2?|security code|pin", "[0-9]{3,6}"),),
    ),
    Detector(
        InfoType.IBAN_CODE,
        "iban",
        "iban",
        (
            Pattern(rf"{_IBAN}[A-Za-z0-9]{{11,30}}", Likelihood.VERY_LIKELY, checksums.iban),
            long_number(rf"{_IBAN}(?: [a-z]{{4}})?(?: [0-9]{{4}}){{2,7}}(?: [0-9]{{1,3}})?", valid=checksums.iban),
            Pattern(
                rf"{BOUNDARY}(?:{_COUNTRIES})[0-9]{{2}}"
                rf"(?:(?:[ -][A-Z0-9]{{4}}){{2,7}}(?:[ -][A-Z0-9]{{1,3}}{BOUNDARY})?"
                r"|[A-Z0-9]{4}[0-9]{7}[A-Z0-9]{0,19})",
                Likelihood.POSSIBLE,
                lambda found: found.str.count_matches("[0-9]") >= 10,
            ),
            Pattern(rf"{_IBAN}(?: [A-Z0-9]{{4}}){{2,7}}(?: [0-9]{{1,3}})?", Likelihood.VERY_LIKELY, checksums.iban),
        ),
        context="iban",
        kinds=TEXT_ONLY,
    ),
    Detector(
        InfoType.SWIFT_CODE,
        r"swift|bic",
        patterns=(labelled("swift|bic", "[A-Z]{6}[A-Z0-9]{2}(?:[A-Z0-9]{3})?"),),
        kinds=TEXT_ONLY,
    ),
    Detector(
        InfoType.US_BANK_ROUTING_MICR,
        r"routing(?: number| no)?|aba|micr",
        "key",
        (long_number(rf"{BOUNDARY}[0-3678][0-9]{{8}}", Likelihood.UNLIKELY, checksums.weighted([3, 7, 1] * 3, 10)),),
        context="routing|aba|micr|transit",
    ),
    Detector(
        InfoType.FINANCIAL_ACCOUNT_NUMBER,
        r"(?:account|acct) ?(?:number|num|no|nr)|bank account|sort code|kontonummer",
        "key",
        (labelled("account|acct|a/c|sort code", rf"[0-9](?:{GAP}?[0-9]){{5,19}}"),),
    ),
]
