"""Gives every column its treatment: its own rule, or that of the column it references or inherits."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from connections.catalogue import Catalogue, ForeignKey, Labels, Selection
from connections.names import Names, Place, match_labels
from connections.stores.findings import Findings
from governance.errors import Refusal, listing
from masking.info_types import InfoType
from masking.techniques.keep import KEEP
from masking.techniques.key import KEY
from rules.references import Reference
from rules.resolution.columns_read import circles, columns_read
from rules.resolution.conditional import Branch, conditional_treatment
from rules.resolution.matching import match
from rules.resolution.reference_matching import MatchedReferences
from rules.resolution.suitability import unsuitable
from rules.rule import Rule, WrittenTable
from rules.treatment import TreatedTable, Treatment


@dataclass(frozen=True)
class Link:
    leader: Place
    follower: Place
    foreign_key: ForeignKey | Reference | None
    """None for an inherited column."""

    @property
    def when(self) -> str | None:
        return self.foreign_key.when if isinstance(self.foreign_key, Reference) else None

    def in_follower(self, columns: tuple[str, ...]) -> tuple[str, ...] | None:
        """The follower's own copies of these columns of the leader, if it has them all."""
        if not self.foreign_key:
            return columns
        copies = dict(zip(self.foreign_key.parent_columns, self.foreign_key.columns, strict=True))
        return tuple(copies[name] for name in columns) if set(columns) <= set(copies) else None


