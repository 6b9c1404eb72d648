"""Checks treatments against a source's profiles. Passing a profile is no claim of compliance."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime

from connections.demands import Profile
from connections.names import Place
from masking.info_types import InfoType
from masking.inspection.template import Template
from masking.technique import Residue
from masking.techniques.amounts import OLDEST_AGE
from masking.techniques.redact import RedactOptions
from rules.treatment import TreatedTable, Treatment

T = InfoType
_NOT_IDENTIFIERS = {
    T.GENDER,
    T.MEDICAL_DATA,
    T.ETHNIC_GROUP,
    T.RELIGIOUS_TERM,
    T.POLITICAL_TERM,
    T.TRADE_UNION,
    T.SEXUAL_ORIENTATION,
}
# The 18 kinds of 45 CFR 164.514(b)(2)(i), by their letters. Every other info type but those above is (R).
_SAFE_HARBOR = {
    "A": {T.PERSON_NAME},
    "B": {T.STREET_ADDRESS, T.POSTAL_CODE, T.LOCATION, T.LOCATION_COORDINATES},
    "C": {T.DATE_OF_BIRTH, T.DATE, T.AGE},
    "D, E": {T.PHONE_NUMBER},
    "F": {T.EMAIL_ADDRESS},
    "G": {T.US_SOCIAL_SECURITY_NUMBER},
    "H": {T.MEDICAL_RECORD_NUMBER},
    "I": {T.HEALTH_PLAN_NUMBER, T.UK_NATIONAL_HEALTH_SERVICE_NUMBER},
    "J": {T.FINANCIAL_ACCOUNT_NUMBER, T.IBAN_CODE, T.CREDIT_CARD_NUMBER, T.CREDIT_CARD_TRACK_NUMBER},
    "K": {T.US_DRIVERS_LICENSE_NUMBER, T.GOVERNMENT_ID, T.PASSPORT, T.US_PASSPORT},
    "L": {T.VEHICLE_IDENTIFICATION_NUMBER},
    "M": {T.IMEI_HARDWARE_ID, T.MAC_ADDRESS},
    "N": {T.URL},
    "O": {T.IP_ADDRESS},
    "P": {T.BIOMETRIC_DATA},
    "Q": {T.PHOTO},
}
_SPECIAL_CATEGORIES = (_NOT_IDENTIFIERS - {T.GENDER}) | {T.GENETIC_DATA, T.BIOMETRIC_DATA}


def _what_remains(treatment: Treatment) -> str:
    if treatment.residue == Residue.PSEUDONYM:
        return f"{treatment.technique} gives a code that is derived from each one"
    return f"{treatment.technique} leaves part of each" if treatment.masks else "it is kept"


def _is_coarse_enough(treatment: Treatment) -> bool:
    """Return whether a place, date or age is generalized as far as paragraphs (B) and (C) ask.

    A year of birth must not show an age over 89.
    """
    to = treatment.options["to"] if treatment.technique == "generalize" else None
    if treatment.info_type == T.DATE_OF_BIRTH:
        return to == "year" and treatment.options.get("not_before", 0) >= datetime.now(UTC).year - OLDEST_AGE
    return (treatment.info_type, to) in ((T.POSTAL_CODE, "zip3"), (T.DATE, "year"), (T.AGE, "age"))


def _is_truncated(treatment: Treatment) -> bool:
    """Return whether a card number keeps at most its first six and last four digits."""
    return (
        treatment.technique == "partial"
        and treatment.options["visible"] <= 4
        and treatment.options["visible_start"] <= 6
    )


def _safe_harbor(treatment: Treatment) -> Iterator[str]:
    if (
        treatment.info_type
        and treatment.info_type not in _NOT_IDENTIFIERS
        and treatment.residue > Residue.SUBSTITUTE
        and not _is_coarse_enough(treatment)
    ):
        letter = next((letter for letter, types in _SAFE_HARBOR.items() if treatment.info_type in types), "R")
        yield (
            f"holds {treatment.info_type.label} (identifier {letter}), and {_what_remains(treatment)}. "
            "Remove them, with nullify."
        )
    if treatment.allow:
        yield "allows identifiers that the leak scan finds. Remove the exception."


def _pci_dss(treatment: Treatment) -> Iterator[str]:
    if (
        treatment.info_type == T.CREDIT_CARD_NUMBER
        and treatment.residue > Residue.PSEUDONYM
        and not _is_truncated(treatment)
    ):
        yield f"holds card numbers, and {_what_remains(treatment)}. No reason can waive this: mask them whole."
    if treatment.info_type in (T.CVV_NUMBER, T.CREDIT_CARD_TRACK_NUMBER) and treatment.residue > Residue.NOTHING:
        yield f"holds {treatment.info_type.label}, which may not be stored in any form. Remove them, with nullify."
    if T.CREDIT_CARD_NUMBER in treatment.allow:
        yield "allows card numbers that the leak scan finds. No reason can waive this: remove the exception."


def _special_categories(treatment: Treatment) -> Iterator[str]:
    # A category has few values, so any stand-in for one is undone by counting.
    if (
        treatment.info_type
        and treatment.info_type in _SPECIAL_CATEGORIES
        and treatment.residue > Residue.NOTHING
        and not treatment.reason
    ):
        yield (
            f"holds {treatment.info_type.label}. Remove it, or give the rule a reason that names the condition of "
            "Article 9(2) that applies."
        )


_CHECKS: dict[str, Callable[[Treatment], Iterator[str]]] = {
    Profile.HIPAA_SAFE_HARBOR: _safe_harbor,
    Profile.PCI_DSS: _pci_dss,
    Profile.GDPR_SPECIAL_CATEGORIES: _special_categories,
}


def _with_columns_read(treatment: Treatment, table: TreatedTable) -> Iterator[Treatment]:
    """Yield the treatment, then a copy of it for the info type of each column that its expression reads."""
    yield treatment
    for step in treatment.walk():
        if step.technique == "expression" and step.declaration.residue == Residue.PART:
            for name in step.declaration.reads:
                if read := table.treatments.get(treatment.columns_read.get(name, "")):
                    yield treatment.model_copy(update={"info_type": read.info_type})


def _with_types_inside(
    treatment: Treatment, inside: Iterable[InfoType], templates: Mapping[str, Template]
) -> Iterator[Treatment]:
    """Yield a copy of the treatment for each info type that discovery found inside a text and the rule leaves.

    An info type counts as left unless the rule masks the whole text or looks for that type.
    """
    sought = {
        name
        for step in treatment.walk()
        if isinstance(step.settings, RedactOptions) and step.settings.template in (None, *templates)
        for name in step.settings.sought(templates)
    }
    sought |= {step.declaration.info_type for step in treatment.walk() if step.declaration.info_type}
    is_left = not treatment.masks or treatment.declaration.finds or any(not step.masks for step in treatment.walk())
    yield from (
        treatment.model_copy(update={"info_type": found}) for found in inside if is_left and found not in sought
    )


def failures(
    profile: str,
    tables: Iterable[TreatedTable],
    inside: Mapping[Place, Iterable[InfoType]] | None = None,
    templates: Mapping[str, Template] | None = None,
) -> Iterator[str]:
    """Yield a sentence for each way in which the tables' treatments fail the profile."""
    for table in tables:
        for name, treatment in table.treatments.items():
            in_text = (inside or {}).get(Place(table.name, name), ())
            holdings = [*_with_columns_read(treatment, table), *_with_types_inside(treatment, in_text, templates or {})]
            found = dict.fromkeys(failure for held in holdings for failure in _CHECKS[profile](held))
            yield from (f"{Profile(profile).label}: {Place(table.name, name)} {failure}" for failure in found)
