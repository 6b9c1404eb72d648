"""A trail as a stream's source. Its first copy has no rows: the events bring them."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import cast

from connections.catalogue import Catalogue, Selection
from connections.stores.cdc.changes import Feed, Keys, Listener, Shapes, Snapshot
from connections.stores.files.debezium.events import START, EmptyReader, Trail, TrailCatalogue
from connections.stores.findings import Findings
from governance.errors import Problems


class TrailFeed(Feed):
    def __init__(self, trail: Trail) -> None:
        self._trail = trail

    def assess(self, catalogue: Catalogue, whole_rows: Mapping[str, str]) -> Findings:
        keys = self._trail.keys(cast(TrailCatalogue, catalogue))
        problems = [
            f"Nothing says which row of {table.name} a change is for. Name its key in the job's match_on."
            for table in catalogue.tables
            if table.name not in keys
        ]
        return Findings(Problems(problems), matched_on=keys)

    def unsent(self, catalogue: Catalogue) -> set[str]:
        return set()

    @contextmanager
    def snapshot(self, selected: Selection, *, is_first: bool) -> Iterator[Snapshot]:
        catalogue = self._trail.catalogue(selected)
        yield Snapshot(EmptyReader(self._trail, catalogue), START if is_first else self._trail.end(catalogue), {})

    def rewind(self, position: str) -> str:
        self._trail.check_whole(position)
        return START

    def shapes(self, selected: Selection) -> Shapes:
        return {}

    @contextmanager
    def listen(self, catalogue: Catalogue, keys: Keys, since: str, until: str | None = None) -> Iterator[Listener]:
        tables = (t if t.name in keys else t.model_copy(update={"unique_keys": ()}) for t in catalogue.tables)
        catalogue = catalogue.model_copy(update={"tables": tuple(tables)})
        with closing(self._trail.listener(cast(TrailCatalogue, catalogue), keys, since, until)) as listener:
            yield listener

    def retained(self) -> int:
        return 0

    def release(self) -> None:
        """Do nothing, since a stream has no hold on a trail's files."""

    def interrupt(self) -> None:
        """Reading a file never waits for long."""
