"""Tells the tables of people's own records from those that everyone shares."""

from collections.abc import Callable, Iterator

from rules.references import Reference
from runs.subset_drafts.names import (
    Relationship,
    Subject,
    is_about_accounts,
    is_named_after,
    mentions_records,
    relation_of,
    subject_of,
)
from runs.subset_drafts.people import IDENTIFYING, People
from runs.subset_drafts.source import DraftedSource


class Ownership:
    """A table that is not `personal` is shared."""

    def __init__(self, source: DraftedSource, people: People) -> None:
        self._source = source
        self._people = people
        self._always_shared = {*people.staff, *self._parts_of_staff(), *self._versions_of_content()}
        self._always_shared.update(filter(self._holds_state, source.tables))
        self.personal = set(people.sampled)
        self._grow(self._has_owner)
        self._grow(lambda table: self._has_owner(table) or self._is_record(table))

    def _parts_of_staff(self) -> Iterator[str]:
        """Yield the tables that the staff's accounts need, such as that of their e-mail addresses."""
        for table in filter(is_about_accounts, self._source.tables):
            references = self._source.references_of(table)
            owners = {one.parent for one in references if relation_of(one.columns[-1]) == Relationship.OWNER}
            if owners & set(self._people.staff) and not owners & set(self._people.sampled):
                yield table

    def _versions_of_content(self) -> set[str]:
        """Return the parts that content points at, as a page does at its revision, and the parts of those parts."""
        between_parts = [one for one in self._source.references if subject_of(one.parent) == Subject.PART]
        found = {one.parent for one in between_parts if subject_of(one.table) == Subject.CONTENT}
        between_parts = [one for one in between_parts if subject_of(one.table) == Subject.PART]
        while new := {one.table for one in between_parts if one.parent in found} - found:
            found |= new
        return found

    def _grow(self, is_personal: Callable[[str], bool]) -> None:
        others = [name for name in self._source.tables if name not in self._always_shared]
        while new := [name for name in others if name not in self.personal and is_personal(name)]:
            self.personal.update(new)

    def _holds_state(self, table: str) -> bool:
        """A table of one row that is about nobody holds the application's own state, such as a position in a log."""
        source = self._source
        refers_to_people = any(one.parent in self._people.sampled for one in source.references_of(table))
        return not refers_to_people and not source.info_types(table) and source.row_count(table) == 1

    def owners_of(self, table: str) -> list[Reference]:
        """Return the references by which the table's rows are somebody's."""
        references = [
            reference
            for reference in self._source.references_of(table)
            if reference.parent in self.personal and reference.parent != table
        ]
        strongest = max(map(self._claim, references), default=None)
        return [reference for reference in references if self._claim(reference) == strongest]

    def _claim(self, reference: Reference) -> Relationship:
        is_to_people = reference.parent in self._people.sampled or subject_of(reference.parent) == Subject.PERSON
        return relation_of(reference.columns[-1]) if is_to_people else Relationship.OWNER

    def is_incidental(self, reference: Reference) -> bool:
        """Tell whether the reference names a person who only had to do with a row that is someone else's."""
        if reference.table in self._people.sampled:
            return reference.parent in self._people.sampled
        return self._claim(reference) < Relationship.OWNER and reference not in self.owners_of(reference.table)

    def _has_owner(self, table: str) -> bool:
        return any(self._is_owned_by(reference) for reference in self.owners_of(table))

    def _is_owned_by(self, reference: Reference) -> bool:
        table = reference.table
        subject = subject_of(table)
        claim = self._claim(reference)
        is_to_people = reference.parent in self._people.sampled
        is_required = not reference.when and not self._is_optional(reference)
        is_direct = is_to_people and claim == Relationship.OWNER and not reference.when
        if is_direct and is_named_after(table, reference.columns[-1]):
            return True
        if subject == Subject.CONTENT:
            return claim == Relationship.OWNER and is_required and self._only_joins(reference)
        if subject == Subject.SETTING or self._is_part_of_shared_row(table):
            return is_direct or (claim == Relationship.OWNER and is_required)
        if claim < Relationship.AUTHOR:
            return False
        return subject == Subject.RECORD or is_to_people or is_required or self._is_mostly_filled(reference)

    def _is_optional(self, reference: Reference) -> bool:
        return any(self._source.column(reference.table, name).nullable for name in reference.columns)

    def _is_mostly_filled(self, reference: Reference) -> bool:
        """A warehouse may have an address, as a customer does, but most do not refer to one."""
        keys = self._source.sample(reference.table, reference.columns)
        return 2 * keys.drop_nulls().height >= keys.height

    def _only_joins(self, reference: Reference) -> bool:
        """Tell whether a table that is named for content, such as member_roles, only links a row to that content."""
        others = [one for one in self._source.references_of(reference.table) if one.parent != reference.parent]
        subject = subject_of(reference.table)
        joins = any(subject_of(one.parent) == subject and one.parent != one.table for one in others)
        referred_to = any(one.parent == reference.table != one.table for one in self._source.references)
        return joins and not referred_to

    def _is_part_of_shared_row(self, table: str) -> bool:
        """A page's revisions are such a part. An order's lines are not, though they refer to products."""
        if subject_of(table) != Subject.PART:
            return False
        linked = {one.parent for one in self._source.references_of(table)}
        linked |= {one.table for one in self._source.references if one.parent == table}
        subjects = {subject_of(name) for name in linked - {table, *self._people.sampled}}
        return Subject.CONTENT in subjects and Subject.RECORD not in subjects

    def _is_record(self, table: str) -> bool:
        """Tell whether a table that no reference gives an owner is about people all the same."""
        subject = subject_of(table)
        if subject in (Subject.CONTENT, Subject.SETTING) or self._is_part_of_shared_row(table):
            return False
        if self._source.info_types(table) & IDENTIFYING:
            return True
        if subject == Subject.RECORD:
            return not self._is_list_of_choices(table)
        return mentions_records(table) and self._source.has_own_mask(table)

    def _is_list_of_choices(self, table: str) -> bool:
        """Tell whether the table's rows have names and are referred to, as an accountant's journals are."""
        is_named = any(self._source.is_kept(table, name) for name in ("name", "code", "label"))
        return is_named and any(one.parent == table != one.table for one in self._source.references)
