"""Describes a column's type, as far as a technique needs to know it."""

from enum import StrEnum

from pydantic import BaseModel


class ColumnKind(StrEnum):
    TEXT = "text"
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    BOOLEAN = "boolean"
    UUID = "uuid"
    DATE = "date"
    """A date may have a time of day."""
    IP_ADDRESS = "IP address"
    JSON = "JSON"
    DOCUMENT = "document"
    """A document holds text inside some other structure, such as XML, a composite type or a search vector."""
    OTHER = "other"


NUMBERS = frozenset({ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.FLOAT})
TEXT_ONLY = frozenset({ColumnKind.TEXT})


class ColumnType(BaseModel, frozen=True):
    """This describes a column's type. For an array, every field but `is_array` describes its elements."""

    kind: ColumnKind
    is_array: bool = False
    max_length: int | None = None
    scale: int | None = None
    limit: float | None = None
    """Only a number whose absolute value is below this fits the column."""

    @property
    def is_binary(self) -> bool:
        """Return whether the values are bytes, which are written as \\x and their hexadecimal digits."""
        return False


TEXT = ColumnType(kind=ColumnKind.TEXT)
