"""Defines the base classes of the techniques' options."""

from collections.abc import Iterator
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from masking.columns import ColumnType

NO_NUL = r"^[^\x00]*$"


class BaseOptions(
    BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, serialize_by_alias=True
):
    """This is the base of every technique's options."""

    higher_hides_more: ClassVar[tuple[str, ...]] = ()
    lower_hides_more: ClassVar[tuple[str, ...]] = ()
    """These two name the options that can be raised, or lowered, without showing more of the original."""

    def in_words(self) -> str:
        """Say in sentences what an approver should know of these options."""
        return ""

    def traits(self) -> dict[str, Any]:
        """Return the fields of the technique's declaration that these options change."""
        return {}

    def incompatibilities(self, column: ColumnType) -> Iterator[str]:
        """Give the reasons why these options cannot work on such a column."""
        yield from ()


class KeyedOptions(BaseOptions, frozen=True):
    domain: str | None = Field(
        default=None,
        pattern=r"^[\w .-]{1,100}$",
        description="Any name. Columns in different domains mask one value differently.",
    )
