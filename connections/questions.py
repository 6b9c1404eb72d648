"""The questions that a test or a plan asks of a store. They are data, so that another worker can answer them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import BaseModel, BeforeValidator, SerializeAsAny

from connections.catalogue import Catalogue, Selection, selection
from connections.stores.base import Probe, Store
from connections.stores.capabilities import ChangeSource, ChangeTarget, Source, Target, use_as
from connections.stores.files.debezium.events import TrailCatalogue
from connections.stores.files.options import TRAIL
from connections.stores.findings import Findings
from connections.stores.loading import Follow, Loading
from governance.errors import listing


def _of_its_kind(given: object) -> object:
    """Restore a trail's catalogue to its own class: it says more than others do, and a plan treats it differently."""
    is_trail = isinstance(given, dict) and given.get("dialect") == TRAIL
    return TrailCatalogue.model_validate(given) if is_trail else given


_AnyCatalogue = Annotated[SerializeAsAny[Catalogue], BeforeValidator(_of_its_kind)]


class Answer(BaseModel):
    """A question fills in one of these fields. None holds a row or a secret."""

    probe: Probe = Probe("", "")
    catalogue: _AnyCatalogue = Catalogue(tables=())
    findings: Findings = Findings()


class Question(BaseModel):
    kind: ClassVar[str]
    """The name under which a remote call stores it."""

    @abstractmethod
    def answer(self, store: Store) -> Answer: ...


class ProbeStore(Question):
    kind = "_Probing"
    as_target: bool

    def answer(self, store: Store) -> Answer:
        return Answer(probe=store.probe(as_target=self.as_target))


class ReadCatalogue(Question):
    kind = "_Cataloguing"
    selected: Selection = selection([])

    def answer(self, store: Store) -> Answer:
        return Answer(catalogue=use_as(store, Source).catalogue(self.selected))


class AssessTarget(Question):
    kind = "_Assessing"
    catalogue: _AnyCatalogue
    loading: Loading

    def answer(self, store: Store) -> Answer:
        findings = use_as(store, Target).assess(self.catalogue, self.loading)
        findings.write_method = findings.write_method or store.all_or_nothing
        return Answer(findings=findings)


class AssessChangeTarget(Question):
    kind = "_AssessingSink"
    loading: Loading

    def answer(self, store: Store) -> Answer:
        return Answer(findings=use_as(store, ChangeTarget).assess_following(self.loading))


class AssessChangeSource(Question):
    kind = "_AssessingFeed"
    follow: Follow
    name: str
    catalogue: _AnyCatalogue
    whole_rows: Mapping[str, str]

    def answer(self, store: Store) -> Answer:
        feed = use_as(store, ChangeSource).feed(self.follow, self.name)
        return Answer(findings=feed.assess(self.catalogue, self.whole_rows))


class AssessWatching(Question):
    """Asks whether the source sends the changes of tables that a stream only watches."""

    kind = "_AssessingWatch"
    follow: Follow
    name: str
    catalogue: _AnyCatalogue

    def answer(self, store: Store) -> Answer:
        feed = use_as(store, ChangeSource).feed(self.follow, self.name)
        unsent = feed.unsent(self.catalogue)
        if not unsent:
            return Answer()
        tables = tuple(table for table in self.catalogue.tables if table.name in unsent)
        advice = feed.assess(self.catalogue.model_copy(update={"tables": tables}), {}).problems
        warning = (
            f"The leak scan looks for the values of {listing(sorted(unsent))}, whose changes do not reach the stream. "
            "So it reads them again before each batch of changes with text, which is slow if they are large. "
            f"To follow them instead: {' '.join(advice)}"
        )
        return Answer(findings=Findings(warnings=[warning]))


KINDS: dict[str, type[Question]] = {question.kind: question for question in Question.__subclasses__()}
