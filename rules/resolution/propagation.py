"""Passes rules along the links between columns, and completes each column's treatment."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from connections.catalogue import Catalogue, Labels, Table
from connections.names import Names, Place, match_labels
from connections.stores.findings import Findings
from governance.errors import Refusal, listing
from masking.info_types import InfoType
from masking.techniques.keep import KEEP
from masking.techniques.key import KEY
from rules.references import Reference
from rules.resolution.columns_read import columns_read
from rules.resolution.conditional import Branch, conditional_treatment
from rules.resolution.links import ColumnLink
from rules.rule import Rule
from rules.treatment import Treatment


class Propagation:
    """Builds `treatments` in steps, which `Resolution` calls in order."""

    def __init__(
        self,
        catalogue: Catalogue,
        copied: Mapping[str, Table],
        outside: Mapping[str, Table],
        links: Sequence[ColumnLink],
        conditional_links: Mapping[Place, list[ColumnLink]],
        findings: Findings,
    ) -> None:
        self._catalogue = catalogue
        self._copied = copied
        self._ruled = {**copied, **outside}
        self._columns = {Place(t.name, column.name): column for t in self._ruled.values() for column in t.columns}
        self._links = links
        self._conditional_links = conditional_links
        self._findings = findings
        self._led_by: dict[Place, ColumnLink] = {}
        self._followers: dict[Place, list[ColumnLink]] = defaultdict(list)
        for link in links:
            self._followers[link.leader].append(link)
        self.treatments: dict[Place, Treatment] = {}
        self.without_fallback: set[Place] = set()
        """These columns have a rule only for the rows that meet a reference's condition."""

    def spread_rules(
        self, rules: Mapping[Place, Rule], outside_rules: Mapping[Place, Rule], orphaned: Iterable[Reference]
    ) -> None:
        """Pass each written rule on to the columns that follow it. Masks go first, so `keep` never beats one."""
        written = {**rules, **outside_rules}

        def spread(seeds: Mapping[Place, Rule]) -> None:
            waiting = deque(place for place in self._columns if place in seeds and place not in self.treatments)
            self.treatments |= {place: Treatment(**seeds[place].model_dump()) for place in waiting}
            while waiting:
                for link in self._followers[waiting.popleft()]:
                    if link.follower not in self.treatments and not self._columns[link.follower].is_generated:
                        self.treatments[link.follower] = self.treatments[link.leader].model_copy(
                            update={"follows": str(link.leader)}
                        )
                        self._led_by[link.follower] = link
                        waiting.append(link.follower)

        spread({place: rule for place, rule in written.items() if rule.masks})
        spread(written)
        spread({place: Rule(technique=KEEP.name) for place in self._columns if self._is_computed_from_kept(place)})
        spread({place: Rule(technique=KEY.name) for place in self._orphans(orphaned)})
        if overruled := [str(place) for place in rules if place in self._led_by]:
            self._findings.warnings.append(
                f"Masked although ruled keep, because the column they follow is masked: {listing(overruled)}."
            )

    def _orphans(self, orphaned: Iterable[Reference]) -> Iterator[Place]:
        """Yield the columns that refer to a table which is copied empty, and so have no rule to follow.

        They are masked with `key`, because only a person may decide to keep them.
        """
        led = {link.follower for link in self._links}
        for reference in orphaned:
            if not reference.when:
                children = (child for child, _ in reference.pairs if child not in led)
                yield from (child for child in children if self._columns[child].kind in KEY.accepts)

    def follow_conditions(self) -> None:
        """Give a `case` to each column that refers under a condition, and pass that on to its followers."""
        leading: dict[Place, list[ColumnLink]] = {place: [] for place in self._conditional_links}
        waiting = list(leading)
        while waiting:
            for link in self._followers[waiting.pop()]:
                if link.follower not in leading:
                    waiting.append(link.follower)
                leading.setdefault(link.follower, []).append(link)
        needs = {
            place: [link.leader for link in (*links, *self._conditional_links.get(place, ()))]
            for place, links in leading.items()
        }
        try:
            order = [place for place in TopologicalSorter(needs).static_order() if place in leading]
        except CycleError as error:
            cycle = error.args[1][1:]
            self._findings.problems.append(
                f"{cycle[0]} refers to itself, through {listing(map(str, cycle[1:]))} and a condition. "
                "Remove one of these references."
            )
            return
        for place in order:
            try:
                self._follow_again(place, leading[place])
                self._add_branches(place)
            except Refusal as refusal:
                self._findings.problems += refusal.problems

    def _follow_again(self, place: Place, links: list[ColumnLink]) -> None:
        for link in links:
            leader = self.treatments.get(link.leader)
            present = self.treatments.get(place)
            gives_way = not present or not present.masks or self._led_by.get(place) == link
            if leader and leader.masks and gives_way and not self._columns[place].is_generated:
                self.treatments[place] = self._as_follower(link).model_copy(update={"follows": str(link.leader)})
                self._led_by[place] = link

    def _add_branches(self, place: Place) -> None:
        links = [link for link in self._conditional_links.get(place, ()) if link.leader in self.treatments]
        if not links or self._columns[place].is_generated:
            return
        own = self.treatments.get(place)
        branches = [Branch(link.when or "", link.leader, self._as_follower(link)) for link in links]
        self.treatments[place] = conditional_treatment(place, self._ruled[place.table], branches, own)
        if not own:
            self.without_fallback.add(place)

    def _as_follower(self, link: ColumnLink) -> Treatment:
        leader = self.treatments[link.leader]
        read = tuple(leader.columns_read.values())
        copies = link.in_follower(read)
        if copies is None:
            raise Refusal(
                f"{link.follower} cannot follow {link.leader}, which is worked out from {listing(read)}. "
                "Use only columns that the reference also holds."
            )
        return leader.model_copy(update={"columns_read": dict(zip(leader.columns_read, copies, strict=True))})

    def followers_of_undecided(self) -> set[Place]:
        """Return the columns that need no rule of their own, because they follow a column that still lacks one."""
        led = {link.follower for link in self._links}
        found = set[Place]()
        waiting = [
            place
            for place, column in self._columns.items()
            if place not in led and not column.is_generated and place.table in self._copied
        ]
        while waiting:
            place = waiting.pop()
            if place not in self.treatments:
                followers = {link.follower for link in self._followers[place]} - found
                found |= followers
                waiting += followers
        return found

    def _is_computed_from_kept(self, place: Place) -> bool:
        inputs = self._columns[place].generated_from
        treatments = (self.treatments.get(Place(place.table, name)) for name in inputs or ())
        return inputs is not None and all(treatment and not treatment.masks for treatment in treatments)

    def find_subjects(self) -> None:
        """Give each date shift its subject: the leader's, the one that its rule names, or the primary key."""
        shifted = {place: found for place, found in self.treatments.items() if found.declaration.has_subject}
        for place, treatment in shifted.items():  # leaders come before their followers
            table = self._ruled[place.table]
            if link := self._led_by.get(place):
                subject = link.in_follower(self.treatments[link.leader].subject) or ()
            elif written := treatment.options.get("subject"):
                names = Names(
                    (column.name for column in table.stored_columns), ignore_case=self._catalogue.ignores_case
                )
                name = names.find(written)
                subject = (name,) if name else ()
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
            self.treatments[place] = treatment.model_copy(update={"subject": subject})

    def find_columns_read(self) -> None:
        for place, treatment in self.treatments.items():
            if not (treatment.declaration.reads or treatment.declaration.reads_masked):
                continue
            if link := self._led_by.get(place):
                led = self.treatments[link.leader].columns_read
                found = dict(zip(led, link.in_follower(tuple(led.values())) or (), strict=False))
            else:
                found = columns_read(treatment, place, self._ruled[place.table], self._problems_of(place))
            self.treatments[place] = treatment.model_copy(update={"columns_read": found})

    def _problems_of(self, place: Place) -> list[str]:
        """Return the list that takes a column's problems.

        Those of a left-out table are dropped, because too little is known of it.
        """
        return self._findings.problems if place.table in self._copied else []

    def fit_widths(self) -> None:
        """Give the columns that foreign keys join one width, which fits the narrowest of them."""
        widths = {
            place: width
            for place, treatment in self.treatments.items()
            if (width := self._columns[place].max_length) and width < treatment.declaration.min_width
        }
        joined = defaultdict(list)
        for link in self._links:
            if link.foreign_key:
                joined[link.leader].append(link.follower)
                joined[link.follower].append(link.leader)
        for start in sorted(widths, key=widths.__getitem__):
            waiting = [start]
            technique = self.treatments[start].technique
            while waiting:
                place = waiting.pop()
                treatment = self.treatments.get(place)
                if treatment and treatment.technique == technique and treatment.width is None:
                    self.treatments[place] = treatment.model_copy(update={"width": widths[start]})
                    waiting += joined[place]

    def label(self, labels: Labels, discovered: Mapping[Place, InfoType | None]) -> None:
        """Give each treatment its info type.

        The column's label counts first, then its leader's label, then what its technique masks, then what discovery
        found.
        """
        found, stray = match_labels(self._catalogue, labels)
        waiting = list(found)
        while waiting:
            for link in self._followers[waiting.pop()]:
                if link.follower not in found:
                    found[link.follower] = found[link.leader]
                    waiting.append(link.follower)
        for place, treatment in self.treatments.items():
            if info_type := found.get(place) or treatment.declaration.info_type or discovered.get(place):
                self.treatments[place] = treatment.model_copy(update={"info_type": info_type})
        if stray:
            self._findings.warnings.append(f"The source has info types for columns that it lacks: {listing(stray)}.")
