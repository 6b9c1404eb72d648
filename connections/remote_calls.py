"""Has a worker answer questions about a connection that only its queue can reach.

A question and its answer pass through maskgov's database, and hold structure and findings: no row, and no secret.
"""

import json
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, NoReturn

from django.db import connection as own_database
from django.utils import timezone
from kombu.exceptions import OperationalError
from pydantic import BaseModel, BeforeValidator, SerializeAsAny

from connections.catalogue import Catalogue, Selection, selection
from connections.models import Connection, Errand
from connections.stores.base import Probe, Store
from connections.stores.files.debezium.events import LABEL as TRAIL
from connections.stores.files.debezium.events import TrailCatalogue
from connections.stores.findings import Findings
from connections.stores.loading import Follow, Loading
from governance import queues
from governance.errors import Passing, Refusal

logger = logging.getLogger(__name__)
WORKER_SECONDS, TAKING_SECONDS, ANSWER_SECONDS = 2, 15, 120
"""How long a worker has to appear, to take an errand, and to answer it."""
_POLL_SECONDS = 0.03


def _of_its_kind(given: object) -> object:
    """A trail's catalogue says more than others do, and a plan treats it differently."""
    is_trail = isinstance(given, dict) and given.get("store") == TRAIL
    return TrailCatalogue.model_validate(given) if is_trail else given


_AnyCatalogue = Annotated[SerializeAsAny[Catalogue], BeforeValidator(_of_its_kind)]


class _Answer(BaseModel):
    probe: Probe = Probe("", "")
    catalogue: _AnyCatalogue = Catalogue(tables=())
    findings: Findings = Findings()
    problems: list[tuple[str, bool]] = []
    """Of a refusal, each with whether it is passing."""


class _Probing(BaseModel):
    as_target: bool

    def answer(self, store: Store) -> _Answer:
        return _Answer(probe=store.probe(as_target=self.as_target))


class _Cataloguing(BaseModel):
    selected: Selection = selection([])

    def answer(self, store: Store) -> _Answer:
        return _Answer(catalogue=store.catalogue(self.selected))


class _Assessing(BaseModel):
    catalogue: _AnyCatalogue
    loading: Loading

    def answer(self, store: Store) -> _Answer:
        return _Answer(findings=store.assess(self.catalogue, self.loading))


class _AssessingSink(BaseModel):
    loading: Loading

    def answer(self, store: Store) -> _Answer:
        return _Answer(findings=store.assess_following(self.loading))


class _AssessingFeed(BaseModel):
    follow: Follow
    name: str
    catalogue: _AnyCatalogue
    whole_rows: Mapping[str, str]

    def answer(self, store: Store) -> _Answer:
        return _Answer(findings=store.feed(self.follow, self.name).assess(self.catalogue, self.whole_rows))


_QUESTIONS: dict[str, Any] = {
    kind.__name__: kind for kind in (_Probing, _Cataloguing, _Assessing, _AssessingSink, _AssessingFeed)
}


@dataclass
class _Distant:
    connection: Connection

    def __getattr__(self, name: str) -> NoReturn:
        raise Refusal(
            f"Only workers of the queue {self.connection.queue} can reach {self.connection}, and its rows and files "
            "never pass through maskgov's database. So it cannot be previewed, downloaded from, queried, or read as a "
            "dictionary from here."
        )

    def _ask(self, question: BaseModel) -> _Answer:
        if own_database.in_atomic_block:
            raise RuntimeError("No worker would see this errand, and the audit lock may be held.")
        asked = {"kind": type(question).__name__, "url": self.connection.url, "of": question.model_dump(mode="json")}
        errand = Errand.objects.create(connection=self.connection, question=json.dumps(asked))
        try:
            answer = _Answer.model_validate_json(_wait_for(errand))
        finally:
            errand.delete()
        if answer.problems:
            raise Refusal(*(Passing(problem) if is_passing else problem for problem, is_passing in answer.problems))
        return answer


class DistantStore(_Distant):
    """Stands in for a store that is out of this process's reach."""

    @property
    def url(self) -> str:
        return self.connection.url

    def probe(self, *, as_target: bool) -> Probe:
        return self._ask(_Probing(as_target=as_target)).probe

    def catalogue(self, selected: Selection) -> Catalogue:
        return self._ask(_Cataloguing(selected=selected)).catalogue

    def assess(self, catalogue: Catalogue, loading: Loading) -> Findings:
        return self._ask(_Assessing(catalogue=catalogue, loading=loading)).findings

    def assess_following(self, loading: Loading) -> Findings:
        return self._ask(_AssessingSink(loading=loading)).findings

    def feed(self, follow: Follow, name: str) -> "_DistantFeed":
        return _DistantFeed(self.connection, follow, name)


@dataclass
class _DistantFeed(_Distant):
    follow: Follow
    name: str

    def assess(self, catalogue: Catalogue, whole_rows: Mapping[str, str]) -> Findings:
        question = _AssessingFeed(follow=self.follow, name=self.name, catalogue=catalogue, whole_rows=whole_rows)
        return self._ask(question).findings


def _wait_for(errand: Errand) -> str:
    queue, started, is_sent, rounds = errand.connection.queue, time.monotonic(), False, 0
    while True:
        try:
            is_sent = is_sent or queues.send("connections.tasks.run_errand", errand.pk, queue, TAKING_SECONDS)
        except OperationalError:
            raise Refusal(Passing("The broker does not answer, so no worker can be asked. Try again.")) from None
        time.sleep(_POLL_SECONDS * min(1 + (rounds := rounds + 1) // 10, 10))
        is_taken, answer = Errand.objects.filter(pk=errand.pk).values_list("is_taken", "answer").first() or (False, "")
        if answer:
            return answer
        waited = time.monotonic() - started
        if waited > WORKER_SECONDS and queues.is_unserved(queue):
            way_out = f"Start one that can reach {errand.connection}: maskgov serve --only worker --queue {queue}"
            raise Refusal(Passing(f"{queues.no_worker(queue)} {way_out}"))
        if waited > (ANSWER_SECONDS if is_taken else TAKING_SECONDS):
            raise Refusal(Passing(f"No worker of the queue {queue} answered. See that one is running, and try again."))


def perform(errand_id: int, open_store: Callable[[Connection], Store]) -> None:
    this = Errand.objects.filter(pk=errand_id)
    errand = this.select_related("connection").first()
    if not errand or not this.filter(is_taken=False).update(is_taken=True):
        return
    asked, connection = json.loads(errand.question), errand.connection
    try:
        if asked["url"] != connection.url or not queues.is_in_reach(connection.queue):
            raise Refusal(Passing(f"{connection} was changed meanwhile. Try again."))
        answer = _QUESTIONS[asked["kind"]].model_validate(asked["of"]).answer(open_store(connection)).model_dump_json()
    except Refusal as refusal:
        answer = _Answer(problems=[(why, isinstance(why, Passing)) for why in refusal.problems]).model_dump_json()
    except BaseException as error:  # Polars' panics are not Exceptions
        logger.exception("%s failed unexpectedly.", errand)
        why = f"A worker of the queue {connection.queue} failed unexpectedly ({type(error).__name__}). See its log."
        answer = _Answer(problems=[(why, False)]).model_dump_json()
    this.update(answer=answer)


def forget_abandoned() -> None:
    Errand.objects.filter(asked_at__lt=timezone.now() - timedelta(seconds=ANSWER_SECONDS + 60)).delete()
