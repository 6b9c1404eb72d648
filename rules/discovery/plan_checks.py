"""Checks a plan against the findings of discovery, and gives the problems and warnings that follow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from connections.catalogue import Catalogue, Labels
from connections.models import Connection
from connections.names import Place, match_labels
from governance.errors import listing
from masking.columns import ColumnKind
from masking.info_types import InfoType
from rules.discovery.finding import Finding
from rules.models import Scan
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.treatment import TreatedTable

_OF_A_PERSON = {
    InfoType.PERSON_NAME,
    InfoType.EMAIL_ADDRESS,
    InfoType.PHONE_NUMBER,
    InfoType.US_SOCIAL_SECURITY_NUMBER,
    InfoType.DATE_OF_BIRTH,
    InfoType.USER_NAME,
}

_NOT_DISCOVERED = "Discovery has not looked at this source, so nobody may know what its kept columns hold."
_NEW_SINCE = "Kept, and new since discovery ran on"


def keeps_unexamined(warnings: Iterable[str]) -> bool:
    """Return whether a plan with these warnings keeps columns that discovery had not seen when it was made."""
    return any(_NOT_DISCOVERED in warning or _NEW_SINCE in warning for warning in warnings)


class DiscoveredColumns:
    """This holds what discovery found in a source.

    It reads the scans of every connection to the source, so that a second connection cannot escape a finding.
    """

    def __init__(self, aliases: Sequence[Connection], catalogue: Catalogue) -> None:
        scans = list(Scan.objects.filter(source__in=aliases).exclude(scanned_at=None).order_by("scanned_at"))
        self.scanned_at = scans[-1].scanned_at if scans else None
        self._seen = {place for scan in scans for place in scan.findings}
        found = {place: found for scan in scans for place, found in scan.findings.items() if found.info_type}
        labels: list[Labels] = [alias.labels for alias in aliases]
        corrections = {place: label for some in labels for place, label in match_labels(catalogue, some)[0].items()}
        self._dismissed = {place: found[place] for place in found if corrections.get(place, True) is None}
        self.sensitive: Mapping[Place, Finding] = {p: found[p] for p in found if p not in self._dismissed}
        latest = {place: finding for scan in scans for place, finding in scan.findings.items()}
        self._likely = [
            reference for place, finding in latest.items() for reference in finding.likely_references(place)
        ]

    def problems(self, resolution: Resolution) -> Iterator[str]:
        yield from self._broken_joins(resolution)
        for place, reason in _kept(resolution):
            if place in self.sensitive and not reason.strip():
                yield (
                    f"{place} is kept, but discovery found {self.sensitive[place].in_words} in it. "
                    "Mask it, give its rule a reason, or correct its info type in the inventory."
                )

    def _broken_joins(self, resolution: Resolution) -> Iterator[str]:
        masked = {Place(t.name, name) for t in resolution.tables for name, how in t.treatments.items() if how.masks}
        unexplained = {place for place, reason in _kept(resolution) if not reason.strip()}
        for reference in self._likely:
            child, parent = reference.pairs[0]
            if parent in masked and child in unexplained and not resolution.has_reference(child, parent):
                yield _broken_join(reference)

    def warnings(self, resolution: Resolution) -> Iterator[str]:
        referring = {link.follower for link in resolution.links if link.foreign_key}
        keys = [str(Place(table.name, name)) for table in resolution.tables for name in _kept_keys(table, referring)]
        if keys:
            yield (
                f"These keys of tables about people are kept, so they match production's: {listing(keys)}. "
                "Whoever can look a key up there learns whose row it is. To prevent that, rule them key."
            )
        kept = [place for place, _ in _kept(resolution)]
        for place in (place for place in kept if place in self._dismissed):
            yield (
                f"{place} is kept. Discovery found {self._dismissed[place].in_words} in it, but an engineer marked it "
                "as not sensitive."
            )
        if not self.scanned_at:
            if kept:
                yield _NOT_DISCOVERED
        elif unseen := [str(place) for place in kept if place not in self._seen]:
            yield f"{_NEW_SINCE} {self.scanned_at:%Y-%m-%d}: {listing(unseen)}."


def _broken_join(reference: Reference) -> str:
    return (
        f"{reference.child_in_words} is kept, but it seems to refer to {reference.parent_in_words}, which is masked, "
        "so its rows would point at the wrong ones. Mask it, give its rule a reason, or add this to the ruleset's "
        f"references: {reference.as_line()}"
    )


def _kept(resolution: Resolution) -> Iterator[tuple[Place, str]]:
    """Yield each column that is kept, with its reason.

    A column that follows a ruleset's reference still counts, because anyone can write a reference.
    """
    referring = {child for reference in resolution.references for child, _ in reference.pairs}
    for table in resolution.tables:
        for name, how in table.treatments.items():
            place = Place(table.name, name)
            own = resolution.matched.rules.get(place)
            is_kept_whole = not how.masks and (not how.follows or place in referring)
            has_kept_rows = place in resolution.conditional_links and any(not step.masks for step in how.walk())
            if is_kept_whole or (has_kept_rows and not (own and own.masks)):
                yield place, how.reason


def _kept_keys(treated: TreatedTable, referring: set[Place]) -> list[str]:
    """Return the kept columns of a table's own key, if the table is about people."""
    own = (how for name, how in treated.treatments.items() if Place(treated.name, name) not in referring)
    if not any(how.info_type in _OF_A_PERSON for how in own):
        return []
    table = treated.table
    unique = {key.columns for key in table.unique_keys}
    names = [*table.primary_key] or [column.name for column in table.columns if column.name.lower() == "id"]
    names += [column.name for column in table.columns if column.kind == ColumnKind.UUID and (column.name,) in unique]
    return [name for name, how in treated.treatments.items() if name in names and not how.masks and not how.follows]
