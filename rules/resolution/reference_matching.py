"""Finds the tables and columns that each written reference is about."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from connections.catalogue import Catalogue, Column, Selection, Table
from connections.names import Names, Place
from connections.stores.findings import Findings
from masking.columns import ColumnKind
from masking.expressions import parse
from rules.references import Reference
from rules.resolution.matching import fitting_files
from rules.rule import EMPTY, Rule, WrittenTable


class MatchedReferences:
    """Holds the references in the source's spelling, and the rules of the parent tables that a job leaves out."""

    def __init__(
        self,
        catalogue: Catalogue,
        ruleset: Mapping[str, WrittenTable],
        selected: Selection,
        written: Sequence[Reference],
        findings: Findings,
    ) -> None:
        self._catalogue = catalogue
        self._ruleset = ruleset
        self._selected = selected
        self._findings = findings
        self._tables = {table.name: table for table in catalogue.tables}
        self._table_names = self._names(list(self._tables))
        self._outside_columns: dict[str, list[str]] = {}
        self.references: list[Reference] = []
        self.faults: dict[Reference, list[str]] = defaultdict(list)
        self.outside_rules: dict[Place, Rule] = {}
        self.outside_empty: set[str] = set()
        self.outside_written_names: set[str] = set()
        """These are the ruleset's names for the left-out parents, whose rules this job still uses."""

        waiting = list(written)
        # A left-out parent may itself refer to another table, and take its rule from there.
        while reached := [reference for reference in waiting if not self._is_out_of_reach(reference.table)]:
            waiting = [reference for reference in waiting if self._is_out_of_reach(reference.table)]
            for reference in reached:
                self._match(reference)
        self.references = list(dict.fromkeys(self.references))

    @property
    def outside_tables(self) -> list[Table]:
        """Return the left-out parents, with only the columns that the ruleset and the references name."""
        return [
            Table(name=table, columns=tuple(Column(name=name, type="", kind=ColumnKind.TEXT) for name in names))
            for table, names in self._outside_columns.items()
        ]

    def _names(self, names: list[str]) -> Names:
        return Names(names, ignore_case=self._catalogue.ignores_case)

    def _in_source(self, written: str) -> list[str]:
        if name := self._table_names.find(written):
            return [name]
        return fitting_files(written, self._tables) if self._catalogue.has_files else []

    def _is_out_of_reach(self, written: str) -> bool:
        if self._in_source(written) or written in self._selected:
            return False
        return not self._names(list(self._outside_columns)).find(written)

    def _match(self, written: Reference) -> None:
        for table in self._find_tables(written, written.table):
            columns = self._find_columns(written, table, written.columns)
            self._check_condition(written, table)
            for parent in self._find_tables(written, written.parent):
                parent_columns = self._find_columns(written, parent, written.parent_columns)
                if written not in self.faults:
                    names = {"table": table, "columns": columns, "parent": parent, "parent_columns": parent_columns}
                    self.references.append(written.model_copy(update=names))

    def _find_tables(self, reference: Reference, written: str) -> list[str]:
        if found := self._in_source(written):
            return found
        if written not in self._selected:
            return [self._outside_table(written)]
        if not self._catalogue.problems:
            self._refuse(reference, f"the source has no table {written}.{_hint(self._table_names, written)}")
        return []

    def _outside_table(self, written: str) -> str:
        if name := self._names(list(self._outside_columns)).find(written):
            return name
        ruled_as = self._names(list(self._ruleset)).find(written)
        if not ruled_as and self._catalogue.has_files:
            ruled_as = next((pattern for pattern in self._ruleset if fitting_files(pattern, [written])), None)
        rules = self._ruleset[ruled_as] if ruled_as else {}
        self.outside_written_names.add(ruled_as or written)
        if rules == EMPTY:
            self.outside_empty.add(written)
            rules = {}
        self._outside_columns[written] = list(rules)
        self.outside_rules |= {Place(written, column): Rule.parse(rule) for column, rule in rules.items()}
        return written

    def _find_columns(self, reference: Reference, table: str, written: tuple[str, ...]) -> tuple[str, ...]:
        if table in self._outside_columns:
            known = self._outside_columns[table]
            known += [name for name in written if not self._names(known).find(name)]
        else:
            known = [column.name for column in self._tables[table].columns]
        names = self._names(known)
        for name in written:
            if not names.find(name):
                self._refuse(reference, f"{table} has no column {name}.{_hint(names, name)}")
        return tuple(names.find(name) or name for name in written)

    def _check_condition(self, reference: Reference, table: str) -> None:
        if not reference.when:
            return
        read = parse(reference.when).reads
        if table in self._outside_columns:
            self._find_columns(reference, table, read)
            return
        names = Names((column.name for column in self._tables[table].stored_columns), ignore_case=True)
        for name in read:
            if not names.find(name):
                self._refuse(
                    reference, f"its condition reads {name}, which {table} does not store.{_hint(names, name)}"
                )

    def _refuse(self, reference: Reference, why: str) -> None:
        problem = f"{reference.child_in_words} has a reference to {reference.parent_in_words}, but {why}"
        self.faults[reference].append(problem)
        self._findings.problems.append(problem)


def _hint(names: Names, written: str) -> str:
    return names.hint(written, "reference")
