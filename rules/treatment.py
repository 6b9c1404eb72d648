"""Describes what a plan does to each column, once the rules are matched to the source's tables."""

from pydantic import BaseModel

from connections.catalogue import Column, Table
from masking.info_types import InfoType
from masking.technique import Residue
from rules.rule import Rule


class Treatment(Rule, frozen=True):
    follows: str | None = None
    """This names the column whose rule this one takes, through a foreign key or by inheritance."""
    info_type: InfoType | None = None
    subject: tuple[str, ...] = ()
    width: int | None = None
    """The width is set when a narrow column needs the technique's shorter form."""
    columns_read: dict[str, str] = {}
    """This maps each name that the rule reads to the table's column."""

    @property
    def residue(self) -> Residue:
        return self.declaration.residue


class TreatedTable(BaseModel, frozen=True):
    table: Table
    empty: bool = False
    treatments: dict[str, Treatment] = {}

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def columns(self) -> list[tuple[Column, Treatment]]:
        """Return the columns whose values are read, in order, each with its treatment."""
        return [] if self.empty else [(column, self.treatments[column.name]) for column in self.table.stored_columns]
