"""Weighs a column's name and type against what its values look like."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from masking.columns import ColumnKind
from masking.detector import Detector, Likelihood
from masking.detectors import DETECTORS
from masking.info_types import InfoType
from rules.discovery.evidence import ValueEvidence

PROSE_WORDS = 6
# Most dates, links and ages are no person's, and these numbers look like many others.
_NEEDS_A_NAME = {InfoType.DATE, InfoType.URL, InfoType.AGE, InfoType.US_EMPLOYER_IDENTIFICATION_NUMBER}
# email_verified and address_id are about such a value, and do not hold one.
_ABOUT = re.compile(
    r"(?:id|ids|fk|type|kind|count|status|state|flag|verified|confirmed|enabled|valid|required|at|on|date|time|format"
    r"|template|subject|length|size|version|policy|used|sent|in|out|consent|expires|expiry|limit|group|code|rate"
    r"|rating|default|lifespan|category|notify|notifications?|mode|method|scheme|field|attribute|url|host|port"
    r"|authenticated)$"
)
MIXED_NAMES = re.compile(r"\b(?:title|slug|path|repr|label|subject|sortkey|state key|target|reason|message|body)\b")
"""A column with such a name may name people in most rows, and other things in the rest."""
ID_NAMES = re.compile(r"(?:.* )?(?:ids?|uuid|guid|pk|fk|ref|reference|oid)")
# Long ids and product codes pass a card's checksum one time in ten.
_CODES = re.compile(
    r"(?:.* )?(?:ids?|code|upc|ean|gtin|isbn|sku|barcode|version|ts|timestamp|ordering|position|sequence|size|ref)"
)
_NEEDS_ITS_SIGN = {InfoType.EMAIL_ADDRESS: "mailbox", InfoType.PHONE_NUMBER: "digits", InfoType.USER_NAME: "letters"}
_MAY_BE_SMALL = {InfoType.AGE, InfoType.CVV_NUMBER, InfoType.POSTAL_CODE, InfoType.DATE_OF_BIRTH, InfoType.GENDER}
_PEOPLE = re.compile(
    r"\b(?:customer|client|user|person|people|employee|staff|patient|member|contact|student|guest|author|applicant"
    r"|candidate|driver|owner|doctor|teacher|passenger|subscriber|lead|buyer|tenant|actor|party|partie)s?"
    r"(?: csv| tsv)?$"
)


@dataclass(frozen=True)
class Classification:
    """This says which info type a field seems to hold, how sure that is, and why."""

    info_type: InfoType
    confidence: float
    reason: str
    technique: str
    inside: tuple[InfoType, ...] = ()
    is_guess: bool = False
    """If this is true, the only evidence is that the values look random."""

    @property
    def is_only_names(self) -> bool:
        """Return whether nothing was found but names inside text, of which any catalogue has some."""
        return self.inside == (InfoType.PERSON_NAME,)


@lru_cache(maxsize=10_000)
def words_of(name: str) -> str:
    """Split a name into words in small letters, so that billingAddress2 gives "billing address 2"."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[^\W\d_]+", name)).lower()


@lru_cache(maxsize=10_000)
def named_by(name: str) -> tuple[Detector, ...]:
    """Return the detectors that a column's name points to, starting with the latest and then longest match."""
    words = words_of(name)
    found = []
    for detector in DETECTORS.values():
        matches = list(re.finditer(rf"\b(?:{detector.column_names})\b", words)) if detector.column_names else []
        if (
            matches
            and not _ABOUT.fullmatch(words[matches[-1].end() :].rpartition(" ")[2])
            and not words.startswith(("is ", "has ", "num "))
        ):
            found.append((-matches[-1].end(), matches[-1].start(), detector))
    return tuple(detector for *_, detector in sorted(found, key=lambda entry: entry[:2]))


def is_named_as_person(name: str) -> bool:
    return any(detector.info_type == InfoType.PERSON_NAME for detector in named_by(name))


def classify(
    table: str, name: str, kind: ColumnKind, evidence: ValueEvidence, *, is_of_keys: bool = False
) -> Classification | None:
    if is_of_keys:
        return next((found for found in _by_content(evidence) if not found.is_only_names), None)
    if words_of(name) == "address" and (medium := re.search(r"\b(?:e?mail|ip)\b", words_of(table))):
        name = medium[0]
    named = [detector for detector in named_by(name) if kind in detector.kinds]
    is_free_text = bool(named) and named[0].info_type == InfoType.FREE_TEXT
    classifications = [
        *_by_form(name, named, kind, evidence),
        *(_by_word_lists(table, name, named, evidence) if kind == ColumnKind.TEXT and not is_free_text else ()),
        *_by_name(name, named[:1], evidence),
        *(() if _is_code(name, evidence) else _by_content(evidence)),
    ]
    return max(classifications, key=lambda classification: classification.confidence, default=None)


