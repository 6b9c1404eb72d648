"""Samples every table of a source, decides on each column, and rehearses the result. Values go no further than this."""

import re
from collections.abc import Callable, Iterator, Sequence

from connections.catalogue import Table
from connections.names import Place
from connections.stores.reading import Reader
from governance.errors import Refusal
from masking.columns import ColumnKind
from masking.info_types import InfoType
from rules.discovery import neighbours, transient, twins
from rules.discovery.composing import composed
from rules.discovery.decision import Review
from rules.discovery.evidence import measure
from rules.discovery.explaining import explain_table, is_clerk, is_gazetteer
from rules.discovery.fields import Field, Study, plain_study_of, study_of
from rules.discovery.finding import Finding
from rules.discovery.fitting import decision_for
from rules.discovery.judging import judge, named_by
from rules.discovery.key_values import is_only_typed, labels_of
from rules.discovery.links import Links
from rules.discovery.rehearsal import Rehearsal
from rules.discovery.sampling import Sample, sample_of
from rules.discovery.suggestions import Suggester
from rules.discovery.tightening import Draft
from rules.references import Reference

_GROUP_BYTES = 6 * 2**20


class Scanner:
    def __init__(self, reader: Reader, profiles: Sequence[str], tick: Callable[[int], None]) -> None:
        self._reader = reader
        self._report = tick
        self._done = 0
        self._catalogue = reader.catalogue
        self._suggester = Suggester(reader.catalogue, profiles)
        self._links = Links()
        self._samples: dict[str, Sample] = {}
        self._studies: dict[str, list[Study]] = {}
        self._references: list[Reference] = []
        self._people: set[str] = set()
        self._emptied: dict[str, str] = {}
        self.findings: dict[Place, Finding] = {}
        self.problems: list[str] = []

    def scan(self) -> None:
        for table in self._catalogue.tables:
            if sample := self._sample(table):
                self._samples[table.name] = sample
                self._links.note(sample)
            self._done += 1
        self._references = self._links.settle(self._reader, self._tick)
        self._judge()
        self._explain()
        rehearsal = Rehearsal(self._reader, self._samples, self._tick)
        draft = Draft(self._every_study(), self._emptied, self._references, self._suggester)
        self._find_twins(draft, rehearsal)
        failing = draft.rehearse(rehearsal)
        self.problems += [f"No rule for {place} passed the rehearsal. Choose one yourself." for place in failing]
        self.findings = {study.place: self._finding(study, draft) for study in self._every_study()}
        for reference in self._references:
            child = reference.pairs[0][0]
            self.findings[child] = self.findings[child].with_reference(reference)

    def _tick(self) -> None:
        self._report(self._done)

    def _every_study(self) -> list[Study]:
        return [study for studies in self._studies.values() for study in studies]

    def _sample(self, table: Table) -> Sample | None:
        if why := self._catalogue.unreadable.get(table.name):
            self.problems.append(why)
            return None
        try:
            return sample_of(self._reader, table, self._tick)
        except Refusal as refusal:
            if refusal.is_transient or not self._reader.survives_errors:
                raise
            self.problems += refusal.problems
            return None

    def _parents(self) -> dict[Place, Place]:
        """Return the key that each column refers to in all its rows, whether the source says so or not."""
        parents = {child: parent for found in self._references if not found.when for child, parent in found.pairs}
        for table in self._catalogue.tables:
            for key in table.foreign_keys:
                pairs = zip(key.columns, key.parent_columns, strict=True)
                parents |= {Place(table.name, own): Place(key.parent, other) for own, other in pairs}
        return parents

    def _judge(self) -> None:
        """Give a decision to each field in which a detector finds something."""
        parents = {child: parent for child, parent in self._parents().items() if parent.table in self._samples}
        labels = {
            parent: labels_of(self._samples[parent.table].texts, parent.column)
            for parent in set(parents.values())
            if parent.column in self._samples[parent.table].columns
        }
        by_child = {child: labels[parent] for child, parent in parents.items() if parent in labels}
        for name, sample in self._samples.items():
            self._tick()
            self._studies[name] = [study_of(sample, column, by_child) for column in sample.table.stored_columns]
        self._weigh(self._every_study())
        self._people = {name for name, studies in self._studies.items() if neighbours.is_of_people(studies)}
        to_people = [child for child, parent in parents.items() if parent.table in self._people]
        of_someone = {child.table for child in to_people if not is_clerk(child.column)}
        untyped = []
        for studies in self._studies.values():
            for position, study in enumerate(studies):
                if study.keys and is_only_typed(study.keys) and not _is_told_by_type(study, of_someone):
                    studies[position] = plain_study_of(study.sample, study.column)
                    untyped.append(studies[position])
        self._weigh(untyped)
        self._people = {name for name, studies in self._studies.items() if neighbours.is_of_people(studies)}

    def _weigh(self, studies: list[Study]) -> None:
        for group in _in_groups([(study, field) for study in studies for field in study.fields]):
            self._tick()
            measured = measure([(field.values, field.kind == ColumnKind.TEXT) for _, field in group])
            for (study, field), evidence in zip(group, measured, strict=True):
                field.evidence = evidence
                table = study.table.name if study.whole is field else ""
                if verdict := judge(table, field.name, field.kind, evidence, is_of_keys=field.are_keys):
                    field.decision = decision_for(verdict, field, study)

    def _explain(self) -> None:
        parents = self._parents()
        referring = {reference.pairs[0][0] for reference in self._references} | set(parents)
        to_people = {child for child, parent in parents.items() if parent.table in self._people}
        for name, studies in self._studies.items():
            explain_table(studies, is_of_people=name in self._people, referring=referring, to_people=to_people)
            neighbours.note_own_names(studies)
        kinds = {name: transient.kind_of(self._samples[name].table, studies) for name, studies in self._studies.items()}
        self._emptied = transient.without_needed({n: kind for n, kind in kinds.items() if kind}, self._catalogue.tables)

    def _find_twins(self, draft: Draft, rehearsal: Rehearsal) -> None:
        studies = self._every_study()
        fields = [field for study in studies for field in study.fields]
        twins.keep_shared_ids(fields)
        twins.match_by_value(fields)
        neighbours.align_dates(studies, self._catalogue)
        neighbours.align_with_unique(studies, {study: draft.rule(study) for study in studies})
        for _ in range(2):
            rehearsal.learn(draft.treated())
            self._tick()
            has_new = [twins.match_known(group, rehearsal.known) for group in _studies_in_groups(studies)]
            if not any(has_new):
                break
        twins.drop_personal_keys(studies, rehearsal.known)
        neighbours.align_with_unique(studies, {study: draft.rule(study) for study in studies})
        for study in studies:
            neighbours.remove_search_index(study)

    def _finding(self, study: Study, draft: Draft) -> Finding:
        decision = composed(study)
        table = study.table
        column = study.column
        partition_keys = self._catalogue.partition_keys.get(table.name, ())
        is_key = study.place in self._links.keys and column.name not in partition_keys
        found = Finding(
            type=column.type,
            reason=decision.reason,
            suggestion=draft.rule(study),
            review=Review.EMPTIED if table.name in self._emptied else decision.review,
            table_holds=self._emptied.get(table.name, ""),
            is_key_of_people=is_key and table.name in self._people and decision.technique in ("keep", "redact"),
            typed_references=self._links.typed_references().get(study.place, {}),
        )
        if verdict := decision.verdict:
            stated = {name: getattr(verdict, name) for name in ("info_type", "confidence", "inside")}
            return found.model_copy(update=stated)
        return found


def _is_told_by_type(study: Study, of_someone: set[str]) -> bool:
    """Return whether the types say what the values are, as those of a person's contacts or identifiers do."""
    name = study.table.name
    verdicts = [group.fields[0].decision.verdict for group in study.groups if group.fields and named_by(group.name)]
    told = [verdict for verdict in verdicts if verdict]
    if name in of_someone:
        return bool(told or re.search("identi|contact", name, re.IGNORECASE))
    # In a list of regions, the type "city" is the row's own, and says nothing of its code.
    return not is_gazetteer(name) and any(one.info_type != InfoType.LOCATION for one in told)


def _in_groups(pairs: list[tuple[Study, Field]]) -> Iterator[list[tuple[Study, Field]]]:
    """Compiling a pattern costs more than running it on one column, so many are measured at once."""
    group = []
    size = 0.0
    for pair in pairs:
        group.append(pair)
        size += min(pair[1].values.estimated_size(), _GROUP_BYTES // 40)
        if size > _GROUP_BYTES:
            yield group
            group = []
            size = 0
    yield group


def _studies_in_groups(studies: list[Study]) -> Iterator[list[Study]]:
    for start in range(0, len(studies), 200):
        yield studies[start : start + 200]
