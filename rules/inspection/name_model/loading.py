"""Finds the configured model's files, and identifies them by a digest."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

from django.conf import settings

from governance.errors import Refusal

# Weights only as safetensors: a pickle could run code.
_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]
_PACKAGES = ["onnx", "onnxruntime", "torch", "transformers"]


@dataclass(frozen=True)
class NameModel:
    name: str
    folder: Path
    digest: str

    def __str__(self) -> str:
        return f"{self.name} ({self.digest})"

    @cached_property
    def ignores_case(self) -> bool:
        path = self.folder / "tokenizer_config.json"
        return path.exists() and bool(json.loads(path.read_bytes()).get("do_lower_case"))


def configured_model() -> NameModel | None:
    return _model_named(settings.MASKGOV_NER_MODEL) if settings.MASKGOV_NER_MODEL else None


@cache
def _model_named(name: str) -> NameModel:
    if not all(map(find_spec, _PACKAGES)):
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
