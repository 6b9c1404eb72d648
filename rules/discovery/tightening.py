"""Holds a draft's rules while they are rehearsed, and tightens those that fail."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from connections.catalogue import selection
from connections.names import Place
from masking.info_types import InfoType
from masking.step import WrittenRule
from rules.applying.known_values import as_removed
from rules.discovery.composing import composed
from rules.discovery.decision import Decision, Review, redaction
from rules.discovery.fields import Study
from rules.discovery.judging import Verdict
from rules.discovery.rehearsal import Fault, Rehearsal
from rules.discovery.suggestions import Suggester
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.rule import EMPTY, WrittenTable
from rules.treatment import TreatedTable, Treatment

_MOST_REHEARSALS = 8


class Draft:
    def __init__(
        self,
        studies: Sequence[Study],
        emptied: Mapping[str, str],
        references: Sequence[Reference],
        suggester: Suggester,
    ) -> None:
        self._studies = {study.place: study for study in studies}
        self._emptied = emptied
        self._references = references
        self._suggester = suggester
        self._failed: dict[Place, list[WrittenRule]] = defaultdict(list)
        self._fitted: dict[Place, tuple[Decision, WrittenRule | None]] = {}

    def rule(self, study: Study) -> WrittenRule | None:
        """Return the column's present rule, or None if it may not be kept and no technique suits it."""
        if self._parents_of(study) & set(self._emptied):
            return "nullify" if study.column.nullable else "keep"
        decision = composed(study)
        if decision.rule == "keep":
            return "keep"
        if study.place not in self._fitted or self._fitted[study.place][0] != decision:
            failed = self._failed[study.place]
            rule = self._suggester.first_that_works(study.table, study.column, decision.label, decision.rule, failed)
            is_precaution = not decision.verdict and decision.review != Review.UNEXPLAINED
            self._fitted[study.place] = decision, rule or ("keep" if is_precaution else None)
        return self._fitted[study.place][1]

    def _parents_of(self, study: Study) -> set[str]:
        return {key.parent for key in study.table.foreign_keys if study.column.name in key.columns}

    def treated(self) -> list[TreatedTable]:
        """Return the tables as a plan would have them. Those that are copied empty have their findings removed."""
        catalogue = self._suggester.catalogue
        labels = {place: composed(study).label for place, study in self._studies.items()}
        rules: dict[str, dict[str, WrittenRule]] = {p.table: {} for p in self._studies if p.table not in self._emptied}
        for place, study in self._studies.items():
            if place.table in rules and not self._parents_of(study) & rules.keys():
                rules[place.table][place.column] = self.rule(study) or "keep"
        ruleset: dict[str, WrittenTable] = {table.name: rules.get(table.name, EMPTY) for table in catalogue.tables}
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
                self._tighten(self._studies[place], fault)
            if not faults:
                break
        return sorted(by_leader)

    def _leader_of(self, place: Place, tables: Sequence[TreatedTable]) -> Place:
        """Return the column whose rule this one follows, since a foreign key has no rule of its own to tighten."""
        follows = next(treated for treated in tables if treated.name == place.table).treatments[place.column].follows
        leader = next((other for other in self._studies if str(other) == follows), None) if follows else None
        return self._leader_of(leader, tables) if leader else place

    def _tighten(self, study: Study, fault: Fault) -> None:
        decision = composed(study)
        rule = self.rule(study)
        if fault.leaked and _redact_kept_keys(study):
            return
        if fault.leaked:
            study.override = _after_leak(study, decision, fault.leaked)
        else:
            cause = f"broke the check {fault.check.name}" if fault.check else "could not mask its values"
            reason = f"{decision.reason} In the rehearsal, {decision.technique} {cause}.".strip()
            study.override = replace(decision, reason=reason, review=Review.UNEXPLAINED)
        if rule:
            self._failed[study.place].append(rule)
        self._fitted.pop(study.place, None)


def _redact_kept_keys(study: Study) -> bool:
    """Redact known values in the kept rows of a column of keys and values. Return whether that changed its rule."""
    kept = [field for field in study.fields if field.decision.rule == "keep"] if study.keys else []
    for field in kept:
        field.decision = Decision(redaction("known"), field.decision.reason, Review.PARTLY)
    return bool(kept) and not study.override


def _after_leak(study: Study, decision: Decision, leaked: InfoType) -> Decision:
    earlier = decision.verdict.inside if decision.verdict else ()
    inside = tuple(dict.fromkeys([*earlier, leaked]))
    reason = f"In the rehearsal, it still held {leaked.label} that are masked elsewhere."
    verdict = Verdict(inside[0], 0.8, reason, "redact", inside)
    if decision.rule == "keep":
        return Decision(redaction("known"), reason, Review.PARTLY, verdict)
    has_documents = any(group.formats for group in study.groups)
    return Decision("document" if has_documents else "scramble", reason, Review.UNEXPLAINED, verdict)
