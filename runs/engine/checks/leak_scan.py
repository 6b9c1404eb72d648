"""The leak scan: no row is written until it has been searched, and the evidence says what was covered."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing

import polars as pl
from pydantic import BaseModel

from connections.names import Place
from connections.stores.errors import NeedsResync
from connections.stores.files.formats import ending_of
from connections.stores.reading import Reader, TableScan
from governance.errors import counted, listing
from masking.distinctive import EMAIL
from masking.techniques.computed import CaseOptions
from rules.applying.batch import Batch, MaskingContext
from rules.applying.known_values import KnownSource
from rules.applying.leaks import Hit, LeakSearch, is_searched, kept_texts
from rules.treatment import TreatedTable, Treatment
from runs.engine.progress import Check, Progress
from runs.plan import Plan

NAME = "Leak scan"
_LARGE_OBJECT_TYPES = ("oid", "lo")
# Names of tables and columns are no values, so of plain SQL only what is quoted or long counts.
_IN_SQL = rf"'(?:[^']|'')*'(?:::regclass)?|{EMAIL}|[0-9]{{7,}}"
_HAS_BODY = r"\$\w*\$|--|/\*"


class ScanResults(BaseModel, frozen=True):
    """These are the counts and hits of one worker's leak scan, in a form that can be stored and merged."""

    cells: int
    known: int
    by_chance: int
    hits: list[Hit]
    unread: list[Place]


class LeakScan:
    def __init__(self, tables: Iterable[TreatedTable], masking_context: MaskingContext, known: KnownSource) -> None:
        """`masking_context` must take its known values from `known`."""
        self._tables = list(tables)
        self._masking_context = masking_context
        self._known = known
        self._treatments = {Place(t.name, column.name): how for t in self._tables for column, how in t.columns}
        self._search = LeakSearch(masking_context.resources.known_values, with_uuids=known.may_be_uuids)
        self._lock = threading.Lock()
        self._others = list[ScanResults]()
        self._definitions = 0
        self.has_leaks = False

    def observe(self, *batches: Batch, whole_tables: Collection[str] = ()) -> None:
        """Search batches before they are written. Several threads may call this at once."""
        self._search.observe(*batches, whole_tables=whole_tables)
        self._note(self._search.hits())

    def observe_definitions(self, definitions: Mapping[str, str], files: Iterable[str] = ()) -> None:
        """Search the schema's own text, and the names of the files."""
        whole = pl.Series(list(definitions.values()), dtype=pl.String)
        quoted = whole.str.extract_all(_IN_SQL).list.eval(
            pl.element().filter(~pl.element().str.ends_with("::regclass"))
        )
        texts = whole.zip_with(whole.str.contains(_HAS_BODY), quoted.list.join(" | ").str.strip_chars("'"))
        named = {f"The definition of {name}": text for name, text in zip(definitions, texts, strict=True) if text}
        # With its ending, any name reads like a user name, and the known values would be gathered for it alone.
        named |= {f"The name of {name}": name.removesuffix(ending_of(name)) for name in files}
        self._definitions += len(definitions)
        # Searching all at once tells cheaply whether any need be searched alone.
        together = LeakSearch(self._masking_context.resources.known_values)
        together.search("The schema", pl.Series(list(named.values()), dtype=pl.String))
        for name, text in named.items() if any(together.hits()) else ():
            self._search.search(name, pl.Series([text]))
        self._note(self._search.hits())

    def _note(self, hits: Iterable[Hit]) -> None:
        if not all(map(self._is_allowed, hits)):
            self.has_leaks = True

    def _is_allowed(self, hit: Hit) -> bool:
        if isinstance(hit.place, Place):
            return hit.info_type in self._treatments[hit.place].allow
        return any(str(place) == hit.origin and hit.info_type in how.allow for place, how in self._treatments.items())

    def results(self) -> ScanResults:
        search = self._search
        known = len(self._known.values or ())
        return ScanResults(
            cells=search.cells,
            known=known,
            by_chance=search.count_chance_matches(),
            hits=[*search.hits()],
            unread=[*search.unread],
        )

    def merge(self, results: ScanResults) -> None:
        with self._lock:
            self._others.append(results)
        self._note(results.hits)

    def conclude(self, progress: Progress) -> Check:
        """Return the passed check. If there are leaks, record a failed check and raise `NeedsResync`."""
        all_results = [self.results(), *self._others]
        counts = Counter[Hit]()
        for hit in (hit for results in all_results for hit in results.hits):
            counts[hit._replace(values=0)] += hit.values
        hits = _by_column(sorted((hit._replace(values=count) for hit, count in counts.items()), key=str))
        verdicts = [f"{'Allowed' if self._is_allowed(hit) else 'Found'}: {_in_words(hit)}." for hit in hits]
        detail = " ".join([*self._coverage(all_results), *(verdicts or ["No match."])])
        if leaks := [hit for hit in hits if not self._is_allowed(hit)]:
            progress.record(Check(NAME, False, detail))
            tables = {hit.place.table for hit in leaks if isinstance(hit.place, Place)}
            raise NeedsResync(*map(_problem, leaks), tables=tables)
        return Check(NAME, True, detail)

    def _coverage(self, all_results: list[ScanResults]) -> list[str]:
        pairs = [(Place(t.name, column.name), column, how) for t in self._tables for column, how in t.columns]
        searched = [
            place for place, column, how in pairs if is_searched(column, how, with_uuids=self._known.may_be_uuids)
        ]
        cells = sum(one.cells for one in all_results)
        known = max(one.known for one in all_results)
        definitions = f" and {counted(self._definitions, 'definition')}" if self._definitions else ""
        columns = f"{counted(len(searched), 'kept or partly kept column')}{definitions}"
        if cells == 1:
            said = [f"Searched the 1 cell of {columns}, before it was written."]
        else:
            said = [f"Searched all {cells:,} cells of {columns}, before they were written."]
        if known:
            said.append(
                f"Looked, through wrappers and escapes, for each row's own names and for "
                f"{counted(known, 'known value')}: the distinctive names, addresses, numbers and secrets that the plan "
                "replaces anywhere."
            )
        else:
            said.append(
                "Looked for each row's own names. No other value had to be looked for: the plan replaces no "
                "distinctive one, or those cells hold only dates, amounts, short numbers and plain words."
            )
        if by_chance := sum(one.by_chance for one in all_results):
            said.append(
                f"Bare numbers and common names that matched no more often than chance explains: {by_chance:,}."
            )
        unread = {place for one in all_results for place in one.unread}
        unread |= {
            place
            for place, column, how in pairs
            if not how.masks and column.type.rpartition(".")[2] in _LARGE_OBJECT_TYPES
        }
        if unread:
            said.append(f"Kept bytes that could not be read: {listing(sorted(map(str, unread)), 1000)}.")
        if exempt := [str(place) for place, _, how in pairs if _has_exempt_branch(how)]:
            said.append(f"Rows that a branch keeps for a reason were left out in {listing(exempt, 1000)}.")
        return said


