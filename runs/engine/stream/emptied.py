"""Keeps a stream's known values current for the tables that it copies without rows."""

import time
from collections.abc import Collection

from connections.catalogue import Catalogue, Selection
from connections.stores.capabilities import Source
from connections.stores.cdc.changes import Feed, SchemaChanged
from connections.stores.reading import Reader
from masking.keys import KeyMaterial
from rules.applying.known_values import KnownSource
from runs.engine.progress import Progress
from runs.plan import Plan


def emptied_part(plan: Plan, known: KnownSource, catalogue: Catalogue) -> Catalogue:
    """Return the tables that are copied empty, and whose values the leak scan looks for."""
    names = {treated.name for treated in plan.tables if treated.empty} & {treated.name for treated in known.tables}
    return only(catalogue, names - catalogue.unreadable.keys())


def only(catalogue: Catalogue, names: Collection[str]) -> Catalogue:
    return catalogue.model_copy(update={"tables": tuple(table for table in catalogue.tables if table.name in names)})


class EmptiedTables:
    """This watches the emptied tables whose changes the source sends, and rereads the others before a search."""

    def __init__(self, plan: Plan, known: KnownSource, key: KeyMaterial, source: Source, progress: Progress) -> None:
        self._plan = plan
        self._known = known
        self._key = key
        self._source = source
        self._progress = progress
        self._unsent = set[str]()
        self._rested_at = 0.0
        self.may_have_new_values = False
        """This is true if changes have come since the tables that are not watched were last read."""

    def watch(self, catalogue: Catalogue, feed: Feed) -> Catalogue:
        """Return the tables to listen to for their values alone."""
        part = emptied_part(self._plan, self._known, catalogue)
        self._unsent = feed.unsent(part) if part.tables else set()
        return only(part, {table.name for table in part.tables} - self._unsent)

    @property
    def unsent(self) -> set[str]:
        return self._unsent

    def note_changes(self) -> None:
        self.may_have_new_values = bool(self._unsent)

    def read_unsent(self) -> None:
        """Reread the tables that are not watched.

        It first waits as long as the last reading took, so that a large table does not keep the source busy.
        """
        self._progress.wait(max(self._rested_at - time.monotonic(), 0))
        began = time.monotonic()
        with self._source.read(Selection.only(self._unsent)) as reader:
            self._read(reader, self._unsent)
        ended = time.monotonic()
        self._rested_at = ended + (ended - began)
        self.may_have_new_values = False

    def read_all(self, reader: Reader) -> None:
        self._read(reader, {treated.name for treated in self._plan.tables if treated.empty})

    def _read(self, reader: Reader, names: Collection[str]) -> None:
        tables = [treated for treated in self._known.tables if treated.name in names]
        present = {table.name: table.columns for table in reader.catalogue.tables}
        if any(present.get(treated.name) != treated.table.columns for treated in tables):
            raise SchemaChanged
        KnownSource(tables, self._known.values).gather(reader, self._key, self._progress.raise_if_stopped)
