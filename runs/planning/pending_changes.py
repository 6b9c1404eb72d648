"""Tracks pending schema changes, so that rules for a column that is coming or has gone do not stop a job."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from django.db.models import Q

from connections.catalogue import Catalogue, Table, selection
from connections.names import Names, Place
from connections.opening import read_source
from rules.discovery.drafts import Advice
from rules.discovery.scanning import Scanner
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.rule import EMPTY, Rule
from runs.jobs.binding import Tables, overlay_rules
from runs.jobs.parameters import BoundJob
from runs.models import Job, Run, StandingApproval, State, Task


def places_of(tables: Iterable[Table]) -> set[Place]:
    """Return a place for each column, and for each table itself one whose column is ""."""
    return {Place(table.name, name) for table in tables for name in ("", *(column.name for column in table.columns))}


@dataclass
class PendingChanges:
    places: set[Place] = field(default_factory=set)
    """These tables and columns are being added or dropped."""
    suggested: Tables = field(default_factory=dict)
    """Discovery suggested these rules for the new ones."""

    @classmethod
    def known(cls, source_identity: str, job: Job, task: Task | None) -> "PendingChanges":
        """Collect the changes noted by this source's runs that await approval, have a standing one, or follow it."""
        granting = StandingApproval.objects.in_force().values("run")
        stands = Q(pk__in=granting) | Q(parent__in=granting)
        pending = cls()
        for run in Run.objects.filter(
            stands | Q(state=State.PENDING_APPROVAL) | Q(state=State.RUNNING, is_following=True),
            source_identity=source_identity,
        ).order_by("id"):
            pending.places |= {Place(*place) for place in run.notes.in_flux}
            if (task and run.task_id == task.pk) or (run.is_following and run.job == job):
                pending.suggested = overlay_rules(pending.suggested, run.notes.suggested, ignore_case=False)
        return pending

    def applied(
        self, rules: Tables, references: Sequence[Reference], catalogue: Catalogue, patterns: list[str]
    ) -> tuple[Tables, list[Reference], "PendingChanges"]:
        """Drop the rules and references of absent places, and fill the gaps in the rules with suggestions.

        Return the rules, the references, and those of the pending changes that were needed.
        """
        ignore_case = catalogue.ignores_case
        used = PendingChanges()
        selected = selection(patterns)
        present = Names(map(str, places_of(catalogue.tables)), ignore_case=ignore_case)
        changing = Names(map(str, self.places), ignore_case=ignore_case)
        by_name = {str(place): place for place in self.places}

        def is_dropped(table: str, column: str) -> bool:
            found = None if present.find(f"{table}.{column}") else changing.find(f"{table}.{column}")
            if found:
                used.places.add(by_name[found])
            return bool(found)

        rules = {
            table: written
            if written == EMPTY or table not in selected
            else {c: rule for c, rule in written.items() if not is_dropped(table, c)}
            for table, written in rules.items()
            if not (table in selected and is_dropped(table, ""))
        }
        references = [
            reference
            for reference in references
            if not any(end.table in selected and is_dropped(*end) for pair in reference.pairs for end in pair)
        ]
        if self.suggested:
            resolution = Resolution(catalogue, rules, selection(patterns), references=references)
            unwritten = {table.name for table in catalogue.tables} - set(resolution.matched.written_names)
            used.suggested = {name: EMPTY for name in sorted(unwritten) if self.suggested.get(name) == EMPTY}
            if used.suggested:  # the columns that refer to those tables now need rules
                resolution = Resolution(catalogue, rules | used.suggested, selection(patterns), references=references)
            for table, written in self.suggested.items():
                unruled = resolution.unruled(table)
                gaps = {name: written[name] for name in unruled if written != EMPTY and name in written}
                if gaps:
                    used.suggested[table] = gaps
        return overlay_rules(rules, used.suggested, ignore_case=ignore_case), references, used

    def absorb_drift(self, bound: BoundJob, rules: Tables, catalogue: Catalogue, last: Run) -> None:
        """Note what has changed since the last approved run, and have discovery suggest rules for what is new."""
        selected = selection(bound.tables)
        now = places_of(catalogue.tables)
        before = places_of(treated.table for treated in last.plan.content.tables if treated.name in selected)
        self.places |= before - now | {Place(*place) for place in last.notes.in_flux}
        rules, references, _ = self.applied(rules, bound.references, catalogue, bound.tables)
        resolution = Resolution(catalogue, rules, selection(bound.tables), references=references)
        if not any(resolution.unruled(table.name) for table in catalogue.tables):
            return
        with read_source(bound.source, selection(bound.tables)) as reader:
            scanner = Scanner(reader, bound.source.profiles, lambda done: None)
            scanner.scan()
        forbids_keeping = bound.job.ruleset.import_forbids_keeping if bound.job.ruleset else None
        fresh = (catalogue, scanner.findings)
        advice = Advice(bound.source, rules, fresh, references=references, forbids_keeping=forbids_keeping)
        gone = before - now
        lost_masks = {place for place, how in last.plan.content.treatments.items() if how.masks and place in gone}
        emptied: Tables = {name: EMPTY for name in advice.emptied if name not in resolution.matched.empty}
        self.suggested = overlay_rules(self.suggested, emptied, ignore_case=False)
        resolution = Resolution(catalogue, rules | emptied, selection(bound.tables), references=references)
        for place in (Place(t.name, name) for t in catalogue.tables for name in resolution.unruled(t.name)):
            rule = advice.suggestion(place)
            may_be_renamed = any(lost.table == place.table or lost.column == place.column for lost in lost_masks)
            if rule and may_be_renamed and Rule.parse(rule).keeps_some:
                rule = advice.suggester.first_that_works(*advice.columns[place], None, "scramble")
            if rule:
                self.suggested = overlay_rules(self.suggested, {place.table: {place.column: rule}}, ignore_case=False)
