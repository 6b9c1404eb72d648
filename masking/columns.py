"""What a technique needs to know of a column."""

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
    """With or without a time."""
    IP_ADDRESS = "IP address"
    JSON = "JSON"
    DOCUMENT = "document"
    """Holds text inside some other structure: XML, composites, search vectors."""
    OTHER = "other"


NUMBERS = frozenset({ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.FLOAT})
TEXT_ONLY = frozenset({ColumnKind.TEXT})


class ColumnType(BaseModel, frozen=True):
    """For an array, everything here is of its elements."""

    kind: ColumnKind
    is_array: bool = False
    max_length: int | None = None
    scale: int | None = None
    limit: float | None = None
    """No number of this size or more fits."""

    @property
    def is_binary(self) -> bool:
        """Whether the values are bytes, which are written as \\x and their hexadecimal digits."""
        return False


TEXT = ColumnType(kind=ColumnKind.TEXT)
