"""Defines the request for a preview and its answer, as the API shows them."""

from pydantic import BaseModel, Field, model_validator

from connections.names import Name
from masking.info_types import InfoType
from rules.references import Reference


class PreviewSpec(BaseModel, frozen=True, extra="forbid"):
    table: Name
    source: str | None = None
    ruleset: str | None = None
    run: int | None = Field(default=None, lt=2**63, description="In place of a source and a ruleset: this run's plan.")
    rows: int = Field(default=10, ge=1, le=100)

    @model_validator(mode="after")
    def _check(self) -> "PreviewSpec":
        names_rules = self.run is None and self.source and self.ruleset
        names_run = self.run is not None and not self.source and not self.ruleset
        if not (names_rules or names_run):
            raise ValueError("Name a source and a ruleset, or a run")
        return self


class Left(BaseModel):
    info_type: str
    start: int
    end: int


class Leak(BaseModel):
    info_type: InfoType
    origin: str = Field(description="The column in which the rules mask that value.")


class Cell(BaseModel):
    original: str | None
    masked: str | None
    left: list[Left] = Field(default=[], description="What looks personal in `masked`, and is as in the original.")
    leaks: list[Leak] = Field(default=[], description="What the leak scan would stop a run for.")


class PreviewColumn(BaseModel):
    name: str
    technique: str | None = Field(description="Null for a column that has no rule yet.")
    cells: list[Cell]
    is_binary: bool = Field(default=False, description="Its cells show the text that their bytes hold, or else hex.")


class Preview(BaseModel):
    table: str
    columns: list[PreviewColumn]
    is_empty: bool = Field(description="The table is copied without its rows.")
    references: list[Reference] = Field(default=[], description="Those that the table's columns follow.")
    excluded_by: list[str] = Field(default=[], description="The jobs whose excluded rows are left out.")
    knows_a_sample: bool = Field(
        default=False, description="Only some of the source's values were known, so a run may find more."
    )
