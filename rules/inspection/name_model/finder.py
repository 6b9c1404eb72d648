"""Finds entities with the model, which reads each distinct passage once."""

import hashlib
import secrets
import threading
from collections import OrderedDict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from rules.inspection.name_model.loading import NameModel
from rules.inspection.name_model.passages import passages_in

if TYPE_CHECKING:
    from rules.inspection.name_model.network import Entity, Network

_SCHEMA = {"text": pl.String, "start": pl.Int64, "end": pl.Int64, "label": pl.String}
_MOST_REMEMBERED = 100_000
_PASSAGES_AT_ONCE = 2000
_lock = threading.Lock()


class ModelFinder:
    """This serves one run or request. It remembers recent passages' entities by a keyed digest, never by their text."""

    def __init__(self, model: NameModel) -> None:
        self._model = model
        self._key = secrets.token_bytes(16)
        self._remembered: OrderedDict[bytes, tuple[Entity, ...]] = OrderedDict()

    def __call__(self, texts: pl.Series) -> pl.DataFrame:
        passages = passages_in(texts, ignores_case=self._model.ignores_case)
        distinct = passages["text"].unique()
        distinct = distinct.gather(distinct.str.len_bytes().arg_sort())  # so that those of one length share a batch
        found = []
        for first in range(0, len(distinct), _PASSAGES_AT_ONCE):
            with _lock:
                entities = self._entities_in(distinct.slice(first, _PASSAGES_AT_ONCE).to_list())
            found += [(passage, *entity) for passage, own in entities.items() for entity in own]
        placed = passages.join(pl.DataFrame(found, _SCHEMA, orient="row"), on="text", maintain_order="left_right")
        return placed.select("row", pl.col("start", "end") + pl.col("offset"), "label")

    def _entities_in(self, passages: list[str]) -> dict[str, tuple["Entity", ...]]:
        digests = {text: hashlib.blake2b(text.encode(), digest_size=16, key=self._key).digest() for text in passages}
        new = [text for text, digest in digests.items() if digest not in self._remembered]
        if new:
            for text, entities in zip(new, _network(self._model.folder).entities_in(new), strict=True):
                self._remembered[digests[text]] = tuple(entities)
        found = {text: self._remembered[digest] for text, digest in digests.items()}
        for digest in digests.values():
            self._remembered.move_to_end(digest)
        while len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.popitem(last=False)
        return found


@cache
def _network(folder: Path) -> "Network":
    from rules.inspection.name_model.network import Network  # which needs the extra, and takes seconds to import

    return Network(folder)