class Resolution:
    """`tables` is complete only if `findings` has no problems."""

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
        self._catalogue = catalogue
        self._filled = {table.name: table for table in catalogue.tables if table.name not in self.matched.empty}
        self.matched_references = MatchedReferences(catalogue, ruleset, selected, references, self.findings)
        self.references = [found for found in self.matched_references.references if found.table in self._filled]
        """Those of the tables whose rows are copied, in the source's spelling."""
        self._empty = self.matched.empty | self.matched_references.outside_empty
        outside = {t.name: t for t in self.matched_references.outside_tables if t.name not in self._empty}
        self._ruled = self._filled | outside
        self._columns = {Place(t.name, column.name): column for t in self._ruled.values() for column in t.columns}
        referring = list(self._reference_links())
        self.links = [*self._links(), *(link for link in referring if not link.when)]
        """Those that hold for every row."""
        self.conditional_links: dict[Place, list[Link]] = {}
        for link in referring:
            if link.when:
                self.conditional_links.setdefault(link.follower, []).append(link)
        self._without_fallback: set[Place] = set()
        self._treatments: dict[Place, Treatment] = {}
        self._led_by: dict[Place, Link] = {}
        self._followers: dict[Place, list[Link]] = defaultdict(list)
        for link in self.links:
            self._followers[link.leader].append(link)
        self._spread_rules()
        self._waiting = self._followers_of_undecided()
        self._find_subjects()
        self._find_columns_read()
        self._fit_widths()
        self._follow_conditions()
        self._label(labels or {}, discovered or {})
        self.tables = [
            TreatedTable(
                table=table,
                empty=table.name not in self._filled,
                treatments={
                    c.name: found
                    for c in table.stored_columns
                    if (found := self._treatments.get(Place(table.name, c.name)))
                },
            )
            for table in catalogue.tables
        ]
        self.findings.problems += [*self._undecided(), *self._broken_links()]
        self.findings.warnings += self._reference_warnings()
        self.findings.problems += [
            problem for table in self.tables for problem in (*unsuitable(table), *circles(table))
        ]
        self.findings.problems += [why for name, why in catalogue.unreadable.items() if name in self._filled]

    def _links(self) -> Iterator[Link]:
        for table in self._filled.values():
            for key in table.foreign_keys:
                for column, parent_column in zip(key.columns, key.parent_columns, strict=True):
                    link = Link(Place(key.parent, parent_column), Place(table.name, column), key)
                    if key.parent in self._filled and link.leader != link.follower:
                        yield link
            for inherited in table.columns:
                for parent in set(inherited.inherited_from) & set(self._filled):
                    yield Link(Place(parent, inherited.name), Place(table.name, inherited.name), None)

    def _reference_links(self) -> Iterator[Link]:
        for reference in self.matched_references.references:
            if reference.table in self._ruled and reference.parent in self._ruled:
                yield from (Link(parent, child, reference) for child, parent in reference.pairs if parent != child)

    def _spread_rules(self) -> None:
        """Masks spread first, so that a `keep` never wins over one."""
        written = self.matched.rules | self.matched_references.outside_rules

        def spread(seeds: Mapping[Place, Rule]) -> None:
            waiting = deque(place for place in self._columns if place in seeds and place not in self._treatments)
            self._treatments |= {place: Treatment(**seeds[place].model_dump()) for place in waiting}
            while waiting:
                for link in self._followers[waiting.popleft()]:
                    if link.follower not in self._treatments and not self._columns[link.follower].is_generated:
                        self._treatments[link.follower] = self._treatments[link.leader].model_copy(
                            update={"follows": str(link.leader)}
                        )
                        self._led_by[link.follower] = link
                        waiting.append(link.follower)

        spread({place: rule for place, rule in written.items() if rule.masks})
        spread(written)
        spread({place: Rule(technique=KEEP.name) for place in self._columns if self._is_computed_from_kept(place)})
        spread({place: Rule(technique=KEY.name) for place in self._orphans()})
        if overruled := [str(place) for place in self.matched.rules if place in self._led_by]:
            self.findings.warnings.append(
                f"Masked although ruled keep, because the column they follow is masked: {listing(overruled)}."
            )

    def _orphans(self) -> Iterator[Place]:
        """These have no parent's rule to follow, since it is copied empty. Keeping them would need a decision."""
        led = {link.follower for link in self.links}
        for reference in self.references:
            if reference.parent in self._empty and not reference.when:
                children = (child for child, _ in reference.pairs if child not in led)
                yield from (child for child in children if self._columns[child].kind in KEY.accepts)

    def _follow_conditions(self) -> None:
        """Gives its `case` to each column that refers under a condition, and passes that on to its followers."""
        leading: dict[Place, list[Link]] = {place: [] for place in self.conditional_links}
        waiting = list(leading)
        while waiting:
            for link in self._followers[waiting.pop()]:
                if link.follower not in leading:
                    waiting.append(link.follower)
                leading.setdefault(link.follower, []).append(link)
        needs = {
            place: [link.leader for link in (*links, *self.conditional_links.get(place, ()))]
            for place, links in leading.items()
        }
        try:
            order = [place for place in TopologicalSorter(needs).static_order() if place in leading]
        except CycleError as error:
            ring = error.args[1][1:]
            self.findings.problems.append(
                f"{ring[0]} refers to itself, through {listing(map(str, ring[1:]))} and a condition. "
                "Remove one of these references."
            )
            return
        for place in order:
            try:
                self._follow_again(place, leading[place])
                self._add_branches(place)
            except Refusal as refusal:
                self.findings.problems += refusal.problems

    def _follow_again(self, place: Place, links: list[Link]) -> None:
        for link in links:
            leader = self._treatments.get(link.leader)
            present = self._treatments.get(place)
            gives_way = not present or not present.masks or self._led_by.get(place) == link
            if leader and leader.masks and gives_way and not self._columns[place].is_generated:
                self._treatments[place] = self._as_follower(link).model_copy(update={"follows": str(link.leader)})
                self._led_by[place] = link

    def _add_branches(self, place: Place) -> None:
        links = [link for link in self.conditional_links.get(place, ()) if link.leader in self._treatments]
        if not links or self._columns[place].is_generated:
            return
        own = self._treatments.get(place)
        branches = [Branch(link.when or "", link.leader, self._as_follower(link)) for link in links]
        self._treatments[place] = conditional_treatment(place, self._ruled[place.table], branches, own)
        if not own:
            self._without_fallback.add(place)

    def _as_follower(self, link: Link) -> Treatment:
        leader = self._treatments[link.leader]
        read = tuple(leader.columns_read.values())
        copies = link.in_follower(read)
        if copies is None:
            raise Refusal(
                f"{link.follower} cannot follow {link.leader}, which is worked out from {listing(read)}. "
                "Use only columns that the reference also holds."
            )
        return leader.model_copy(update={"columns_read": dict(zip(leader.columns_read, copies, strict=True))})

    def _reference_warnings(self) -> Iterator[str]:
        if open_ended := sorted(map(str, self._without_fallback)):
            yield f"Only references give {listing(open_ended)} a rule. A row that meets none of them fails the run."
        for reference in self.references:
            is_left_out = reference.parent in self._ruled and reference.parent not in self._filled
            if is_left_out and any(parent not in self._treatments for _, parent in reference.pairs):
                yield (
                    f"{reference.child_in_words} cannot follow {reference.parent_in_words}: the job leaves that "
                    "out, and the ruleset has no rule for it."
                )

    def _followers_of_undecided(self) -> set[Place]:
        """These need no rule: they will follow a column that does."""
        led, found = {link.follower for link in self.links}, set[Place]()
        waiting = [
            place
            for place, column in self._columns.items()
            if place not in led and not column.is_generated and place.table in self._filled
        ]
        while waiting:
            if (place := waiting.pop()) not in self._treatments:
                followers = {link.follower for link in self._followers[place]} - found
                found |= followers
                waiting += followers
        return found

    def _is_computed_from_kept(self, place: Place) -> bool:
        inputs = self._columns[place].generated_from
        treatments = (self._treatments.get(Place(place.table, name)) for name in inputs or ())
        return inputs is not None and all(treatment and not treatment.masks for treatment in treatments)

    def _find_subjects(self) -> None:
        shifted = {place: found for place, found in self._treatments.items() if found.declaration.has_subject}
        for place, treatment in shifted.items():  # leaders come before their followers
            table = self._ruled[place.table]
            if link := self._led_by.get(place):
                subject = link.in_follower(self._treatments[link.leader].subject) or ()
            elif written := treatment.options.get("subject"):
                names = Names(
                    (column.name for column in table.stored_columns), ignore_case=self._catalogue.ignores_case
                )
                subject = (name,) if (name := names.find(written)) else ()
                if not name:
                    self._problems_of(place).append(
                        f"{place}: its subject {written} is not a column of the table.{names.hint(written)}"
                    )
            else:
                subject = tuple(
                    n
                    for n in table.primary_key
                    if Place(table.name, n) not in shifted and not self._columns[Place(table.name, n)].is_generated
                )
            self._treatments[place] = treatment.model_copy(update={"subject": subject})

    def _find_columns_read(self) -> None:
        for place, how in self._treatments.items():
            if not (how.declaration.reads or how.declaration.reads_masked):
                continue
            if link := self._led_by.get(place):
                led = self._treatments[link.leader].columns_read
                found = dict(zip(led, link.in_follower(tuple(led.values())) or (), strict=False))
            else:
                found = columns_read(how, place, self._ruled[place.table], self._problems_of(place))
            self._treatments[place] = how.model_copy(update={"columns_read": found})

    def _problems_of(self, place: Place) -> list[str]:
        """Too little is known of a left-out table to find fault with its own rules."""
        return self.findings.problems if place.table in self._filled else []

    def _fit_widths(self) -> None:
        """Columns joined by foreign keys take one form, which fits the narrowest of them."""
        widths = {
            place: width
            for place, treatment in self._treatments.items()
            if (width := self._columns[place].max_length) and width < treatment.declaration.min_width
        }
        joined = defaultdict(list)
        for link in self.links:
            if link.foreign_key:
                joined[link.leader].append(link.follower)
                joined[link.follower].append(link.leader)
        for start in sorted(widths, key=widths.__getitem__):
            waiting, technique = [start], self._treatments[start].technique
            while waiting:
                treatment = self._treatments.get(place := waiting.pop())
                if treatment and treatment.technique == technique and treatment.width is None:
                    self._treatments[place] = treatment.model_copy(update={"width": widths[start]})
                    waiting += joined[place]

    def _label(self, labels: Labels, discovered: Mapping[Place, InfoType | None]) -> None:
        """A column is what its label says, or its leader's; else what its technique masks, or discovery found."""
        found, stray = match_labels(self._catalogue, labels)
        waiting = list(found)
        while waiting:
            for link in self._followers[waiting.pop()]:
                if link.follower not in found:
                    found[link.follower] = found[link.leader]
                    waiting.append(link.follower)
        for place, treatment in self._treatments.items():
            if info_type := found.get(place) or treatment.declaration.info_type or discovered.get(place):
                self._treatments[place] = treatment.model_copy(update={"info_type": info_type})
        if stray:
            self.findings.warnings.append(f"The source has info types for columns that it lacks: {listing(stray)}.")

    def has_reference(self, child: Place, parent: Place) -> bool:
        """Whether a reference ties the column to this parent, or ties all its rows to any."""
        return any(
            own == child and (other == parent or not reference.when)
            for reference in self.references
            for own, other in reference.pairs
        )

    def conflicts(self, table: str) -> list[str]:
        """What is wrong with the rules that the table has, as opposed to those that it lacks."""
        openings = (f"{table}.", f"{table} (", f"There is a rule for {table}.")
        return [why for why in self.findings.problems if why.startswith(openings)]

    def undecided(self, table: str) -> list[str]:
        """The columns that lack a rule of their own: for all rows, or for those that meet no reference's condition."""
        partly = sorted(place.column for place in self._without_fallback if place.table == table)
        return self.unruled(table) + partly

    def unruled(self, table: str) -> list[str]:
        """The columns that need a rule of their own before a plan can be made."""
        stored = self._filled[table].stored_columns if table in self._filled else []
        places = (Place(table, column.name) for column in stored)
        return [place.column for place in places if place not in self._treatments and place not in self._waiting]

    def _undecided(self) -> Iterator[str]:
        for table in self._filled.values():
            absent = {
                name: key.parent for key in table.foreign_keys if key.parent not in self._filled for name in key.columns
            }
            undecided = self.unruled(table.name)
            if plain := [name for name in undecided if name not in absent]:
                yield (
                    f"{table.name} has no rule for {listing(plain, 30)}. "
                    "Give each a technique or keep, or copy the table empty."
                )
            for name, parent in absent.items():
                treatment, place = self._treatments.get(Place(table.name, name)), Place(table.name, name)
                if parent in self.matched.empty and not self._is_nullified(table.name, parent):
                    yield (
                        f"{place} refers to {parent}, which is copied empty. "
                        f"Rule it nullify, or copy {table.name} empty too."
                    )
                elif not treatment and name in undecided:
                    yield f"{place} refers to {parent}, whose rows the job leaves out. Give it a rule of its own."

    def _is_nullified(self, table: str, parent: str) -> bool:
        """One NULL in a foreign key frees the row from it."""
        keys = (key for key in self._filled[table].foreign_keys if key.parent == parent)
        return all(any(self._gives_null(Place(table, name)) for name in key.columns) for key in keys)

    def _gives_null(self, place: Place) -> bool:
        return place in self._treatments and self._treatments[place].declaration.gives_null

    def _broken_links(self) -> Iterator[str]:
        for link in self.links:
            leader, follower = self._treatments.get(link.leader), self._treatments.get(link.follower)
            if not (link.foreign_key and leader and follower) or self._gives_null(link.follower):
                continue
            if link.follower.table not in self._filled:
                continue
            if _effect(leader) != _effect(follower):
                yield (
                    f"{link.follower} ({follower.technique}) refers to {link.leader} ({leader.technique}), so "
                    "both must be "
                    f"masked alike. Put the rule on {link.leader} alone."
                )
            elif link.in_follower(leader.subject) != follower.subject:
                yield (
                    f"{link.leader} is shifted by {listing(leader.subject) or 'its own value'}, which "
                    f"{link.follower} cannot follow. "
                    "Choose a subject that the foreign key also holds."
                )
            elif link.in_follower(read := tuple(leader.columns_read.values())) != tuple(follower.columns_read.values()):
                yield (
                    f"{link.leader} is worked out from {listing(read)}, which {link.follower} cannot follow. "
                    "Use only columns that the foreign key also holds."
                )
            elif leader.declaration.reads_masked:
                yield f"{link.leader} is referred to by {link.follower}, so its rule cannot use MASKED()."


def _effect(treatment: Treatment) -> tuple[str, dict[str, object]]:
    has_subject = treatment.declaration.has_subject
    return treatment.technique, {
        name: value for name, value in treatment.options.items() if not (has_subject and name == "subject")
    }
