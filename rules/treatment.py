"""What a plan does to each column, once every rule has found its columns."""

from pydantic import BaseModel

from connections.catalogue import Column, Table
from masking.info_types import InfoType
from masking.technique import Residue
from rules.rule import Rule


class Treatment(Rule, frozen=True):
    follows: str | None = None
    """The column whose rule this one takes, as a foreign key or by inheritance."""
    info_type: InfoType | None = None
    subject: tuple[str, ...] = ()
    width: int | None = None
    """Set where a narrow column calls for the technique's shorter form."""
    columns_read: dict[str, str] = {}
    """The table's column for each name that the rule reads."""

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
        """The columns whose values are read, in order."""
        return [] if self.empty else [(column, self.treatments[column.name]) for column in self.table.stored_columns]
