"""Runs a token-classification model on short texts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import polars as pl
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer
from transformers.utils import logging

from governance.errors import Refusal
from masking.arrays import Array
from rules.inspection.name_model.int8 import quantise

_LABELS = {"PER": "PER", "PERSON": "PER", "LOC": "LOC", "LOCATION": "LOC", "GPE": "LOC"}
_LOWEST_SCORE = 0.5
_MOST_TOKENS = 256
_OVERLAP_TOKENS = 32
_BATCH_TOKENS = 256


class Entity(NamedTuple):
    start: int
    end: int
    label: str


class _Word(NamedTuple):
    start: int
    end: int
    kind: str
    begins: bool
    score: float


class Network:
    def __init__(self, folder: Path) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = AutoModelForTokenClassification.from_pretrained(folder, use_safetensors=True, dtype=torch.float32)
        self._tags = self._model.config.id2label
        if not any(_LABELS.get(_kind_of(tag)) == "PER" for tag in self._tags.values()):
            raise Refusal("The model in MASKGOV_NER_MODEL has no label for people (PER). Choose a named-entity model.")
        quantise(self._model)

    def entities_in(self, texts: Sequence[str]) -> list[list[Entity]]:
        """Return each text's entities, which do not depend on the other texts."""
        encoded = self._tokenizer(
            list(texts),
            truncation=True,
            max_length=min(self._tokenizer.model_max_length, _MOST_TOKENS),
            stride=_OVERLAP_TOKENS,
            return_overflowing_tokens=True,
        )
        batches = list(_batches(encoded["input_ids"]))
        found: list[list[Entity]] = [[] for _ in texts]
        # One thread works on each batch, since splitting it would change how its sums are rounded.
        with ThreadPoolExecutor(pl.thread_pool_size(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
            results = pool.map(self.scores, ([encoded["input_ids"][part] for part in batch] for batch in batches))
            for batch, scores in zip(batches, results, strict=True):
                for part, own in zip(batch, scores, strict=True):
                    words = self._words(encoded.encodings[part], own)
                    found[encoded["overflow_to_sample_mapping"][part]] += _entities(words)
        return found

    def scores(self, batch: list[list[int]]) -> Array:
        """Return the probability of each tag for each token of some texts of one length."""
        with torch.inference_mode():
            scores: Array = self._model(input_ids=torch.tensor(batch)).logits.softmax(-1).numpy()
        return scores

    def _words(self, encoding: Any, scores: Array) -> Iterator[_Word]:
        """Give each word the tag of its first token, which is the one that such models are trained on."""
        offsets = encoding.offsets
        for word, tokens in groupby(enumerate(encoding.word_ids), key=lambda token: token[1]):
            if word is None:
                continue
            places = [place for place, _ in tokens]
            own = scores[places[0]]
            tag = self._tags[int(own.argmax())]
            start = offsets[places[0]][0]
            end = offsets[places[-1]][1]
            yield _Word(start, end, _kind_of(tag), tag.startswith("B-"), float(own.max()))


def _kind_of(tag: str) -> str:
    return tag.rpartition("-")[2].upper()


def _batches(parts: list[list[int]]) -> Iterator[list[int]]:
    """Group the numbers of the parts that have the same length, so that none needs padding."""
    by_length = defaultdict(list)
    for number, tokens in enumerate(parts):
        by_length[len(tokens)].append(number)
    for length, numbers in by_length.items():
        size = max(_BATCH_TOKENS // length, 1)
        yield from (numbers[first : first + size] for first in range(0, len(numbers), size))


def _entities(words: Iterator[_Word]) -> list[Entity]:
    groups: list[list[_Word]] = []
    for word in words:
        if groups and groups[-1][-1].kind == word.kind and not word.begins:
            groups[-1].append(word)
        else:
            groups.append([word])
    return [
        Entity(group[0].start, group[-1].end, _LABELS.get(group[0].kind, "OTHER"))
        for group in groups
        if group[0].kind != "O" and fmean(word.score for word in group) >= _LOWEST_SCORE
    ]
