"""Turns a source's findings, and its engineers' corrections, into rules and references."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlglot import exp

from connections.catalogue import Catalogue, Column, selection
from connections.models import Connection, Inventory
from connections.names import Names, Place, match_labels
from governance.errors import Conflict
from masking.columns import ColumnKind
from masking.info_types import InfoType
from masking.step import WrittenRule
from rules.discovery.decision import Review
from rules.discovery.finding import Finding
from rules.discovery.followable_references import followable
from rules.discovery.links import root_of
from rules.discovery.suggestions import Suggester, usual_rule
from rules.discovery.transient_tables import without_needed
from rules.models import Scan
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.rule import EMPTY, Rule, WrittenTable

Tables = dict[str, WrittenTable]


@dataclass(frozen=True)
class RulesetDraft:
    """This holds the rules and references that discovery proposes for a ruleset."""

    tables: Tables
    """These are the tables that gain a rule, each whole and named as in the ruleset. Their other rules stay."""
    references: list[Reference]
    """These are all the references that the ruleset is to have, with its existing ones first."""

    def as_written(self) -> dict[str, Any]:
        return {"tables": self.tables, "references": [reference.as_written() for reference in self.references]}


class Advice:
    """This suggests rules for a source's columns, from its inventory, its findings and its engineers' corrections."""

    def __init__(
        self,
        source: Connection,
        ruleset: Mapping[str, WrittenTable] | None = None,
        fresh: tuple[Catalogue, dict[Place, Finding]] | None = None,
        *,
        references: Sequence[Reference] = (),
        masks_keys: bool = False,
        forbids_keeping: Callable[[Place], bool] | None = None,
    ) -> None:
        """Use the stored scan, or else `fresh`, a scan that was not stored. `references` are the ruleset's own."""
        self._forbids_keeping = forbids_keeping
        self.masks_keys = masks_keys or bool(source.profiles)
        """If this is true, the keys of people are masked, as they always are under a profile."""
        self._own_references = list(references)
        self.source = source
        self._ruleset = ruleset or {}
        self.inventory = Inventory.objects.filter(connection=source).first()
        self.scan = Scan.objects.filter(source=source).first()
        stored = (
            self.inventory.catalogue if self.inventory else Catalogue(tables=()),
            self.scan.findings if self.scan else {},
        )
        self.catalogue, scanned = fresh or stored
        self.corrections = match_labels(self.catalogue, source.labels)[0]
        self.columns = {Place(t.name, column.name): (t, column) for t in self.catalogue.tables for column in t.columns}
        self.findings = {
            p: scanned[p] for p, (_, c) in self.columns.items() if p in scanned and scanned[p].type == c.type
        }
        self._links = {p: found.refers_to for p, found in self.findings.items() if found.refers_to in self.columns}
        self.suggester = Suggester(self.catalogue, source.profiles)

    @cached_property
    def resolution(self) -> Resolution:
        return Resolution(self.catalogue, self._ruleset, selection([]), references=self._own_references)

    @cached_property
    def _followers(self) -> dict[Place, Place]:
        leaders: dict[Place, Place] = {}
        for link in self.resolution.links:
            if root_of(link.leader, leaders) != link.follower:
                leaders.setdefault(link.follower, link.leader)
        return leaders

    def info_type(self, place: Place) -> InfoType | None:
        found = self.findings.get(place)
        return self.corrections.get(place, found.info_type if found else None)

    def follows(self, place: Place) -> Place | None:
        return None if self._refers_to_no_rows(place) else self._followers.get(place)

    def suggestion(self, place: Place) -> WrittenRule | None:
        """Return the rule to suggest for a column.

        Return None if the column needs no rule, was not scanned, suits no technique, or `is_withheld`.
        """
        return None if self.is_withheld(place) else self._suggestion(place, ())

    def is_withheld(self, place: Place) -> bool:
        """Return whether discovery would suggest keeping values that only a person may decide to keep."""
        if not (self._forbids_keeping and self._forbids_keeping(place)):
            return False
        rule = self._suggestion(place, ())
        return rule is not None and Rule.parse(rule).keeps_some

    def _suggestion(self, place: Place, children: tuple[Place, ...]) -> WrittenRule | None:
        table, column = self.columns[place]
        if column.is_generated:
            return None
        if self._refers_to_no_rows(place):
            return "nullify" if column.nullable else self._own_suggestion(place)
        if place in self._followers:
            return None
        own = self._own_suggestion(place)
        parent = self._links.get(place)
        if not parent or place in self.corrections:
            return own
        wish = self._rule_in_force(parent, (*children, place))
        if not _masks(wish):
            return own
        if _reads_its_row(wish):
            wish = own if _masks(own) else "key"
        return self.suggester.first_that_works(table, column, None, wish or "key")

    def _rule_in_force(self, place: Place, children: tuple[Place, ...] = ()) -> WrittenRule | None:
        """Return what the column gets once the draft is taken: its leader's rule, its own, or the suggested one."""
        if place in children or place not in self.columns:  # likely and declared keys may form a ring
            return None
        ruled = self.resolution.matched.rules.get(place)
        own = ruled.model_copy(update={"allow": (), "reason": ""}).as_written() if ruled else None
        leader = self.follows(place)
        if leader and not _masks(own):
            return self._rule_in_force(leader, (*children, place)) or own
        return own or self._suggestion(place, children)

    def review(self, place: Place) -> Review | None:
        """Return the group in which a person is shown the column. One that was not scanned has none."""
        column = self.columns[place][1]
        if place.table in self.emptied:
            return Review.EMPTIED
        if column.is_generated:
            return Review.PLAIN
        found = self.findings.get(place)
        if not found:
            return None
        if leader := self.follows(place):
            return Review.MASKED if _masks(self._rule_in_force(leader)) else Review.PLAIN
        rule = self._suggestion(place, ())
        if not rule:
            return Review.UNEXPLAINED
        if rule == found.suggestion and found.review and found.review != Review.EMPTIED:
            return found.review
        if not _masks(rule):
            return Review.KEPT_TEXT if column.kind == ColumnKind.TEXT else Review.PLAIN
        return Review.PARTLY if Rule.parse(rule).keeps_some else Review.MASKED

    @cached_property
    def emptied(self) -> dict[str, str]:
        """Return the tables that a draft copies empty, each with what it holds.

        The ruleset's own rules overrule this.
        """
        matched = self.resolution.matched
        holding = {place.table: found.table_holds for place, found in self.findings.items() if found.table_holds}
        spoken_for = set(matched.written_names) - set(matched.empty)
        for table in self.catalogue.tables:
            for key in table.foreign_keys:
                rules = (matched.rules.get(Place(table.name, name)) for name in key.columns)
                if any(rule and not rule.declaration.gives_null for rule in rules):
                    spoken_for.add(key.parent)
        free = {name: holds for name, holds in holding.items() if name not in spoken_for}
        return without_needed(free, [table for table in self.catalogue.tables if table.name not in matched.empty])

    @cached_property
    def _unread(self) -> set[str]:
        if not self.findings and not (self.scan and self.scan.scanned_at):
            return set()
        ruled = set(self.resolution.matched.written_names) | {place.table for place in self.findings}
        return {table.name for table in self.catalogue.tables} - ruled

    @cached_property
    def _without_rows(self) -> set[str]:
        return {*self.emptied, *self._unread, *self.resolution.matched.empty}

    def _refers_to_no_rows(self, place: Place) -> bool:
        keys = self.columns[place][0].foreign_keys
        parents = {key.parent for key in keys if place.column in key.columns} - {place.table}
        return not parents.isdisjoint(self._without_rows)

    def _gets_key(self, place: Place) -> bool:
        if ruled := self.resolution.matched.rules.get(place):
            return ruled.technique == "key" and "domain" not in ruled.options
        return self.masks_keys and place in self.findings and self.findings[place].is_key_of_people

    def _with_masked_keys(self, found: Finding, column: Column) -> WrittenRule | None:
        if self.masks_keys and found.is_key_of_people:
            return "key"
        prefixes = [prefix for prefix, key in found.typed_references.items() if self._gets_key(key)]
        if not prefixes:
            return found.suggestion
        tests = [
            f"{exp.to_identifier(column.name, quoted=True).sql()} LIKE {exp.Literal.string(f'{p}%').sql()}"
            for p in prefixes
        ]
        masked = {"technique": "regex", "pattern": "[0-9a-f]{8}-[0-9a-f-]{27}$|[0-9]+$", "then": "key"}
        return {
            "technique": "case",
            "when": [{"if": " OR ".join(tests), "then": masked}],
            "else": found.suggestion or "keep",
        }

    def _own_suggestion(self, place: Place) -> WrittenRule | None:
        found = self.findings.get(place) or Finding(type="")
        label = found.label
        wish = self._with_masked_keys(found, self.columns[place][1])
        if place in self.corrections and self.corrections[place] != found.info_type:
            label = self.corrections[place]
            wish = usual_rule(label) if label else "keep"
        elif place in self.corrections and not wish:
            wish = "keep"
        if wish in (None, "keep") or not label:
            return wish
        return self.suggester.first_that_works(*self.columns[place], label, wish or "")

    def proposed_references(self) -> list[Reference]:
        """Return the references that discovery found between present columns, and that the ruleset lacks."""
        present = set(self.resolution.matched_references.references)
        whole = {child for found in present if not found.when for child, _ in found.pairs}
        likely = (found for place, finding in self.findings.items() for found in finding.likely_references(place))
        return [
            found
            for found in likely
            if found.pairs[0][1] in self.columns and found not in present and found.pairs[0][0] not in whole
        ]

    def undecided(self) -> list[Place]:
        return [
            Place(table.name, name) for table in self.catalogue.tables for name in self.resolution.undecided(table.name)
        ]

    def draft(self) -> RulesetDraft:
        """Decide all that the ruleset leaves undecided. A table that could not be read is copied empty."""
        if not (self.scan and self.scan.scanned_at and self.inventory):
            raise Conflict(f"Discovery has not run on {self.source} yet. Run it first.")
        undecided = self.undecided()
        unseen = [place for place in undecided if place not in self.findings]
        if unseen and self.inventory.read_at > self.scan.scanned_at:
            raise Conflict(f"{unseen[0]} is new since discovery last ran on {self.source}. Run it again.")
        draft = self.draft_of([*undecided, *self._orphans(self._without_rows)])
        rowless = sorted({*self.emptied, *self._unread} - set(self.resolution.matched.empty))
        return RulesetDraft(draft.tables | dict.fromkeys(rowless, EMPTY), draft.references)

    def draft_of(self, places: Iterable[Place]) -> RulesetDraft:
        """Take the suggestions for these columns, with the references and the empty tables that go with them."""
        places = list(places)
        emptied = {place.table for place in places} & set(self.emptied) - set(self.resolution.matched.empty)
        filled = [place for place in (*places, *self._orphans(emptied)) if place.table not in self._without_rows]
        rules = {place: rule for place in filled if (rule := self.suggestion(place))}
        empty: Tables = dict.fromkeys(sorted(emptied), EMPTY)
        proposed = [found for found in self.proposed_references() if self._goes_with(found, rules)]
        ruleset = {**self._ruleset, **self._tables_with(rules), **empty}
        accepted = followable(self.catalogue, ruleset, self._own_references, proposed)
        for child, parent in (found.pairs[0] for found in proposed if found not in accepted):
            # It cannot follow its parent, and kept it would point at the wrong rows.
            if rules.get(child) == "keep" and _masks(self._rule_in_force(parent)):
                rules[child] = self.suggester.first_that_works(*self.columns[child], None, "key") or "keep"
        return RulesetDraft(self._tables_with(rules) | empty, [*self._own_references, *accepted])

    def _orphans(self, parents: set[str]) -> list[Place]:
        """Return the columns that would have followed these tables, and need a rule once those have no rows."""
        keys = ((table, key) for table in self.catalogue.tables for key in table.foreign_keys if key.parent in parents)
        places = (Place(table.name, name) for table, key in keys for name in key.columns)
        return [place for place in places if place not in self.resolution.matched.rules]

    def _goes_with(self, reference: Reference, rules: Mapping[Place, WrittenRule]) -> bool:
        """Return whether to propose a reference along with these rules.

        If both of its columns had their rules already, a person chose to leave it out.
        """
        child, parent = reference.pairs[0]
        if child.table in self._without_rows or parent.table in self._without_rows:
            return False
        ruled = self.resolution.matched.rules.get(child)
        return child in rules or bool(parent in rules and ruled and not ruled.reason)

    def _tables_with(self, rules: Mapping[Place, WrittenRule]) -> Tables:
        tables: dict[str, dict[str, WrittenRule]] = {}
        for place, rule in rules.items():
            name = self.resolution.matched.written_names.get(place.table, place.table)
            written = self._ruleset.get(name, {})
            if written != EMPTY:
                table = tables.setdefault(name, dict(written))
                table[Names(table, ignore_case=self.catalogue.ignores_case).find(place.column) or place.column] = rule
        return dict(tables)


def _masks(rule: WrittenRule | None) -> bool:
    return rule not in (None, "keep") and Rule.parse(rule).masks


def _reads_its_row(rule: WrittenRule | None) -> bool:
    step = Rule.parse(rule)
    return bool(step.reads or step.declaration.reads_masked)
