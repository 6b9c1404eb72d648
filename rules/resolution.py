"""Gives every column its treatment: its own rule, or that of the column it references or inherits."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from connections.catalogue import Catalogue, ForeignKey, Labels, Selection
from connections.names import Names, Place, match_labels
from connections.stores.base import Findings
from governance.errors import listing
from masking.info_types import InfoType
from masking.techniques.keep import KEEP
from rules.matching import match
from rules.reading import circles, columns_read
from rules.rule import Rule, WrittenTable
from rules.suitability import unsuitable
from rules.treatment import TreatedTable, Treatment


@dataclass(frozen=True)
class Link:
    leader: Place
    follower: Place
    foreign_key: ForeignKey | None
    """None for an inherited column."""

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
    ) -> None:
        self.findings = Findings()
        self.matched = match(catalogue, ruleset, selected, self.findings)
        self._catalogue = catalogue
        self._filled = {table.name: table for table in catalogue.tables if table.name not in self.matched.empty}
        self._columns = {Place(t.name, column.name): column for t in self._filled.values() for column in t.columns}
        self.links = list(self._links())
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

    def _spread_rules(self) -> None:
        """Masks spread first, so that a `keep` never wins over one."""
        written = self.matched.rules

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
        if overruled := [str(place) for place in written if place in self._led_by]:
            self.findings.warnings.append(
                f"Masked although ruled keep, because the column they follow is masked: {listing(overruled)}."
            )

    def _followers_of_undecided(self) -> set[Place]:
        """These need no rule: they will follow a column that does."""
        led, found = {link.follower for link in self.links}, set[Place]()
        waiting = [place for place, column in self._columns.items() if place not in led and not column.is_generated]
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
            table = self._filled[place.table]
            if link := self._led_by.get(place):
                subject = link.in_follower(self._treatments[link.leader].subject) or ()
            elif written := treatment.options.get("subject"):
                names = Names(
                    (column.name for column in table.stored_columns), ignore_case=self._catalogue.ignores_case
                )
                subject = (name,) if (name := names.find(written)) else ()
                if not name:
                    self.findings.problems.append(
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
                found = columns_read(how, place, self._filled[place.table], self.findings.problems)
            self._treatments[place] = how.model_copy(update={"columns_read": found})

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

    def conflicts(self, table: str) -> list[str]:
        """What is wrong with the rules that the table has, as opposed to those that it lacks."""
        return [why for why in self.findings.problems if why.startswith((f"{table}.", f"There is a rule for {table}."))]

    def undecided(self, table: str) -> list[str]:
        """The columns that need a rule of their own and have none."""
        stored = self._filled[table].stored_columns if table in self._filled else []
        places = (Place(table, column.name) for column in stored)
        return [place.column for place in places if place not in self._treatments and place not in self._waiting]

    def _undecided(self) -> Iterator[str]:
        for table in self._filled.values():
            absent = {
                name: key.parent for key in table.foreign_keys if key.parent not in self._filled for name in key.columns
            }
            undecided = self.undecided(table.name)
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