def _seen(evidence: ValueEvidence, count: int, what: str, *, is_named: bool) -> str:
    found = f"{count:,} of {evidence.values:,} distinct sampled values {what}"
    return f"Its name suggests it, and {found}." if is_named else f"{found}."


def _confidence(share: float, *, is_named: bool, values: int) -> float:
    confidence = 0.85 + 0.14 * share if is_named else 0.7 + 0.2 * share
    if values < 5:
        confidence -= 0.1
    return round(confidence, 2)


def _is_code(column: str, evidence: ValueEvidence) -> bool:
    return evidence.mostly("number") and (evidence.mostly("timestamp") or bool(_CODES.fullmatch(words_of(column))))


def _by_form(column: str, named: list[Detector], kind: ColumnKind, evidence: ValueEvidence) -> Iterator[Classification]:
    if evidence.words >= PROSE_WORDS:
        return
    if evidence.mostly("handle"):
        reason = _seen(evidence, evidence.kinds["handle"], "are user names with their server", is_named=False)
        yield Classification(InfoType.USER_NAME, 0.95, reason, "username")
    is_code = _is_code(column, evidence)
    for name, detector in DETECTORS.items():
        if (name, Likelihood.VERY_UNLIKELY) not in evidence.fits:
            continue
        is_named = detector in named
        if is_named:
            count = evidence.fits[name, Likelihood.VERY_UNLIKELY]
            needed = 0.5
        elif detector.info_type in _NEEDS_A_NAME or kind not in detector.kinds or is_code:
            continue
        elif evidence.share(evidence.fits[name, Likelihood.VERY_UNLIKELY]) < 0.8:
            continue  # among other text, only what is found is replaced
        else:
            count = evidence.fits[name, Likelihood.LIKELY]
            needed = 0.9 if evidence.mostly("number") else 0.5
            if evidence.share(count) < needed and (kind == ColumnKind.TEXT or evidence.values >= 20):
                count = evidence.fits[name, Likelihood.POSSIBLE]
                needed = 0.9
        share = evidence.share(count)
        if share >= needed:
            # A column named pan that holds e-mail addresses is a column of e-mail addresses.
            is_telling = is_named and evidence.share(evidence.fits[name, Likelihood.UNLIKELY]) >= needed
            confidence = _confidence(share, is_named=is_telling, values=evidence.values)
            if is_named and not is_telling:
                confidence -= 0.11
            reason = _seen(evidence, count, f"look like {detector.label}", is_named=is_named)
            yield Classification(detector.info_type, round(confidence, 2), reason, detector.technique)


def _name_technique(name: str, evidence: ValueEvidence) -> str:
    words = words_of(name)
    if re.search(r"first|given|middle|fore|\bf ?name|vorname|prenom|^nome$|voornaam|^名$|^имя$|^imię$", words):
        return "first_name"
    if re.search(
        r"last|family|sur|maiden|\bl ?name|nachname|apellido|cognome|achternaam|sobrenome|^姓$|苗字|фамилия|nazwisko",
        words,
    ):
        return "last_name"
    return max(("full_name", "first_name", "last_name"), key=lambda kind: evidence.kinds[kind])


