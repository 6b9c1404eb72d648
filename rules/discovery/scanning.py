"""Samples every table of a source, decides on each column, and rehearses the result. Values go no further than this."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from connections.catalogue import Table
from connections.names import Place
from connections.stores.reading import Reader
from governance.errors import Refusal
from masking.columns import ColumnKind
from masking.info_types import InfoType
from rules.applying.threads import in_threads
from rules.discovery import neighbours, repeated_values, transient_tables
from rules.discovery.classifying import classify, named_by
from rules.discovery.column_rules import composed
from rules.discovery.decision import Review
from rules.discovery.document_fields import open_documents
from rules.discovery.evidence import measure
from rules.discovery.explaining import explain_table, is_audit_column, is_gazetteer
from rules.discovery.field_rules import decision_for
from rules.discovery.fields import ColumnAnalysis, analysis_of, plain_analysis_of
from rules.discovery.finding import Finding
from rules.discovery.key_values import is_only_typed, labels_of, possible_keys
from rules.discovery.links import ReferenceFinder
from rules.discovery.rehearsal import Rehearsal
from rules.discovery.sampling import Sampler, TableSample
from rules.discovery.suggestions import Suggester
from rules.discovery.tightening import TrialDraft
from rules.references import Reference


class Scanner:
    def __init__(self, reader: Reader, profiles: Sequence[str], tick: Callable[[int], None]) -> None:
        self._reader = reader
        self._report = tick
        self._done = 0
        self._catalogue = reader.catalogue
        self._suggester = Suggester(reader.catalogue, profiles)
        self._links = ReferenceFinder()
        self._samples: dict[str, TableSample] = {}
        self._why_unread: dict[str, Sequence[str]] = {}
        self._analyses: dict[str, list[ColumnAnalysis]] = {}
        self._references: list[Reference] = []
        self._people: set[str] = set()
        self._emptied: dict[str, str] = {}
        self.findings: dict[Place, Finding] = {}
        self.problems: list[str] = []

    def scan(self) -> None:
        self._sample_all()
        self._references = self._links.find_references(self._reader, self._tick)
        self._classify_all()
        self._explain()
        rehearsal = Rehearsal(self._reader, self._samples, self._tick)
        draft = TrialDraft(self._all_analyses(), self._emptied, self._references, self._suggester)
        self._match_repeated_values(draft, rehearsal)
        failing = draft.rehearse(rehearsal)
        self.problems += [f"No rule for {place} passed the rehearsal. Choose one yourself." for place in failing]
        self.findings = {analysis.place: self._finding(analysis, draft) for analysis in self._all_analyses()}
        for reference in self._references:
            child = reference.pairs[0][0]
            self.findings[child] = self.findings[child].with_reference(reference)

    def _tick(self) -> None:
        self._report(self._done)

    def _all_analyses(self) -> list[ColumnAnalysis]:
        return [analysis for analyses in self._analyses.values() for analysis in analyses]

    def _sample_all(self) -> None:
        # Each sample is finished while the source sends the next.
        list(in_threads(self._finish_sample, self._read_all(), self._tick, threads=1))
        self.problems += [why for table in self._catalogue.tables for why in self._why_unread.get(table.name, ())]

    def _read_all(self) -> Iterator[Sampler]:
        for table in self._catalogue.tables:
            sampler = Sampler(self._reader, table)
            if why := self._catalogue.unreadable.get(table.name):
                self._why_unread[table.name] = [why]
            else:
                with self._noting_refusal(table):
                    sampler.read(self._tick)
            if table.name not in self._why_unread:
                yield sampler
            self._done += 1

    def _finish_sample(self, sampler: Sampler) -> None:
        with self._noting_refusal(sampler.table):
            self._samples[sampler.table.name] = sampler.finish()
        if sample := self._samples.get(sampler.table.name):
            self._links.note(sample)

    @contextmanager
    def _noting_refusal(self, table: Table) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            if refusal.is_transient or not self._reader.survives_errors:
                raise
            self._why_unread[table.name] = refusal.problems

    def _parents(self) -> dict[Place, Place]:
        """Return the key that each column refers to in all its rows, whether the source says so or not."""
        parents = {child: parent for found in self._references if not found.when for child, parent in found.pairs}
        for table in self._catalogue.tables:
            for key in table.foreign_keys:
                pairs = zip(key.columns, key.parent_columns, strict=True)
                parents |= {Place(table.name, own): Place(key.parent, other) for own, other in pairs}
        return parents

    def _classify_all(self) -> None:
        """Give a decision to each field in which a detector finds something."""
        parents = {child: parent for child, parent in self._parents().items() if parent.table in self._samples}
        labels = self._labels_of_keys(parents)
        for name, sample in self._samples.items():
            self._tick()
            self._analyses[name] = [analysis_of(sample, column, labels) for column in sample.table.stored_columns]
        self._classify(self._all_analyses())
        self._people = {name for name, analyses in self._analyses.items() if neighbours.is_of_people(analyses)}
        to_people = [child for child, parent in parents.items() if parent.table in self._people]
        of_someone = {child.table for child in to_people if not is_audit_column(child.column)}
        untyped = []
        for analyses in self._analyses.values():
            for position, analysis in enumerate(analyses):
                if analysis.keys and is_only_typed(analysis.keys) and not _is_told_by_type(analysis, of_someone):
                    analyses[position] = plain_analysis_of(analysis.sample, analysis.column)
                    untyped.append(analyses[position])
        self._classify(untyped)
        self._people = {name for name, analyses in self._analyses.items() if neighbours.is_of_people(analyses)}

    def _labels_of_keys(self, parents: dict[Place, Place]) -> dict[Place, dict[str, str]]:
        """Return the names of its parent's rows, for each column that may be the key in a table of keys and values."""
        keys = {
            Place(table.name, key.name)
            for table in self._catalogue.tables
            for column in table.stored_columns
            for key in chain.from_iterable(possible_keys(table, column))
        }
        parents = {child: parent for child, parent in parents.items() if child in keys}
        labels = {
            parent: labels_of(self._samples[parent.table].texts, parent.column)
            for parent in set(parents.values())
            if parent.column in self._samples[parent.table].columns
        }
        return {child: labels[parent] for child, parent in parents.items() if parent in labels}

    def _classify(self, analyses: list[ColumnAnalysis]) -> None:
        open_documents(analyses, self._tick)
        pairs = [(analysis, field) for analysis in analyses for field in analysis.fields]
        measured = measure([(field.judged, field.kind == ColumnKind.TEXT) for _, field in pairs], self._tick)
        for (analysis, field), evidence in zip(pairs, measured, strict=True):
            self._tick()
            field.evidence = evidence
            table = analysis.table.name if analysis.whole is field else ""
            if classification := classify(table, field.name, field.kind, evidence, is_of_keys=field.are_keys):
                field.decision = decision_for(classification, field, analysis)

    def _explain(self) -> None:
        parents = self._parents()
        referring = {reference.pairs[0][0] for reference in self._references} | set(parents)
        to_people = {child for child, parent in parents.items() if parent.table in self._people}
        for name, analyses in self._analyses.items():
            explain_table(analyses, is_of_people=name in self._people, referring=referring, to_people=to_people)
        list(in_threads(neighbours.note_own_names, self._analyses.values(), self._tick))
        kinds = {
            name: transient_tables.kind_of(self._samples[name].table, analyses)
            for name, analyses in self._analyses.items()
        }
        self._emptied = transient_tables.without_needed(
            {n: kind for n, kind in kinds.items() if kind}, self._catalogue.tables
        )

    def _match_repeated_values(self, draft: TrialDraft, rehearsal: Rehearsal) -> None:
        analyses = self._all_analyses()
        fields = [field for analysis in analyses for field in analysis.fields]
        repeated_values.keep_shared_ids(fields)
        repeated_values.match_by_value(fields)
        neighbours.align_dates(analyses, self._catalogue)
        neighbours.align_with_unique(analyses, {analysis: draft.rule(analysis) for analysis in analyses})
        for _ in range(2):
            rehearsal.learn(draft.treated())
            if not repeated_values.match_known(fields, rehearsal.known, self._tick):
                break
        repeated_values.drop_personal_keys(analyses, rehearsal.known)
        neighbours.align_with_unique(analyses, {analysis: draft.rule(analysis) for analysis in analyses})
        for analysis in analyses:
            neighbours.remove_search_index(analysis)

    def _finding(self, analysis: ColumnAnalysis, draft: TrialDraft) -> Finding:
        decision = composed(analysis)
        table = analysis.table
        column = analysis.column
        partition_keys = self._catalogue.partition_keys.get(table.name, ())
        is_key = analysis.place in self._links.keys and column.name not in partition_keys
        found = Finding(
            type=column.type,
            reason=decision.reason,
            suggestion=draft.rule(analysis),
            review=Review.EMPTIED if table.name in self._emptied else decision.review,
            table_holds=self._emptied.get(table.name, ""),
            is_key_of_people=is_key and table.name in self._people and decision.technique in ("keep", "redact"),
            typed_references=self._links.typed_references().get(analysis.place, {}),
        )
        if classification := decision.classification:
            stated = {name: getattr(classification, name) for name in ("info_type", "confidence", "inside")}
            return found.model_copy(update=stated)
        return found


def _is_told_by_type(analysis: ColumnAnalysis, of_someone: set[str]) -> bool:
    """Return whether the types say what the values are, as those of a person's contacts or identifiers do."""
    name = analysis.table.name
    classifications = [
        group.fields[0].decision.classification for group in analysis.groups if group.fields and named_by(group.name)
    ]
    told = [classification for classification in classifications if classification]
    if name in of_someone:
        return bool(told or re.search("identi|contact", name, re.IGNORECASE))
    # In a list of regions, the type "city" is the row's own, and says nothing of its code.
    return not is_gazetteer(name) and any(one.info_type != InfoType.LOCATION for one in told)
