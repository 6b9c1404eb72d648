"""A job's `subset`, as a policy writes it and as a plan holds it."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from masking.options import NO_NUL
from runs.subset.conditions import checked_condition, parameters_in

_MOST_ENTRIES = 20_000
_Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=NO_NUL)]
_Names = Annotated[
    tuple[_Name, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(max_length=_MOST_ENTRIES),
]
_Condition = Annotated[
    str,
    BeforeValidator(lambda given: str(given).lower() if isinstance(given, bool) else given),
    AfterValidator(checked_condition),
]
_Percent = Annotated[
    float,
    BeforeValidator(lambda given: given.strip().removesuffix("%") if isinstance(given, str) else given),
    Field(gt=0, le=100),
]


class Start(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The rows of one table that are wanted. Without any setting, that is all of them."""

    where: _Condition | None = Field(default=None, description="Only the rows that meet this condition.")
    percent: _Percent | None = Field(default=None, description="This share of those rows, and at least one.")
    rows: int | None = Field(default=None, ge=1, le=10**9, description="At most so many of those rows.")

    @property
    def is_sample(self) -> bool:
        return self.percent is not None or self.rows is not None


def _as_start(given: object) -> object:
    return {"where": given} if isinstance(given, str) else {} if given is None else given


class Subset(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """Says which of the source's rows are copied."""

    start: dict[_Name, Annotated[Start, BeforeValidator(_as_start)]] = Field(
        default={}, description="By table, the rows that are wanted. The rows that refer to them come along."
    )
    filter: dict[_Name, _Condition] = Field(default={}, description="By table, what a row must meet to come along.")
    exclude: dict[_Name, _Condition] = Field(
        default={}, description="By table, the rows that never leave, and nor does any row that refers to them."
    )
    cut: _Names = Field(default=(), description="Nullable referring columns, as table.column, that are not followed.")
    whole: _Names = Field(default=(), description="Tables that are copied whole, less what their filter drops.")
    needed: _Names = Field(default=(), description="Tables that are not copied whole, though they would be.")

    def conditions(self) -> Iterator[tuple[str, str, str]]:
        """Yield each condition, after the name of its setting and its table."""
        yield from (("start", table, start.where) for table, start in self.start.items() if start.where)
        yield from (("filter", table, condition) for table, condition in self.filter.items())
        yield from (("exclude", table, condition) for table, condition in self.exclude.items())

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(name for *_, condition in self.conditions() for name in parameters_in(condition)))

    def as_written(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)
