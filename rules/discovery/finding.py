"""Defines what discovery stores about one column, and how two scans differ."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from connections.names import Place
from masking.info_types import InfoType
from masking.step import WrittenRule
from rules.discovery.decision import Review
from rules.references import Reference


class Finding(BaseModel, frozen=True):
    type: str
    info_type: InfoType | None = None
    confidence: float | None = None
    reason: str = ""
    suggestion: WrittenRule | None = None
    review: Review | None = None
    """This is None in the scans of earlier releases."""
    table_holds: str = ""
    """If the table is better copied empty, this says what it holds, such as sessions."""
    is_key_of_people: bool = False
    typed_references: dict[str, Place] = {}
    """For cells such as crm.person/17, this gives the key that each prefix refers to."""
    inside: tuple[InfoType, ...] = ()
    """For prose and documents, these are all the info types found in them. `info_type` is the first."""
    refers_to: Place | None = None
    """This is the parent of a likely foreign key that the source does not declare."""
    references: tuple[Reference, ...] = ()
    """These are the column's likely references, for some rows or all. Earlier releases stored only `refers_to`."""

    def with_reference(self, reference: Reference) -> "Finding":
        parent = reference.pairs[0][1]
        said = f"Some of its values are keys of {parent}." if reference.when else f"Its values are keys of {parent}."
        changes = {
            "references": (*self.references, reference),
            "refers_to": self.refers_to if reference.when else parent,
            "reason": f"{self.reason} {said}".strip(),
        }
        return self.model_copy(update=changes)

    def likely_references(self, place: Place) -> tuple[Reference, ...]:
        if self.references or not self.refers_to:
            return self.references
        return (Reference.between(place, self.refers_to),)

    @property
    def label(self) -> InfoType | None:
        """Return the info type that a plan gives the column as a whole."""
        return InfoType.FREE_TEXT if self.inside else self.info_type

    @property
    def in_words(self) -> str:
        if self.inside:
            return f"text with {', '.join(found.label for found in self.inside)}"
        return self.info_type.label if self.info_type else "nothing sensitive"


class Change(BaseModel, frozen=True):
    table: str
    column: str | None
    what: str


def changes(before: Mapping[Place, Finding], now: Mapping[Place, Finding]) -> Iterator[Change]:
    old_tables, new_tables = ({place.table for place in side} for side in (before, now))
    yield from (Change(table=table, column=None, what="is new") for table in sorted(new_tables - old_tables))
    yield from (Change(table=table, column=None, what="is gone") for table in sorted(old_tables - new_tables))
    for place, found in now.items():
        said = []
        old = before.get(place)
        if not old:
            if found.info_type or place.table in old_tables:
                said.append(f"is new, and holds {found.in_words}")
        else:
            if old.type != found.type:
                said.append(f"was {old.type} and is now {found.type}")
            if old.in_words != found.in_words:
                said.append(f"held {old.in_words} and now holds {found.in_words}")
            known = old.likely_references(place)
            new = [reference for reference in found.likely_references(place) if reference not in known]
            said += [f"now seems to refer to {reference.parent_in_words}" for reference in new]
        yield from (Change(table=place.table, column=place.column, what=what) for what in said)
    for place in before:
        if place not in now and place.table in new_tables:
            yield Change(table=place.table, column=place.column, what="is gone")
