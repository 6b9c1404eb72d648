"""Reads the inventory CSV of Delphix Continuous Compliance."""

import re

from connections.tables import read_upload
from governance.errors import Refusal
from masking.step import WrittenRule
from rules.importers.draft import Draft, Untranslatable

# Each algorithm under its names in the API and in the CSV.
_EQUIVALENTS: list[tuple[str, WrittenRule]] = [
    ("FirstNameLookup, FIRST NAME SL, dlpx-core:FirstName", "first_name"),
    ("LastNameLookup, LAST NAME SL, dlpx-core:LastName", "last_name"),
    ("FullNMLookup, FULL_NM_SL, LastCommaFirstLookup, LAST_COMMA_FIRST_SL, dlpx-core:FullName", "full_name"),
    ("EmailLookup, EMAIL SL, dlpx-core:Email Unique", "email"),
    ("TelephoneNoLookup, PHONE SL, dlpx-core:Phone Unique", "phone"),
    ("AddrLookup, ADDRESS LINE SL", "street_address"),
    ("AddrLine2Lookup, ADDRESS LINE 2 SL, CommentLookup, COMMENT SL, RandomValueLookup, RANDOM_VALUE_SL", "scramble"),
    ("AccNoLookup, ACCOUNT SL, DrivingLicenseNoLookup, DR LICENSE SL", "key"),
    ("dlpx-core:CM Digits, dlpx-core:CM Alpha-Numeric", "key"),
    ("BusinessLegalEntityLookup, BUSINESS LEGAL ENTITY SL", "company"),
    ("SchoolNameLookup, SCHOOL NAME SL, DummyHospitalNameLookup, DUMMY_HOSPITAL_NAME_SL", "company"),
    ("USCitiesLookup, USCITIES_SL, USCountiesLookup, US_COUNTIES_SL", "city"),
    ("USstatecodesLookup, USSTATE_CODES_SL", {"technique": "substitute", "dictionary": "us_places", "column": "state"}),
    ("WebURLsLookup, WEB_URLS_SL", "url"),
    ("DateShiftFixed, DateShiftDiscrete, DateShiftVariable", "date_shift"),
    ("CreditCard", "card"),
    ("RepeatFirstDigit, ZIP+4", "postcode"),
    ("NullValueLookup, NULL SL", "nullify"),
]


def _normalized(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_ALGORITHMS = {_normalized(name): rule for names, rule in _EQUIVALENTS for name in names.split(",")}
_BY_DOMAIN = {"ssn": "ssn", "creditcard": "card", "telephoneno": "phone"}
_IS_MASKED = {"true": True, "y": True, "yes": True, "false": False, "n": False, "no": False}


def read_inventory(content: bytes, draft: Draft) -> None:
    frame = read_upload(content)
    names = [
        {"filename": "tablename", "fieldname": "columnname"}.get(name, name) for name in map(_normalized, frame.columns)
    ]
    if not {"tablename", "columnname", "algorithm", "ismasked"} <= set(names):
        raise Refusal(
            "This is not a Delphix inventory: it needs the columns Table Name (or File Name), Column Name (or "
            "Field Name), Algorithm and Is Masked."
        )
    for cells in frame.iter_rows():
        row = {name: "" if cell == "-" else cell for name, cell in zip(names, cells, strict=True)}
        table = None
        try:
            table = draft.table(row["tablename"])
            draft.rule(table, draft.column(table, row["columnname"]), _rule_of(row))
        except Untranslatable as why:
            touched = frozenset([row["columnname"]])
            draft.note_untranslated(f"{row['tablename']}.{row['columnname']}", why, table or row["tablename"], touched)


def _rule_of(row: dict[str, str]) -> WrittenRule:
    algorithm = _normalized(row["algorithm"])
    is_masked = _IS_MASKED.get(row["ismasked"].lower())
    if not row["tablename"] or not row["columnname"]:
        raise Untranslatable("the row names no table or no column")
    if is_masked is None:
        raise Untranslatable("Is Masked is neither true nor false")
    if row.get("multicolumnlogicalfield") or row.get("documentstoretype"):
        raise Untranslatable("it is masked with other columns or as a document, by rules that the inventory lacks")
    if not is_masked:
        if algorithm or row.get("domain"):
            raise Untranslatable("it is not masked, although it has a domain or an algorithm")
        return "keep"
    if algorithm.endswith("tk"):
        raise Untranslatable(
            f"{row['algorithm']} gives tokens that can be reversed, which no technique does. The nearest is key"
        )
    if algorithm not in _ALGORITHMS:
        raise Untranslatable(f"no technique is known to match the algorithm {row['algorithm'] or '(none)'}")
    rule = _ALGORITHMS[algorithm]
    if rule == "key":
        return _BY_DOMAIN.get(_normalized(row.get("domain", "")), rule)
    first = row.get("dateformat", "")[:1]
    if rule == "date_shift" and first in ("d", "M"):
        return {"technique": rule, "order": "day_first" if first == "d" else "month_first"}
    return rule
