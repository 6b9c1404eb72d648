"""Describes a reference between rows that the source does not declare as a foreign key."""

from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, Field, field_validator, model_validator

from connections.names import Place
from masking.expressions import parse
from masking.options import NO_NUL

_Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=NO_NUL)]


class Reference(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    table: _Name
    columns: tuple[_Name, ...]
    parent: _Name
    parent_columns: tuple[_Name, ...]
    when: str | None = None
    """Only the rows that meet this condition, in the language of `case`, refer to the parent."""

    @field_validator("columns", "parent_columns", mode="before")
    @classmethod
    def _listed(cls, names: object) -> object:
        return [names] if isinstance(names, str) else names

    @field_validator("when")
    @classmethod
    def _condition(cls, sql: str | None) -> str | None:
        if sql is None:
            return None
        condition = parse(sql)
        if not condition.is_condition:
            raise ValueError("it must be true or false, as in object_type = 'Customer'.")
        if condition.reads_masked:
            raise ValueError("it is about the original row, so it cannot use MASKED().")
        return sql.strip()

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if not self.columns or len(self.columns) != len(self.parent_columns):
            raise ValueError("columns and parent_columns must name as many columns as each other, and at least one.")
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("columns names a column twice. Remove one.")
        if any(child == parent for child, parent in self.pairs) and self.columns == self.parent_columns:
            raise ValueError("A column cannot refer to itself. Name the key that it refers to.")
        return self

    @classmethod
    def between(cls, child: Place, parent: Place, when: str | None = None) -> Self:
        return cls(
            table=child.table, columns=(child.column,), parent=parent.table, parent_columns=(parent.column,), when=when
        )

    @property
    def pairs(self) -> list[tuple[Place, Place]]:
        """Return each referring column, with the parent's column that it refers to."""
        names = zip(self.columns, self.parent_columns, strict=True)
        return [(Place(self.table, own), Place(self.parent, other)) for own, other in names]

    @property
    def child_in_words(self) -> str:
        return _columns_in_words(self.table, self.columns)

    @property
    def parent_in_words(self) -> str:
        return _columns_in_words(self.parent, self.parent_columns)

    @property
    def target_in_words(self) -> str:
        return f"{self.parent_in_words} when {self.when}" if self.when else self.parent_in_words

    def as_written(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def as_line(self) -> str:
        """Return the reference as one line of YAML, for a policy's `references`."""
        written = self.as_written()
        written.pop("when", None)
        line = _flow(written)
        if self.when is None:
            return line
        # SQL reads badly with its own quotes doubled.
        condition = _flow(self.when, style='"')
        return f"{line.removesuffix('}')}, when: {condition}}}"


def _flow(value: object, style: str | None = None) -> str:
    return yaml.safe_dump(
        value, default_flow_style=True, default_style=style, allow_unicode=True, sort_keys=False, width=10**6
    ).strip()


def _columns_in_words(table: str, columns: tuple[str, ...]) -> str:
    return f"{table}.{columns[0]}" if len(columns) == 1 else f"{table} ({', '.join(columns)})"
