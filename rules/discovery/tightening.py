"""Holds a draft's rules while they are rehearsed, and tightens those that fail."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from connections.catalogue import selection
from connections.names import Place
from masking.info_types import InfoType
from masking.step import WrittenRule
from rules.applying.known_values import as_removed
from rules.discovery.classifying import Classification
from rules.discovery.column_rules import composed
from rules.discovery.decision import Review, RuleDecision, redaction
from rules.discovery.fields import ColumnAnalysis
from rules.discovery.rehearsal import Rehearsal, RehearsalFailure
from rules.discovery.suggestions import Suggester
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.rule import EMPTY, WrittenTable
from rules.treatment import TreatedTable, Treatment

_MOST_REHEARSALS = 8


class TrialDraft:
    def __init__(
        self,
        analyses: Sequence[ColumnAnalysis],
        emptied: Mapping[str, str],
        references: Sequence[Reference],
        suggester: Suggester,
    ) -> None:
        self._analyses = {analysis.place: analysis for analysis in analyses}
        self._emptied = emptied
        self._references = references
        self._suggester = suggester
        self._failed: dict[Place, list[WrittenRule]] = defaultdict(list)
        self._fitted: dict[Place, tuple[RuleDecision, WrittenRule | None]] = {}
        self._resolved: list[TreatedTable] = []
        self._resolved_from: tuple[dict[str, WrittenTable], dict[Place, InfoType | None]] | None = None

    def rule(self, analysis: ColumnAnalysis) -> WrittenRule | None:
        """Return the column's present rule, or None if it may not be kept and no technique suits it."""
        if self._parents_of(analysis) & self._emptied.keys():
            return "nullify" if analysis.column.nullable else "keep"
        decision = composed(analysis)
        if decision.rule == "keep":
            return "keep"
        if analysis.place not in self._fitted or self._fitted[analysis.place][0] != decision:
            failed = self._failed[analysis.place]
            rule = self._suggester.first_that_works(
                analysis.table, analysis.column, decision.label, decision.rule, failed
            )
            is_precaution = not decision.classification and decision.review != Review.UNEXPLAINED
            self._fitted[analysis.place] = decision, rule or ("keep" if is_precaution else None)
        return self._fitted[analysis.place][1]

    def _parents_of(self, analysis: ColumnAnalysis) -> set[str]:
        return {key.parent for key in analysis.table.foreign_keys if analysis.column.name in key.columns}

    def treated(self) -> list[TreatedTable]:
        """Return the tables as a plan would have them. Those that are copied empty have their findings removed."""
        catalogue = self._suggester.catalogue
        labels = {place: composed(analysis).label for place, analysis in self._analyses.items()}
        rules: dict[str, dict[str, WrittenRule]] = {p.table: {} for p in self._analyses if p.table not in self._emptied}
        for place, analysis in self._analyses.items():
            if place.table in rules and not self._parents_of(analysis) & rules.keys():
                rules[place.table][place.column] = self.rule(analysis) or "keep"
        ruleset: dict[str, WrittenTable] = {table.name: rules.get(table.name, EMPTY) for table in catalogue.tables}
        if self._resolved_from != (ruleset, labels):
            self._resolved = self._resolve(ruleset, labels)
            self._resolved_from = ruleset, labels
        return self._resolved

    def _resolve(
        self, ruleset: Mapping[str, WrittenTable], labels: Mapping[Place, InfoType | None]
    ) -> list[TreatedTable]:
        catalogue = self._suggester.catalogue
        resolution = Resolution(catalogue, ruleset, selection([]), None, labels, references=self._references)
        tables = []
        for treated in resolution.tables:
            names = [column.name for column in treated.table.stored_columns]
            if treated.name in self._emptied:
                held = {name: label for name in names if (label := labels[Place(treated.name, name)])}
                tables.append(as_removed(treated, held))
            elif not treated.empty:
                kept = dict.fromkeys(names, Treatment(technique="keep"))
                tables.append(treated.model_copy(update={"treatments": kept | treated.treatments}))
        return tables

    def rehearse(self, rehearsal: Rehearsal) -> list[Place]:
        """Tighten the rules until the samples pass the leak scan and the tables' checks. Return those that never do."""
        for _ in range(_MOST_REHEARSALS):
            tables = self.treated()
            rehearsal.learn(tables)
            faults = rehearsal.faults([treated for treated in tables if treated.name not in self._emptied])
            by_leader = {self._leader_of(fault.place, tables): fault for fault in faults}
            for place, fault in by_leader.items():
                self._tighten(self._analyses[place], fault)
            if not faults:
                break
        return sorted(by_leader)

    def _leader_of(self, place: Place, tables: Sequence[TreatedTable]) -> Place:
        """Return the column whose rule this one follows, since a foreign key has no rule of its own to tighten."""
        follows = next(treated for treated in tables if treated.name == place.table).treatments[place.column].follows
        leader = next((other for other in self._analyses if str(other) == follows), None) if follows else None
        return self._leader_of(leader, tables) if leader else place

    def _tighten(self, analysis: ColumnAnalysis, fault: RehearsalFailure) -> None:
        decision = composed(analysis)
        rule = self.rule(analysis)
        if fault.leaked and _redact_kept_keys(analysis):
            return
        if fault.leaked:
            analysis.override = _after_leak(analysis, decision, fault.leaked)
        else:
            cause = f"broke the check {fault.check.name}" if fault.check else "could not mask its values"
            reason = f"{decision.reason} In the rehearsal, {decision.technique} {cause}.".strip()
            analysis.override = replace(decision, reason=reason, review=Review.UNEXPLAINED)
        if rule:
            self._failed[analysis.place].append(rule)
        self._fitted.pop(analysis.place, None)


def _redact_kept_keys(analysis: ColumnAnalysis) -> bool:
    """Redact known values in the kept rows of a column of keys and values. Return whether that changed its rule."""
    kept = [field for field in analysis.fields if field.decision.rule == "keep"] if analysis.keys else []
    for field in kept:
        field.decision = RuleDecision(redaction("known"), field.decision.reason, Review.PARTLY)
    return bool(kept) and not analysis.override


def _after_leak(analysis: ColumnAnalysis, decision: RuleDecision, leaked: InfoType) -> RuleDecision:
    earlier = decision.classification.inside if decision.classification else ()
    inside = tuple(dict.fromkeys([*earlier, leaked]))
    reason = f"In the rehearsal, it still held {leaked.label} that are masked elsewhere."
    classification = Classification(inside[0], 0.8, reason, "redact", inside)
    if decision.rule == "keep":
        return RuleDecision(redaction("known"), reason, Review.PARTLY, classification)
    has_documents = any(group.formats for group in analysis.groups)
    return RuleDecision("document" if has_documents else "scramble", reason, Review.UNEXPLAINED, classification)
