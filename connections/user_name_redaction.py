"""Keeps a user name that came from a reference out of what a store says, so that no store has to know of it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import quote

from connections.catalogue import Catalogue
from connections.questions import Answer
from governance.errors import Problems, Refusal


class UserNameRedaction:
    """Replaces one user name in messages. With an empty name, it changes nothing."""

    def __init__(self, user: str) -> None:
        spellings = "|".join(map(re.escape, (user, quote(user, safe=""))))
        self._pattern = re.compile(rf"(?<!\w)(?:{spellings})(?!\w)", re.IGNORECASE) if user else None

    @contextmanager
    def of_refusals(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            refusal.problems = self._texts(refusal.problems)
            refusal.args = tuple(refusal.problems)
            raise

    def of_answer(self, answer: Answer) -> Answer:
        findings = answer.findings
        problems = Problems(self._texts(findings.problems), is_transient=findings.problems.is_transient)
        return Answer(
            probe=replace(answer.probe, summary=self._text(answer.probe.summary)),
            catalogue=self._catalogue(answer.catalogue),
            findings=replace(findings, problems=problems, warnings=self._texts(findings.warnings)),
        )

    def _catalogue(self, catalogue: Catalogue) -> Catalogue:
        redacted = {
            "problems": tuple(self._texts(catalogue.problems)),
            "warnings": tuple(self._texts(catalogue.warnings)),
            "unreadable": {table: self._text(why) for table, why in catalogue.unreadable.items()},
        }
        return catalogue.model_copy(update=redacted)

    def _texts(self, texts: Iterable[str]) -> list[str]:
        return [self._text(text) for text in texts]

    def _text(self, text: str) -> str:
        return self._pattern.sub("[hidden user]", text) if self._pattern else text
