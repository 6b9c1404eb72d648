"""What a plan owes to the findings of discovery, once it has run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from connections.catalogue import Catalogue, Labels
from connections.models import Connection
from connections.names import Place, match_labels
from governance.errors import listing
from rules.discovery.finding import Finding
from rules.models import Scan
from rules.treatment import TreatedTable


class Discovered:
    """From every connection to the source, so that a second name escapes nothing."""

    def __init__(self, aliases: Sequence[Connection], catalogue: Catalogue) -> None:
        scans = list(Scan.objects.filter(source__in=aliases).exclude(scanned_at=None).order_by("scanned_at"))
        self.scanned_at = scans[-1].scanned_at if scans else None
        self._seen = {place for scan in scans for place in scan.findings}
        found = {place: found for scan in scans for place, found in scan.findings.items() if found.info_type}
        labels: list[Labels] = [alias.labels for alias in aliases]
        corrections = {place: label for some in labels for place, label in match_labels(catalogue, some)[0].items()}
        self._dismissed = {place: found[place] for place in found if corrections.get(place, True) is None}
        self.sensitive: Mapping[Place, Finding] = {p: found[p] for p in found if p not in self._dismissed}

    def problems(self, tables: Iterable[TreatedTable]) -> Iterator[str]:
        for place, reason in _kept(tables):
            if place in self.sensitive and not reason.strip():
                yield (
                    f"{place} is kept, but discovery found {self.sensitive[place].in_words} in it. "
                    "Mask it, give its rule a reason, or correct its info type in the inventory."
                )

    def warnings(self, tables: Iterable[TreatedTable]) -> Iterator[str]:
        kept = [place for place, _ in _kept(tables)]
        for place in (place for place in kept if place in self._dismissed):
            yield (
                f"{place} is kept. Discovery found {self._dismissed[place].in_words} in it, but an engineer marked it "
                "as not sensitive."
            )
        if not self.scanned_at:
            yield from [
                "Discovery has not looked at this source, so nobody may know what its kept columns hold."
            ] * bool(kept)
        elif unseen := [str(place) for place in kept if place not in self._seen]:
            yield f"Kept, and new since discovery ran on {self.scanned_at:%Y-%m-%d}: {listing(unseen)}."


def _kept(tables: Iterable[TreatedTable]) -> Iterator[tuple[Place, str]]:
    for table in tables:
        for name, how in table.treatments.items():
            if not how.masks and not how.follows:
                yield Place(table.name, name), how.reason