def _by_word_lists(table: str, name: str, named: list[Detector], evidence: ValueEvidence) -> Iterator[Classification]:
    def classification(info_type: InfoType, count: int, what: str, technique: str, *, is_named: bool) -> Classification:
        confidence = _confidence(evidence.share(count), is_named=is_named, values=evidence.values)
        return Classification(info_type, confidence, _seen(evidence, count, what, is_named=is_named), technique)

    kinds = evidence.kinds
    types = [detector.info_type for detector in named]
    is_bare = words_of(name) in ("name", "nom", "nombre", "nome", "naam")
    is_named = InfoType.PERSON_NAME in types or (is_bare and bool(_PEOPLE.search(words_of(table))))
    count = max(kinds["first_name"], kinds["last_name"]) + kinds["full_name"]
    needed = 0.5 if is_bare or evidence.words < 2 else 0.7
    is_clear = evidence.share(count) >= needed and evidence.share(kinds["only_name"]) >= 0.4 and count > kinds["place"]
    is_clear &= not MIXED_NAMES.search(words_of(name))
    if (is_named and evidence.share(count) >= 0.3) or (is_clear and (evidence.values > 2 or is_bare) and not types):
        yield classification(
            InfoType.PERSON_NAME, count, "are in the lists of names", _name_technique(name, evidence), is_named=is_named
        )
    elif is_named and is_bare:
        yield Classification(
            InfoType.PERSON_NAME, 0.5, "It is the name in a table of people.", _name_technique(name, evidence)
        )

    count = evidence.holds[InfoType.STREET_ADDRESS, Likelihood.POSSIBLE]
    is_named = InfoType.STREET_ADDRESS in types
    count = max(count, kinds["numbered"] if evidence.share(kinds["numbered"]) >= 0.8 and evidence.values > 5 else 0)
    stands_alone = evidence.words < PROSE_WORDS and not evidence.kinds["markup"] and evidence.longest < 100
    if evidence.share(count) >= (0.3 if is_named else 0.8) and (is_named or stands_alone):
        yield classification(
            InfoType.STREET_ADDRESS, count, "look like street addresses", "street_address", is_named=is_named
        )

    if kinds["gender"] == 2 and evidence.values <= 3:
        yield classification(
            InfoType.GENDER, kinds["gender"], "are M or F", "nullify", is_named=InfoType.GENDER in types
        )

    count = kinds["place"]
    is_named = InfoType.LOCATION in types
    are_towns = evidence.values >= 10 and evidence.share(count - kinds["major_place"]) >= 0.3
    if evidence.share(count) >= 0.3 if is_named else (evidence.share(count) >= 0.7 and are_towns):
        yield classification(InfoType.LOCATION, count, "are the names of places", "city", is_named=is_named)


def _by_name(name: str, named: list[Detector], evidence: ValueEvidence) -> Iterator[Classification]:
    for detector in named:
        if _is_contradicted(detector, evidence):
            continue
        technique = (
            _name_technique(name, evidence) if detector.info_type == InfoType.PERSON_NAME else detector.technique
        )
        reason = "Its name suggests it."
        yield Classification(
            detector.info_type, 0.5 if detector.info_type == InfoType.FREE_TEXT else 0.6, reason, technique
        )


def _is_contradicted(detector: Detector, evidence: ValueEvidence) -> bool:
    """Return whether the values cannot be what the name says, as in a column "mobile" that says yes or no."""
    if not evidence.values:
        return False
    if evidence.mostly("flag") and ColumnKind.BOOLEAN not in detector.kinds:
        return detector.info_type not in _MAY_BE_SMALL
    if detector.info_type == InfoType.STREET_ADDRESS:
        return not evidence.kinds["spaced"]
    if detector.info_type == InfoType.PERSON_NAME:
        return evidence.mostly("wordy") and not any(evidence.kinds[k] for k in ("first_name", "last_name", "full_name"))
    if evidence.mostly("internal") and detector.info_type in (InfoType.URL, InfoType.USER_NAME):
        return True
    if sign := _NEEDS_ITS_SIGN.get(detector.info_type):
        return not evidence.kinds[sign] and (evidence.values < 10 or evidence.mostly("timestamp"))
    is_number = bool(detector.patterns) and ColumnKind.INTEGER in detector.kinds and detector.by_default
    return is_number and evidence.mostly("wordy") and evidence.values < 10


def _by_content(evidence: ValueEvidence) -> Iterator[Classification]:
    is_prose = evidence.words >= PROSE_WORDS
    counts = {}
    for name in {name for name, _ in evidence.holds}:
        likely, possible = (evidence.holds[name, level] for level in (Likelihood.LIKELY, Likelihood.POSSIBLE))
        # Titles of songs and films are full of names and streets.
        needed = {InfoType.PERSON_NAME: 0.02 if is_prose else 0.4, InfoType.STREET_ADDRESS: 0 if is_prose else 0.05}
        if (likely and evidence.share(likely) >= needed.get(InfoType(name), 0)) or (
            evidence.words >= 3 and name != InfoType.PERSON_NAME and evidence.share(possible) >= 0.05
        ):
            counts[InfoType(name)] = possible
    if inside := tuple(sorted(counts, key=lambda found: (-counts[found], found))):
        found = ", ".join(f"{info_type.label} in {counts[info_type]:,}" for info_type in inside)
        reason = f"Inside {evidence.values:,} distinct sampled values, it found {found}."
        yield Classification(inside[0], 0.85 if is_prose else 0.55, reason, "redact", inside)
