"""Detects the numbers that a state, an insurer or a manufacturer issues."""

from masking import checksums
from masking.columns import TEXT_ONLY
from masking.detector import BOUNDARY, GAP, Detector, Likelihood, Pattern, labelled, long_number
from masking.info_types import InfoType

_NINE_DIGITS = long_number(rf"{BOUNDARY}[0-9]{{9}}", Likelihood.UNLIKELY)
_ITIN = rf"9[0-9]{{2}}{GAP}?(?:5[0-9]|6[0-5]|7[0-9]|8[0-8]|9[0-24-9]){GAP}?[0-9]{{4}}"
_LICENCE = r"driv(?:er['\x{2019}]?s?|ing) licen[cs]e|licen[cs]e|dl"

DETECTORS = [
    Detector(
        InfoType.US_SOCIAL_SECURITY_NUMBER,
        r"ssn|social security|soc sec",
        "ssn",
        (long_number(rf"[0-9]{{3}}{GAP}[0-9]{{2}}{GAP}[0-9]{{4}}"), _NINE_DIGITS),
        context="ssn|ss|social",
        against="order|invoice|part|sku",
    ),
    Detector(
        InfoType.US_INDIVIDUAL_TAXPAYER_IDENTIFICATION_NUMBER,
        "itin",
        "ssn",
        (
            long_number(_ITIN.replace("?[0-9]{4}", "[0-9]{4}"), Likelihood.POSSIBLE),
            long_number(BOUNDARY + _ITIN, Likelihood.UNLIKELY),
        ),
        context="itin|taxpayer|tax",
    ),
    Detector(
        InfoType.US_EMPLOYER_IDENTIFICATION_NUMBER,
        r"f?ein|employer identification",
        "ein",
        (long_number(rf"{BOUNDARY}[0-9]{{2}}-[0-9]{{7}}", Likelihood.POSSIBLE), labelled("f?ein", "[0-9]{9}")),
        context="f?ein|employer|tax",
        against="order|invoice|case|part",
    ),
    Detector(
        InfoType.US_DRIVERS_LICENSE_NUMBER,
        r"drivers?(?: s)? licen[cs]e|driving licen[cs]e|^drivers$|dl(?: number| no)|licen[cs]e (?:number|no)",
        "key",
        (labelled(_LICENCE, r"[A-Za-z]{0,5}-?[0-9](?:-?[0-9A-Za-z]){3,18}(?: [0-9]{2,5}){0,3}"),),
    ),
    Detector(InfoType.PASSPORT, r"passport\w*", "key", (labelled("passport"),)),
    Detector(
        InfoType.US_PASSPORT,
        "us passport",
        "key",
        (long_number(rf"{BOUNDARY}[A-Z0-9][0-9]{{8}}", Likelihood.UNLIKELY),),
        context="passport",
    ),
    Detector(
        InfoType.CANADA_SOCIAL_INSURANCE_NUMBER,
        r"sin|social insurance",
        "sin",
        (
            long_number(rf"{BOUNDARY}[0-9]{{3}}(?:[ -][0-9]{{3}}){{2}}", Likelihood.POSSIBLE, checksums.luhn),
            labelled("sin|social insurance", "[0-9]{3}(?:[ -]?[0-9]{3}){2}"),
        ),
    ),
    Detector(
        InfoType.UK_NATIONAL_INSURANCE_NUMBER,
        r"nino|ni (?:number|no)|national insurance",
        "key",
        (
            Pattern(rf"{BOUNDARY}[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z](?: ?[0-9]{{2}}){{3}} ?[A-D]{BOUNDARY}"),
            labelled("nino|ni|national insurance", "[A-Za-z]{2}(?: ?[0-9]{2}){3} ?[A-Da-d]"),
        ),
        kinds=TEXT_ONLY,
    ),
    Detector(
        InfoType.UK_NATIONAL_HEALTH_SERVICE_NUMBER,
        "nhs",
        "key",
        (
            long_number(
                rf"{BOUNDARY}[0-9]{{3}}[ -]?[0-9]{{3}}[ -]?[0-9]{{4}}",
                Likelihood.UNLIKELY,
                checksums.weighted(range(10, 0, -1), 11),
            ),
        ),
        context="nhs",
    ),
    Detector(
        InfoType.US_HEALTHCARE_NPI,
        r"npi",
        "key",
        (
            long_number(
                rf"{BOUNDARY}[12][0-9]{{9}}", Likelihood.UNLIKELY, lambda found: checksums.luhn("80840" + found)
            ),
        ),
        context="npi|provider",
    ),
    Detector(
        InfoType.GOVERNMENT_ID,
        r"(?:national|tax|taxpayer|government|citizen|personal) ?(?:id|identifier|number|code)\w*|id (?:number|card)"
        r"|tin|bsn|cpf|dni|nif|pesel|aadhaa?r|personnummer|codice fiscale|(?:tax ?)?vat(?: (?:id|no|number))?$",
        "key",
        (labelled("national id|tax id|id card|tin|bsn|cpf|dni|pesel", r"[A-Z]{0,3}[0-9](?:[.-]?[0-9A-Z]){5,19}"),),
    ),
    Detector(
        InfoType.MEDICAL_RECORD_NUMBER,
        r"mrn|medical record|(?:patient|chart) (?:number|no)",
        "key",
        (labelled("mrn|medical record|patient id|patient number"),),
    ),
    Detector(
        InfoType.HEALTH_PLAN_NUMBER,
        r"(?:insurance|policy|member|beneficiary|subscriber|medicare|medicaid) (?:number|no)|mbi",
        "key",
        (labelled("policy|member|subscriber|medicare|medicaid", r"[A-Z]{0,4}-?[0-9](?:-?[0-9A-Z]){5,19}"),),
    ),
    Detector(
        InfoType.VEHICLE_IDENTIFICATION_NUMBER,
        r"vin|(?:licen[cs]e|number|registration) plate|plate (?:number|no)",
        "key",
        (
            Pattern(
                rf"{BOUNDARY}[A-HJ-NPR-Z0-9]{{12}}[0-9]{{5}}{BOUNDARY}",
                Likelihood.POSSIBLE,
                lambda found: found.str.count_matches("[A-Z]") >= 3,
            ),
        ),
        context="vin|vehicle|chassis",
        against="order|invoice|tracking|ref|reference|transaction",
        kinds=TEXT_ONLY,
    ),
    Detector(
        InfoType.IMEI_HARDWARE_ID,
        r"imei|imsi|udid|idfa|device (?:serial|identifier)",
        "key",
        (labelled("imei", "[0-9](?:[ -]?[0-9]){13,15}"),),
    ),
]
