"""Defines the refusals that users see. Their messages never hold a secret or a value from a source."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import ClassVar, Self

from pydantic import GetCoreSchemaHandler, ValidationError
from pydantic_core import CoreSchema, core_schema

from masking.validation import problems_of


class Refusal(Exception):
    """A refusal lists problems, each a sentence that names a cause and the way out."""

    status = 400
    is_transient: ClassVar[bool] = False

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class TransientRefusal(Refusal):
    """The cause of this refusal may be gone on another try, as a lost connection may."""

    is_transient = True


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class LockedOut(Refusal):
    status = 429


class Problems(list[str]):
    """This lists the problems found so far, and remembers whether one of them came from a transient refusal."""

    def __init__(self, problems: Iterable[str] = (), *, is_transient: bool = False) -> None:
        super().__init__()
        self.is_transient = is_transient
        self.extend(problems)

    @classmethod
    def of(cls, refusal: Refusal, about: str = "") -> Self:
        prefix = f"{about}: " if about else ""
        return cls((prefix + problem for problem in refusal.problems), is_transient=refusal.is_transient)

    def extend(self, problems: Iterable[str]) -> None:
        super().extend(problems)
        if isinstance(problems, Problems) and problems.is_transient:
            self.is_transient = True

    def __iadd__(self, problems: Iterable[str]) -> Self:  # type: ignore[override, misc]
        self.extend(problems)
        return self

    def refusal(self) -> Refusal:
        """Return one refusal that names each problem once."""
        kind = TransientRefusal if self.is_transient else Refusal
        return kind(*dict.fromkeys(self))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, handler(list[str]))


def refuse_if(problems: Iterable[str]) -> None:
    if found := Problems(problems):
        raise found.refusal()


@contextmanager
def collecting(problems: Problems, about: str = "") -> Iterator[None]:
    """Add a refusal's problems to the list and go on, so that the user hears of all at once."""
    try:
        yield
    except Forbidden:
        raise
    except Refusal as refusal:
        problems.extend(Problems.of(refusal, about))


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


def counted(number: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
