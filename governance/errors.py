"""The ways in which maskgov says no. Their messages never hold a secret or a value from a source."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from masking.validation import problems_of


class Passing(str):
    """A problem that may be gone on another try, such as a lost connection."""


class Refusal(Exception):
    """Each problem is a sentence that names a cause and the way out."""

    status = 400

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)

    @property
    def is_passing(self) -> bool:
        return any(isinstance(problem, Passing) for problem in self.problems)


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class LockedOut(Refusal):
    status = 429


def refuse_if(problems: Iterable[str]) -> None:
    if distinct := list(dict.fromkeys(problems)):
        raise Refusal(*distinct)


@contextmanager
def collecting(problems: list[str], about: str = "") -> Iterator[None]:
    """Add a refusal's problems to the list and go on, so that the user hears of all at once."""
    try:
        yield
    except Forbidden:
        raise
    except Refusal as refusal:
        problems.extend(type(problem)(f"{about}: {problem}") if about else problem for problem in refusal.problems)


@contextmanager
def validating() -> Iterator[None]:
    """Turn pydantic's error, which quotes its input, into a refusal, which does not."""
    try:
        yield
    except ValidationError as error:
        raise Refusal(*problems_of(error)) from None


def listing(names: Iterable[str], most: int = 10) -> str:
    ordered = list(names)
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + rest
