"""Checks treatments against a source's profiles. Passing a profile is no claim of compliance."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from django.utils import timezone

from connections.models import Profile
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


def _what_remains(how: Treatment) -> str:
    if how.residue == Residue.PSEUDONYM:
        return f"{how.technique} gives a code that is derived from each one"
    return f"{how.technique} leaves part of each" if how.masks else "it is kept"


def _is_coarse_enough(how: Treatment) -> bool:
    """Return whether a place, date or age is generalized as far as paragraphs (B) and (C) ask.

    A year of birth must not show an age over 89.
    """
    to = how.options["to"] if how.technique == "generalize" else None
    if how.info_type == T.DATE_OF_BIRTH:
        return to == "year" and how.options.get("not_before", 0) >= timezone.now().year - OLDEST_AGE
    return (how.info_type, to) in ((T.POSTAL_CODE, "zip3"), (T.DATE, "year"), (T.AGE, "age"))


def _is_truncated(how: Treatment) -> bool:
    """Return whether a card number keeps at most its first six and last four digits."""
    return how.technique == "partial" and how.options["visible"] <= 4 and how.options["visible_start"] <= 6


def _safe_harbor(how: Treatment) -> Iterator[str]:
    if (
        how.info_type
        and how.info_type not in _NOT_IDENTIFIERS
        and how.residue > Residue.SUBSTITUTE
        and not _is_coarse_enough(how)
    ):
        letter = next((letter for letter, types in _SAFE_HARBOR.items() if how.info_type in types), "R")
        yield f"holds {how.info_type.label} (identifier {letter}), and {_what_remains(how)}. Remove them, with nullify."
    if how.allow:
        yield "allows identifiers that the leak scan finds. Remove the exception."


def _pci_dss(how: Treatment) -> Iterator[str]:
    if how.info_type == T.CREDIT_CARD_NUMBER and how.residue > Residue.PSEUDONYM and not _is_truncated(how):
        yield f"holds card numbers, and {_what_remains(how)}. No reason can waive this: mask them whole."
    if how.info_type in (T.CVV_NUMBER, T.CREDIT_CARD_TRACK_NUMBER) and how.residue > Residue.NOTHING:
        yield f"holds {how.info_type.label}, which may not be stored in any form. Remove them, with nullify."
    if T.CREDIT_CARD_NUMBER in how.allow:
        yield "allows card numbers that the leak scan finds. No reason can waive this: remove the exception."


def _special_categories(how: Treatment) -> Iterator[str]:
    # A category has few values, so any stand-in for one is undone by counting.
    if how.info_type and how.info_type in _SPECIAL_CATEGORIES and how.residue > Residue.NOTHING and not how.reason:
        yield (
            f"holds {how.info_type.label}. Remove it, or give the rule a reason that names the condition of Article "
            "9(2) that applies."
        )


_CHECKS: dict[str, Callable[[Treatment], Iterator[str]]] = {
    Profile.HIPAA_SAFE_HARBOR: _safe_harbor,
    Profile.PCI_DSS: _pci_dss,
    Profile.GDPR_SPECIAL_CATEGORIES: _special_categories,
}


def _with_what_it_copies(how: Treatment, table: TreatedTable) -> Iterator[Treatment]:
    """Yield the treatment, then a copy of it for the info type of each column that its expression reads."""
    yield how
    for step in how.walk():
        if step.technique == "expression" and step.declaration.residue == Residue.PART:
            for name in step.declaration.reads:
                if read := table.treatments.get(how.columns_read.get(name, "")):
                    yield how.model_copy(update={"info_type": read.info_type})


def _with_what_is_inside(
    how: Treatment, inside: Iterable[InfoType], templates: Mapping[str, Template]
) -> Iterator[Treatment]:
    """Yield a copy of the treatment for each info type that discovery found inside a text and the rule leaves.

    An info type counts as left unless the rule masks the whole text or looks for that type.
    """
    sought = {
        name
        for step in how.walk()
        if isinstance(step.settings, RedactOptions) and step.settings.template in (None, *templates)
        for name in step.settings.sought(templates)
    }
    sought |= {step.declaration.info_type for step in how.walk() if step.declaration.info_type}
    is_left = not how.masks or how.declaration.finds or any(not step.masks for step in how.walk())
    yield from (how.model_copy(update={"info_type": found}) for found in inside if is_left and found not in sought)


def failures(
    profile: str,
    tables: Iterable[TreatedTable],
    inside: Mapping[Place, Iterable[InfoType]] | None = None,
    templates: Mapping[str, Template] | None = None,
) -> Iterator[str]:
    """Yield a sentence for each way in which the tables' treatments fail the profile."""
    for table in tables:
        for name, how in table.treatments.items():
            in_text = (inside or {}).get(Place(table.name, name), ())
            holdings = [*_with_what_it_copies(how, table), *_with_what_is_inside(how, in_text, templates or {})]
            found = dict.fromkeys(failure for held in holdings for failure in _CHECKS[profile](held))
            yield from (f"{Profile(profile).label}: {Place(table.name, name)} {failure}" for failure in found)
