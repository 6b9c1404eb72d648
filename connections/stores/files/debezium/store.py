"""The store of a trail: the changes in a folder or a bucket whose address says format=debezium."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property

from connections.catalogue import Catalogue, Selection
from connections.stores.access import AccessPolicy
from connections.stores.base import Probe
from connections.stores.capabilities import (
    ChangeSource,
    ChangeTarget,
    StorageProvider,
)
from connections.stores.cdc.changes import Feed, PlannedFollow, Sink
from connections.stores.files.debezium.chain import TrailChain
from connections.stores.files.debezium.events import Trail, TrailReader
from connections.stores.files.debezium.feed import TrailFeed
from connections.stores.files.debezium.foreign import ForeignTrail
from connections.stores.files.debezium.signed import SignedTrail
from connections.stores.files.debezium.writing import TrailSink, TrailWriter
from connections.stores.files.store import FileStore
from connections.stores.findings import Findings
from connections.stores.loading import Follow, Load, Loading
from connections.stores.reading import Reader
from connections.stores.storage import Storage
from connections.stores.writing import Receipt, Writer
from governance.errors import Problems, collecting, refuse_if


class TrailStore(ChangeSource, ChangeTarget, StorageProvider):
    all_or_nothing = "The first copy is one file, which is written under a hidden name and appears whole."

    def __init__(self, files: FileStore, access: AccessPolicy) -> None:
        self.label = files.label
        self._files = files
        self._access = access

    def probe(self, *, as_target: bool) -> Probe:
        return self._files.probe(as_target=as_target)

    @cached_property
    def _chain(self) -> TrailChain:
        return TrailChain(self._files.place, self._access)

    @cached_property
    def _trail(self) -> Trail:
        """The signed or the foreign trail. A plan names its signature, so one cannot take the other's place."""
        return (
            SignedTrail(self._chain) if self._chain.noted() or self._chain.has(1) else ForeignTrail(self._files.place)
        )

    def catalogue(self, selected: Selection) -> Catalogue:
        return self._trail.catalogue(selected)

    @contextmanager
    def read(self, selected: Selection) -> Iterator[Reader]:
        yield TrailReader(self._trail, self._trail.catalogue(selected))

    def feed(self, follow: Follow, name: str) -> Feed:
        """Return the trail's feed. From now on, this store's catalogue has the plan's keys too."""
        if isinstance(self._trail, ForeignTrail) and isinstance(follow, PlannedFollow):
            self._trail.follow = follow
        return TrailFeed(self._trail)

    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        findings = self.assess_following(loading)
        findings.targets = {table.name: "the trail" for table in catalogue.tables}
        findings.note_computed(catalogue)
        with collecting(findings.problems):
            if not (head := self._chain.head() if self._files.place.exists() else None):
                return findings
            if head.public_key != self._access.trusted_keys[0]:
                findings.problems.append("The target holds another installation's trail. Use an empty folder.")
            elif loading.load == Load.CREATE:
                findings.note_existing(["a trail"], loading.load, place="folder")
            else:
                findings.warnings.append(
                    "The target's trail goes on with a truncation and a new copy of each table. Its files so far stay."
                )
        return findings

    def assess_following(self, loading: Loading) -> Findings:
        problems = [] if loading.follow else ["A trail holds changes. Give the job follow, or choose another format."]
        if loading.renames or loading.after_load:
            problems.append(
                "A trail keeps the source's names and runs no SQL. Remove target_schema, target_tables, column_map "
                "and after_load: the job that applies the trail may have them."
            )
        return Findings(Problems(problems))

    @contextmanager
    def write(self, reader: Reader, loading: Loading) -> Iterator[Writer]:
        with self._files.staged():
            findings = self.assess(reader.catalogue, loading)
            refuse_if(findings.problems)
            writer = TrailWriter(self._chain, loading.plan_digest)
            try:
                writer.begin(reader.catalogue, findings)
                yield writer
            finally:
                writer.discard()

    @contextmanager
    def sink(self, loading: Loading, name: str) -> Iterator[Sink]:
        with self._files.staged():
            sink = TrailSink(self._chain, loading.plan_digest, name)
            try:
                yield sink
            finally:
                sink.discard()

    def storage(self) -> AbstractContextManager[Storage]:
        return self._files.storage()

    def has_leftovers(self) -> bool:
        return self._files.has_leftovers()

    def settle(self, receipt: Receipt | None) -> bool | None:
        if self._files.settle(None) is None:
            return None
        if not receipt or not self._chain.has(receipt["number"]):
            return False
        return bool(self._chain.seal(receipt["number"]).signature == receipt["signature"])
