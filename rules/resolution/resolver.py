"""Gives every column its treatment: its own rule, or that of the column it references or inherits."""

from collections.abc import Iterator, Mapping, Sequence

from connections.catalogue import Catalogue, Labels, Selection, Table
from connections.names import Place
from connections.stores.findings import Findings
from governance.errors import listing
from masking.info_types import InfoType
from rules.references import Reference
from rules.resolution.columns_read import cycles_of_masked_reads
from rules.resolution.links import ColumnLink, broken_links, declared_links, reference_links
from rules.resolution.matching import match
from rules.resolution.propagation import Propagation
from rules.resolution.reference_matching import MatchedReferences
from rules.resolution.suitability import unsuitable
from rules.rule import WrittenTable
from rules.treatment import TreatedTable


class Resolution:
    """Works out the treatment of every column. `tables` is complete only if `findings` has no problems."""

    def __init__(
        self,
        catalogue: Catalogue,
        ruleset: Mapping[str, WrittenTable],
        selected: Selection,
        labels: Labels | None = None,
        discovered: Mapping[Place, InfoType | None] | None = None,
        references: Sequence[Reference] = (),
    ) -> None:
        self.findings = Findings()
        self.matched = match(catalogue, ruleset, selected, self.findings)
        self._copied = {table.name: table for table in catalogue.tables if table.name not in self.matched.empty}
        self.matched_references = MatchedReferences(catalogue, ruleset, selected, references, self.findings)
        self.references = [found for found in self.matched_references.references if found.table in self._copied]
        """These are the references of the tables whose rows are copied, in the source's spelling."""
        present = {table.name for table in catalogue.tables}
        self.subset_references = [found for found in self.matched_references.references if found.table in present]
        """A subset also follows those of the tables that are copied empty, which may join two others."""
        empty = self.matched.empty | self.matched_references.outside_empty
        self._outside = {t.name: t for t in self.matched_references.outside_tables if t.name not in empty}
        referring = list(reference_links(self.matched_references.references, self._copied | self._outside))
        self.links = [*declared_links(self._copied), *(link for link in referring if not link.when)]
        """These links hold for every row."""
        self.conditional_links: dict[Place, list[ColumnLink]] = {}
        for link in referring:
            if link.when:
                self.conditional_links.setdefault(link.follower, []).append(link)

        propagation = Propagation(
            catalogue, self._copied, self._outside, self.links, self.conditional_links, self.findings
        )
        orphaned = [reference for reference in self.references if reference.parent in empty]
        propagation.spread_rules(self.matched.rules, self.matched_references.outside_rules, orphaned)
        self._waiting = propagation.followers_of_undecided()
        propagation.find_subjects()
        propagation.find_columns_read()
        propagation.fit_widths()
        propagation.follow_conditions()
        propagation.label(labels or {}, discovered or {})
        self._treatments = propagation.treatments
        self._without_fallback = propagation.without_fallback

        self.tables = [self._treated(table) for table in catalogue.tables]
        self.findings.problems += [*self._undecided(), *broken_links(self.links, self._treatments, self._copied)]
        self.findings.warnings += self._reference_warnings()
        self.findings.problems += [
            problem for table in self.tables for problem in (*unsuitable(table), *cycles_of_masked_reads(table))
        ]
        self.findings.problems += [why for name, why in catalogue.unreadable.items() if name in self._copied]

    def _treated(self, table: Table) -> TreatedTable:
        places = (Place(table.name, column.name) for column in table.stored_columns)
        treatments = {place.column: self._treatments[place] for place in places if place in self._treatments}
        return TreatedTable(table=table, empty=table.name not in self._copied, treatments=treatments)

    def _reference_warnings(self) -> Iterator[str]:
        if open_ended := sorted(map(str, self._without_fallback)):
            yield f"Only references give {listing(open_ended)} a rule. A row that meets none of them fails the run."
        for reference in self.references:
            is_left_out = reference.parent in self._outside and reference.parent not in self._copied
            if is_left_out and any(parent not in self._treatments for _, parent in reference.pairs):
                yield (
                    f"{reference.child_in_words} cannot follow {reference.parent_in_words}: the job leaves that "
                    "out, and the ruleset has no rule for it."
                )

    def has_reference(self, child: Place, parent: Place) -> bool:
        """Return whether a reference links the column to this parent, or links all its rows to any parent."""
        return any(
            own == child and (other == parent or not reference.when)
            for reference in self.references
            for own, other in reference.pairs
        )

    def conflicts(self, table: str) -> list[str]:
        """Return the problems with the rules that the table has, leaving out those about missing rules."""
        openings = (f"{table}.", f"{table} (", f"There is a rule for {table}.")
        return [why for why in self.findings.problems if why.startswith(openings)]

    def undecided(self, table: str) -> list[str]:
        """Return the columns that lack a rule, for all rows or for those that meet no reference's condition."""
        partly = sorted(place.column for place in self._without_fallback if place.table == table)
        return self.unruled(table) + partly

    def unruled(self, table: str) -> list[str]:
        """Return the columns that need a rule of their own before a plan can be made."""
        stored = self._copied[table].stored_columns if table in self._copied else []
        places = (Place(table, column.name) for column in stored)
        return [place.column for place in places if place not in self._treatments and place not in self._waiting]

    def _undecided(self) -> Iterator[str]:
        for table in self._copied.values():
            absent = {
                name: key.parent for key in table.foreign_keys if key.parent not in self._copied for name in key.columns
            }
            undecided = self.unruled(table.name)
            if plain := [name for name in undecided if name not in absent]:
                yield (
                    f"{table.name} has no rule for {listing(plain, 30)}. "
                    "Give each a technique or keep, or copy the table empty."
                )
            for name, parent in absent.items():
                treatment = self._treatments.get(Place(table.name, name))
                place = Place(table.name, name)
                if parent in self.matched.empty and not self._is_nullified(table.name, parent):
                    yield (
                        f"{place} refers to {parent}, which is copied empty. "
                        f"Rule it nullify, or copy {table.name} empty too."
                    )
                elif not treatment and name in undecided:
                    yield f"{place} refers to {parent}, whose rows the job leaves out. Give it a rule of its own."

    def _is_nullified(self, table: str, parent: str) -> bool:
        """Return whether each of the table's foreign keys to the parent gets a NULL, which switches that key off."""
        keys = (key for key in self._copied[table].foreign_keys if key.parent == parent)
        return all(any(self._gives_null(Place(table, name)) for name in key.columns) for key in keys)

    def _gives_null(self, place: Place) -> bool:
        return place in self._treatments and self._treatments[place].declaration.gives_null
