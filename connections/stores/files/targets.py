"""Gives each table of a copy its file, and says what stands in the way."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from connections.catalogue import Catalogue, Column, Selection, Table
from connections.names import Names, Place
from connections.stores.files.formats import FORMATS, PLAIN_ENDINGS, ending_of, format_of, usual_ending
from connections.stores.files.formats.base import File, FileBlueprint, FileFormat, FileSink, FileSource
from connections.stores.files.formats.fixed import is_fixed
from connections.stores.files.options import FileOptions
from connections.stores.files.places.base import FilePlace, explaining, is_visible
from connections.stores.findings import Findings
from connections.stores.loading import Load, Loading
from connections.stores.mapping import bare_name, file_and_sheet
from governance.errors import Refusal, collecting, listing
from masking.columns import ColumnKind


@dataclass(frozen=True)
class TargetFile:
    name: str
    blueprint: FileBlueprint
    format: FileFormat
    sink: FileSink
    names: dict[str, str]
    """The target's name for each of the source's columns that is written."""
    earlier: FileSource | None
    """The table that the target has now, if its rows stay above the new ones."""
    is_native: bool
    """Whether the source's cells can be written as they are."""


class TargetFiles:
    def __init__(
        self,
        place: FilePlace,
        options: FileOptions,
        catalogue: Catalogue,
        loading: Loading,
        sources: Mapping[str, FileSource],
    ) -> None:
        self._place = place
        self._options = options
        self._catalogue = catalogue
        self._loading = loading
        self.findings = findings = Findings(targets={table.name: self._name_of(table) for table in catalogue.tables})
        self.by_table: dict[str, TargetFile] = {}
        self._existing: list[str] = []
        findings.problems += [*self._unsupported(), *_clashes(findings.targets)]
        for table in catalogue.tables:
            with collecting(findings.problems), explaining(f"Inspecting {findings.targets[table.name]}"):
                self.by_table[table.name] = self._target(table, sources.get(table.name))
        findings.note_computed(catalogue)
        findings.warnings += self._formula_warnings()
        if self._existing and loading.load == Load.APPEND:
            findings.warnings.append(
                f"The run writes {listing(self._existing)} anew, with the rows that are there and then the new ones. "
                "Titles, formulas and formatting are not kept."
            )
        elif self._existing:
            findings.note_existing(self._existing, loading.load, place="folder")

    def _unsupported(self) -> Iterator[str]:
        if self._loading.load.matches_rows:
            yield f"Files cannot be loaded with {self._loading.load}. Set the job's load to replace or append."
        if self._loading.after_load:
            yield "Only a database can run after_load. Remove it from the job."

    def _formula_warnings(self) -> Iterator[str]:
        seen: list[str] = []
        unread: list[str] = []
        for table in self._catalogue.tables:
            target = self.by_table.get(table.name)
            if not target or target.format is not FORMATS["csv"] or table.name in self._loading.empty_tables:
                continue
            found = self._catalogue.formulas.get(table.name)
            seen += [str(Place(table.name, name)) for name in found or () if name in target.names]
            if found is None and any(column.kind == ColumnKind.TEXT for column in table.stored_columns):
                unread.append(target.name)
        if seen:
            yield (
                f"There are formulas, such as =1+1, in {listing(seen)}. Where a rule keeps them, a spreadsheet that "
                "opens the CSV copy runs them. Mask these columns, or write xlsx, in which they stay text."
            )
        if unread:
            yield (
                f"Kept text goes into {listing(unread)} as it is, so a spreadsheet would run any formulas in it. "
                "The evidence counts them."
            )

    def _name_of(self, table: Table) -> str:
        options = self._options
        given = self._loading.target_tables.get(table.name)
        file, sheet = file_and_sheet(given or table.name)
        ending = ending_of(file)
        if given or not self._catalogue.has_files:
            is_known = format_of(file, options) or ending.lower().removesuffix(".gz") in PLAIN_ENDINGS
            file, sheet = (file, sheet) if given and is_known else ((given or table.name) + usual_ending(options), "")
        elif options.format and not (sheet and options.format == "xlsx"):
            is_plain = ending.lower() in PLAIN_ENDINGS and format_of(file, options) and ".gz" not in options.format
            stem = file.removesuffix(ending) + (f".{sheet}" if sheet else "")
            file = file if is_plain else stem + usual_ending(options)
            sheet = ""
        if file.lower().endswith(".xlsx") and not sheet:
            sheet = re.sub(r"[][\\/?*:']", "_", bare_name(table.name, self._catalogue)[1])[:31]
        folder = f"{self._loading.target_schema}/" if self._loading.target_schema else ""
        return folder + file + (f"#{sheet}" if sheet else "")

    def _target(self, table: Table, original: FileSource | None) -> TargetFile:
        name = self.findings.targets[table.name]
        options = self._options
        file, sheet = file_and_sheet(name)
        if not is_visible(file):
            raise Refusal(
                f"{table.name} would go to {name}, which is hidden or outside the target. "
                "Give it another name in target_tables."
            )
        if self._place.is_blocked(file):
            raise Refusal(f"A link, folder or file in the target is in the way of {file}. Remove it.")
        kind = format_of(file, options) or FORMATS["fixed" if is_fixed(table.columns) else "csv"]
        wanted = self._loading.column_map.get(table.name, {})
        names = {c.name: to for c in table.stored_columns if (to := wanted.get(c.name, c.name))}
        columns = {names[column.name]: column for column in table.stored_columns if column.name in names}
        earlier = self._earlier(name, kind, tuple(columns))
        if earlier or (options.columns and kind in (FORMATS["csv"], FORMATS["fixed"])):
            theirs = [column.name for column in earlier.columns] if earlier else options.columns
            names = self._onto(table, names, theirs, name)
            ours = {names[column.name]: column for column in table.stored_columns if column.name in names}
            blank = Column(name="", type="text", kind=ColumnKind.TEXT)
            columns = {c.name: c for c in earlier.columns} if earlier else {to: ours.get(to, blank) for to in theirs}
        if not names or len(set(names.values())) < len(names):
            raise Refusal(
                f"The columns of {table.name} must each go to a column of their own, and one at least. "
                "Correct column_map."
            )
        blueprint = FileBlueprint(file, sheet, columns, options, earlier or original)
        sink = kind.sink(blueprint)
        if earlier and not sink.takes_cells:
            raise Refusal(f"{name} is not in the format that the target's address declares. Correct the address.")
        is_alike = not earlier or bool(original and original.spelling and original.spelling == earlier.spelling)
        return TargetFile(name, blueprint, kind, sink, names, earlier, sink.takes_cells and is_alike)

    def _earlier(self, name: str, kind: FileFormat, columns: tuple[str, ...]) -> FileSource | None:
        file, sheet = file_and_sheet(name)
        if not (entry := self._place.find(file)):
            return None
        self._existing.append(name)
        stored = File(file, entry.size, partial(self._place.open, file))
        if sheet and self._loading.load != Load.CREATE:
            planned = set(self.findings.targets.values())
            nameless = replace(self._options, header=0)  # only the sheets' own names matter
            if others := list(kind.sources(stored, nameless, Selection.all_but(planned))):
                raise Refusal(
                    f"A workbook is written whole, which would lose {listing(others)} in the target. "
                    "Name another workbook in target_tables."
                )
        if self._loading.load != Load.APPEND:
            return None
        # With a trailer, no row is taken for a note.
        options = replace(self._options, trailer=self._options.trailer or 0, expected_names=columns)
        found = kind.sources(stored, options, Selection.only([name]))
        if name in found and not found[name] and sheet:
            raise Refusal(f"{name} is hidden or has no header in the target. Correct it, or load with replace.")
        return found.get(name)

    def _onto(self, table: Table, names: dict[str, str], theirs: Sequence[str], name: str) -> dict[str, str]:
        known = Names(theirs, ignore_case=True)
        if missing := [str(Place(table.name, own)) for own, to in names.items() if not known.find(to)]:
            raise Refusal(
                f"The target's {name} has no column for {listing(missing)}. Give another name or null in column_map."
            )
        found = {own: known.find(to) or to for own, to in names.items()}
        if unfilled := [to for to in theirs if to not in found.values()]:
            self.findings.warnings.append(f"The copy has nothing for {listing(unfilled)} of the target's {name}.")
        return found


def _clashes(targets: Mapping[str, str]) -> Iterator[str]:
    first: dict[tuple[str, str], str] = {}
    for table, name in targets.items():
        file, sheet = file_and_sheet(name)
        if (other := first.setdefault((file, sheet.casefold()), table)) != table:
            yield f"{other} and {table} would both go to {name}. Name another in target_tables."
