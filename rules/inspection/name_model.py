"""Loads and runs the optional model that finds names and places in text."""

import hashlib
import threading
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl
from django.conf import settings

from governance.errors import Refusal

# Weights only as safetensors: a pickle could run code.
_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]
_LABELS = {"PER": "PER", "PERSON": "PER", "LOC": "LOC", "LOCATION": "LOC", "GPE": "LOC"}
_SCHEMA = {"row": pl.Int64, "start": pl.Int64, "end": pl.Int64, "label": pl.String}
_PIECE = 1200
_OVERLAP = 100
_LOWEST_SCORE = 0.5
_lock = threading.Lock()


@dataclass(frozen=True)
class NameModel:
    name: str
    folder: Path
    digest: str

    def __str__(self) -> str:
        return f"{self.name} ({self.digest})"

    def find_entities(self, texts: pl.Series) -> pl.DataFrame:
        pieces = [
            (row, start, text[start : start + _PIECE])
            for row, text in enumerate(texts)
            for start in range(0, max(len(text) - _OVERLAP, 1), _PIECE - _OVERLAP)
            if any(map(str.isalpha, text))
        ]
        pieces.sort(key=lambda piece: len(piece[2]))  # a batch is padded to its longest
        with _lock:
            answers = _pipeline(self.folder)([text for _, _, text in pieces], batch_size=8) if pieces else []
        entities = [
            (row, start + found["start"], start + found["end"], _LABELS.get(found["entity_group"].upper(), "OTHER"))
            for (row, start, _), answer in zip(pieces, answers, strict=True)
            for found in answer
            if found["score"] >= _LOWEST_SCORE
        ]
        return pl.DataFrame(entities, _SCHEMA, orient="row")


def configured_model() -> NameModel | None:
    return _model_named(settings.MASKGOV_NER_MODEL) if settings.MASKGOV_NER_MODEL else None


@cache
def _model_named(name: str) -> NameModel:
    if not (find_spec("transformers") and find_spec("torch")):
        raise Refusal("MASKGOV_NER_MODEL is set, but the extra is missing. Install maskgov[ner], or unset it.")
    folder = Path(name).expanduser()
    if not folder.is_dir():
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(name, allow_patterns=_FILES))
        except Exception as error:
            raise Refusal(
                f"The model {name} is no folder, and could not be downloaded ({type(error).__name__}). "
                "Correct MASKGOV_NER_MODEL."
            ) from None
    if not any(folder.glob("*.safetensors")):
        raise Refusal(f"The model {name} has no safetensors weights. Choose one that has.")
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return NameModel(name, folder, digest.hexdigest()[:16])


@cache
def _pipeline(folder: Path) -> Any:
    from transformers import AutoTokenizer, pipeline
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.model_max_length = min(tokenizer.model_max_length, 512)
    found = pipeline(
        "token-classification",
        str(folder),
        tokenizer=tokenizer,
        aggregation_strategy="first",
        stride=32,
        model_kwargs={"use_safetensors": True},
    )
    if not any(_LABELS.get(label.rpartition("-")[2].upper()) == "PER" for label in found.model.config.label2id):
        raise Refusal("The model in MASKGOV_NER_MODEL has no label for people (PER). Choose a named-entity model.")
    return found
