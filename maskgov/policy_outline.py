"""Reads a policy as far as its sections and their entries."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, Field

from governance.documents import read_document
from governance.errors import Problems, Refusal, validating

_ENTRY_NAMES = {
    "connections": "connection",
    "dictionaries": "dictionary",
    "templates": "template",
    "rulesets": "ruleset",
    "jobs": "job",
    "pipelines": "pipeline",
    "tasks": "task",
    "webhooks": "webhook",
}


class _Authors(BaseModel, str_strip_whitespace=True):
    authors: list[Annotated[str, Field(min_length=1, max_length=254, pattern=r"^[^\x00]*$")]] = Field(max_length=100)


class PolicyOutline:
    """This holds a policy's entries by section. It adds to `problems` what is wrong with their arrangement."""

    def __init__(self, content: bytes, problems: Problems) -> None:
        document = read_document(content)
        titles = ", ".join(_ENTRY_NAMES)
        if not isinstance(document, dict):
            raise Refusal(f"A policy is a mapping with any of these sections: {titles}.")
        with validating():
            self.authors = _Authors.model_validate({"authors": document.pop("authors", None) or []}).authors
        problems += (
            f"There is no section {name}. A policy has {titles}." for name in document if name not in _ENTRY_NAMES
        )
        self._problems = problems
        self.entries: dict[str, list[dict[str, Any]]] = {}
        for title in _ENTRY_NAMES:
            entries = document.get(title) or []
            if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
                problems.append(f"{title} must be a list of entries, each with a name.")
                entries = []
            self.entries[title] = entries

    def labelled(self, title: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield a section's entries, each after a label such as "job refresh". A name counts only once."""
        seen = set()
        for number, entry in enumerate(self.entries[title], 1):
            label = f"{_ENTRY_NAMES[title]} {str(entry.get('name', number))[:100]}"
            if label in seen:
                self._problems.append(f"{label}: It appears twice. Remove one.")
            else:
                seen.add(label)
                yield label, entry