def _has_exempt_branch(how: Treatment) -> bool:
    cases = (step.settings for step in how.walk() if isinstance(step.settings, CaseOptions))
    return any(branch.reason for case in cases for branch in case.when)


def _by_column(hits: list[Hit]) -> list[Hit]:
    """Keep one hit for each column and info type: the one whose origin has the most matches."""
    largest: dict[object, Hit] = {}
    for hit in hits:
        cause = (hit.place, hit.info_type) if isinstance(hit.place, Place) else hit
        if cause not in largest or hit.values > largest[cause].values:
            largest[cause] = hit
    return list(largest.values())


def _in_words(hit: Hit) -> str:
    return f"{hit.place} holds {hit.info_type.label} that the plan masks in {hit.origin} ({hit.values:,} found)"


def _problem(hit: Hit) -> str:
    allow = f"allow {hit.info_type} with a reason"
    if isinstance(hit.place, Place):
        return (
            f"{_in_words(hit)}. Mask that column too (redact with scope: known replaces just those), "
            f"or {allow} in its rule."
        )
    return f"{_in_words(hit)}. Remove them from the source, or {allow} in the rule of {hit.origin}."


def needs_known_values(
    tables: Iterable[TreatedTable],
    known: KnownSource,
    reader: Reader,
    masking_context: MaskingContext,
    tick: Callable[[], None],
    read: Callable[[TableScan], Iterator[pl.DataFrame]] | None = None,
) -> bool:
    """Tell whether any kept cell could hold a known value, by reading the tables ahead, the smallest first.

    `read` gives the rows that will be copied, if those are not all of the reader's.
    """
    read = read or reader.read
    for treated in sorted(tables, key=lambda treated: reader.catalogue.row_estimates.get(treated.name, 0)):
        searched = [pair for pair in treated.columns if is_searched(*pair, with_uuids=known.may_be_uuids)]
        if any(how.masks for _, how in searched):
            return True
        columns = [column for column, _ in searched]
        with closing(frame for frame in (read(TableScan(treated.table, columns)) if columns else ())) as frames:
            for frame in frames:
                tick()
                batch = Batch(
                    treated, dict(zip((c.name for c in columns), frame, strict=True)), reader, masking_context
                )
                if any(known.could_match(kept_texts(batch, column)) for column in columns):
                    return True
    return False


def may_need_known_values(plan: Plan, known: KnownSource) -> bool:
    """Tell from the plan alone whether known values may be needed.

    A stream cannot wait until it sees a text, because the source may have lost an old value by then.
    """
    pairs = (pair for treated in plan.tables for pair in treated.columns)
    return bool(known.tables) and any(is_searched(*pair, with_uuids=known.may_be_uuids) for pair in pairs)
