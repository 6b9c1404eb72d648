"""How a copy goes into its target."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import groupby
from typing import Any

from pydantic import BaseModel, Field
from sqlglot import Dialect, TokenType
from sqlglot.errors import TokenError

from governance.errors import Refusal

_ENDS_TRANSACTION = {"ABORT", "BEGIN", "COMMIT", "END", "RELEASE", "ROLLBACK", "SAVEPOINT", "START", "PREPARE"}


class Load(StrEnum):
    CREATE = "create"
    REPLACE = "replace"
    TRUNCATE = "truncate"
    APPEND = "append"
    UPSERT = "upsert"
    UPDATE = "update"

    @property
    def rebuilds(self) -> bool:
        return self in (Load.CREATE, Load.REPLACE)

    @property
    def keeps_rows(self) -> bool:
        return self in (Load.APPEND, Load.UPSERT, Load.UPDATE)

    @property
    def matches_rows(self) -> bool:
        return self in (Load.UPSERT, Load.UPDATE)


class Follow(BaseModel, frozen=True, extra="forbid"):
    publication: str = Field(default="maskgov", pattern=r"^[^\x00]+$", max_length=63, description="In PostgreSQL.")
    most_retained_mb: int = Field(
        default=10_240, ge=1, description="If the source keeps more log than this for the stream, it is stopped."
    )


class LoadOptions(BaseModel, frozen=True):
    """What a job says about loading, as its plan holds it. Tables and columns are under the source's names."""

    load: Load
    target_schema: str = ""
    target_tables: dict[str, str] = {}
    column_map: dict[str, dict[str, str | None]] = {}
    """By table, the target's name for each column. None leaves a column out."""
    match_on: dict[str, tuple[str, ...]] = {}
    after_load: str = ""

    @property
    def renames(self) -> bool:
        return bool(self.target_schema or self.target_tables or self.column_map)

    def load_options(self) -> dict[str, Any]:
        """Return these fields alone, to pass them on between a plan and a `Loading`."""
        return {name: getattr(self, name) for name in LoadOptions.model_fields}


class Loading(LoadOptions, frozen=True):
    """All that a target is told about a copy, besides its tables."""

    job: str = ""
    follow: Follow | None = None
    empty_tables: frozenset[str] = frozenset()
    plan_digest: str = ""
    """It is empty while the plan is still being made."""
    replica_sources: tuple[str, ...] = ()
    """These sources, of any job, may be replicas whose primary is not known."""


def statements_of(script: str, dialect: str) -> Iterator[tuple[str, str]]:
    """Return each statement's first word, in capitals, and its text. The target guards its transaction too."""
    try:
        tokens = Dialect.get_or_raise(dialect).tokenize(script)
    except TokenError:
        raise Refusal("after_load has a quote or a comment that is never closed. Correct it.") from None
    position = 0
    number = 0
    for is_end, run in groupby(tokens, key=lambda token: token.token_type == TokenType.SEMICOLON):
        group = list(run)
        if not is_end:
            number = number + 1
            first = group[0].text.upper().partition(" ")[0]
            if first in _ENDS_TRANSACTION:
                raise Refusal(
                    f"Statement {number} of after_load starts with {first}. It runs inside the transaction that "
                    "publishes the copy, and may not end it: remove that statement."
                )
            following = next(
                (t.start for t in tokens if t.token_type == TokenType.SEMICOLON and t.start >= group[-1].end), None
            )
            yield first, script[position:following].strip()
        position = group[-1].end + 1
