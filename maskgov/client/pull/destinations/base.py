"""What every destination does, and the mark by which pull knows its own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ValidationError

from governance.errors import Refusal, TransientRefusal, listing
from maskgov.client.pull.offers import DumpFile

LOCK_WAIT_SECONDS = 5
_PRODUCTS = {"postgresql": "PostgreSQL", "mysql": "MySQL or MariaDB", "sqlite": "SQLite"}


class Mark(BaseModel, frozen=True):
    """A mark is kept with a pulled copy, and says which one it is."""

    pull: str
    key: str
    job: str
    run: int
    server: str
    public_key: str
    replaces: str | None = None
    place: str = ""
    """The destination's identity. A mark that has travelled elsewhere with the data counts for nothing."""
    tables_made: tuple[int, int] = (0, 0)
    """The range of the tables' numbers or creation times. Once no such table is left, the mark counts for nothing."""
    was_missing: bool = False
    found: list[str] = []
    """What the database held while it was empty, such as extensions. These stay."""

    @classmethod
    def read(cls, text: str | None, place: str) -> Self | None:
        try:
            mark = cls.model_validate_json(text or "")
        except ValidationError:
            return None
        return mark if mark.place == place else None

    def after(self, earlier: Self | None, **changes: object) -> Self:
        """Return this mark as the successor of the earlier one, from which it learns what the first pull found."""
        if earlier:
            replaces = earlier.pull if earlier.public_key == self.public_key else None
            changes |= {"replaces": replaces, "was_missing": earlier.was_missing, "found": earlier.found}
        return self.model_copy(update=changes)


@dataclass(frozen=True)
class Contents:
    mark: Mark | None = None
    objects: list[str] = field(default_factory=list)
    obstacle: str = ""
    """Why the user cannot fill it, even if it is empty."""


class Destination(ABC):
    dialect: ClassVar[str]
    formats: ClassVar[tuple[str, ...]]
    label: str
    """This names it in messages and in the register, without a password."""

    @abstractmethod
    def inspect(self) -> Contents:
        """Clear what a killed pull left hidden, and return what is there."""

    @abstractmethod
    def restore(self, path: Path, dump: DumpFile, mark: Mark) -> Mark | None:
        """Lock it, check again that it is free, and fill it all or nothing. Return the replaced copy's mark."""

    @abstractmethod
    def destroy(self, mark: Mark) -> str:
        """Remove the copy if it is still the marked one, and return a sentence about what is left."""

    def refuse_unless_free(self, contents: Contents) -> None:
        if contents.objects and not contents.mark:
            raise Refusal(
                f"pull did not fill {self.label}, and it holds {listing(contents.objects, 3)}. "
                "It is left as it is. Name a database that is empty, or one that does not exist yet."
            )
        if contents.obstacle:
            raise Refusal(contents.obstacle)

    def refuse_unless_suited(self, dump: DumpFile) -> None:
        if dump.dialect != self.dialect:
            raise Refusal(
                f"This is a copy of {_PRODUCTS.get(dump.dialect, dump.dialect)}, and cannot go into "
                f"{_PRODUCTS[self.dialect]}. Name a database of its kind, or save it with --out FILE."
            )
        if dump.format not in self.formats:
            raise Refusal(f"This maskgov cannot restore the format {dump.format}. Install the server's version.")

    def _refuse_unless_still(self, mark: Mark, contents: Contents) -> None:
        if contents.mark != mark:
            raise Refusal(f"Someone has just changed {self.label}, so nothing was destroyed. Try again.")

    def _in_use(self, by: str = "another program") -> TransientRefusal:
        return TransientRefusal(
            f"Waited {LOCK_WAIT_SECONDS} seconds for {self.label}, which is in use by {by}. "
            "Stop your development server, console or other pull, and try again."
        )


def refusal_of(error: OSError) -> Refusal:
    return Refusal(f"Cannot use {error.filename or 'the disk'}: {error.strerror or error}.")
