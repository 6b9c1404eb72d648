"""A plan is the frozen description of a run: all that an officer approves, and all that a worker obeys."""

import hashlib
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, Protocol, Self

from pydantic import BaseModel, computed_field, field_validator

from connections.catalogue import SchemaObject
from connections.names import Place
from connections.stores import store_for
from connections.stores.cdc.changes import PlannedFollow
from connections.stores.loading import Loading, LoadOptions
from governance.canonical import canonical_json
from governance.errors import Refusal
from masking.info_types import InfoType
from rules.references import Reference
from rules.treatment import TreatedTable, Treatment
from runs.handover.expectations import with_engine_treatments
from runs.handover.settings import Settings
from runs.subset.settings import Subset


class _Addressed(Protocol):
    name: Any
    url: Any
    queue: Any


class Endpoint(BaseModel, frozen=True):
    name: str
    url: str
    queue: str = ""
    """The queue is part of the address, because on another queue's machines the same path is another place."""

    @classmethod
    def of(cls, connection: _Addressed) -> Self:
        return cls(name=connection.name, url=connection.url, queue=connection.queue)

    def refuse_if_changed(self, connection: _Addressed) -> None:
        if self.of(connection) != self:
            raise Refusal(f"The connection {self.name} has changed since the plan was made. Request a new run.")

    @property
    def in_words(self) -> str:
        through = f", on the queue {self.queue}" if self.queue else ""
        return f"{self.name}, {store_for(self.url).describe(self.url)}{through}"


class PinnedDictionary(BaseModel, frozen=True):
    origin: str
    """This names the table that the entries come from. It is empty for an uploaded dictionary."""
    entries: int
    digest: str
    connection: str = ""
    """This is the job's dictionary connection, if the entries were read through it."""


class PinnedTemplate(BaseModel, frozen=True):
    words: str
    digest: str


class Delphix(BaseModel, frozen=True):
    """This part of a plan describes the Delphix engine that does the masking."""

    settings: Settings
    share: Endpoint
    container: Endpoint | None = None
    files: dict[str, str]
    """Each table has a file of this name in the share's Source and Target folders."""
    has_schemas: bool = False
    has_files: bool = False


class Digested(BaseModel, frozen=True):
    """A digested document is identified by the SHA-256 of its canonical JSON."""

    format: Literal[1] = 1

    @cached_property
    def text(self) -> str:
        # Without defaults, so that a field added by a later release changes no digest.
        return canonical_json({"format": self.format, **self.model_dump(mode="json", exclude_defaults=True)})

    @property
    def digest(self) -> str:
        return digest_of(self.text)


class Plan(Digested, LoadOptions, frozen=True):
    job: str
    purpose: str
    source: Endpoint
    target: Endpoint
    selection: tuple[str, ...]
    key_id: str
    tables: tuple[TreatedTable, ...]
    objects: tuple[SchemaObject, ...]
    recipient: str = ""
    recipients: tuple[str, ...] = ()
    """These users may pull the copy, whereas `recipient` is free text."""
    retention_days: int | None = None
    officers: int = 1
    profiles: tuple[str, ...] = ()
    dictionaries: dict[str, PinnedDictionary] = {}
    storages: dict[str, Endpoint] = {}
    templates: dict[str, PinnedTemplate] = {}
    name_model: str = ""
    """This gives the model that finds names in text, with the digest of its files."""
    parameters: dict[str, Any] = {}
    follow: PlannedFollow | None = None
    target_triggers: tuple[str, ...] = ()
    delphix: Delphix | None = None
    references: tuple[Reference, ...] = ()
    subset: Subset | None = None

    @field_validator("tables")
    @classmethod
    def _with_engine_treatments(cls, tables: tuple[TreatedTable, ...]) -> tuple[TreatedTable, ...]:
        return tuple(map(with_engine_treatments, tables))

    @property
    def loading(self) -> Loading:
        empty = frozenset(table.name for table in self.tables if table.empty)
        options = self.load_options()
        return Loading(**options, job=self.job, follow=self.follow, empty_tables=empty, plan_digest=self.digest)

    @property
    def treatments(self) -> dict[Place, Treatment]:
        return {Place(table.name, column.name): how for table in self.tables for column, how in table.columns}


class PlannedStep(BaseModel, frozen=True):
    job: str
    digest: str


class PipelinePlan(Digested, frozen=True):
    pipeline: str
    purpose: str
    steps: tuple[PlannedStep, ...]
    in_turn: bool = False
    parameters: dict[str, Any] = {}
    officers: int = 1


class SubsetRole(StrEnum):
    START = "start"
    COMES_ALONG = "comes_along"
    NEEDED = "only_needed"
    WHOLE = "whole"
    EMPTY = "empty"

    @property
    def label(self) -> str:
        return self.replace("_", " ").capitalize()


class Inflow(BaseModel, frozen=True):
    """An inflow is a reference through which a subset gives a table rows."""

    through: str
    table: str
    """This is the table at the reference's other end."""
    rows: int
    cut: str
    """This column could be cut to stop it. It is empty if none can be."""


class TableEstimate(BaseModel, frozen=True):
    """This says about how many rows a subset gives a table. No row was read for it."""

    role: SubsetRole
    source_rows: int
    """The source's statistics give this number. It is 0 if they have none."""
    rows: int = 0
    needed_rows: int = 0
    """So many of the rows are copied only because others refer to them."""
    is_guess: bool = False
    chosen_through: tuple[Inflow, ...] = ()
    needed_through: tuple[Inflow, ...] = ()


class ModelWork(BaseModel, frozen=True):
    """This says about how much text a column has, and how much of it the model for names must read."""

    text_bytes: int
    read_bytes: int


class ModelEstimate(BaseModel, frozen=True):
    """This says about how long the model for names will take on one core."""

    columns: dict[str, ModelWork] = {}
    bytes_a_second: int = 0
    unknown: str = ""
    """This says why there is no estimate."""

    @property
    def read_bytes(self) -> int:
        return sum(work.read_bytes for work in self.columns.values())

    @computed_field  # type: ignore[prop-decorator]
    @property
    def seconds(self) -> int | None:
        return None if self.unknown else self.read_bytes // self.bytes_a_second + 1


class PlanNotes(BaseModel, frozen=True):
    """The notes are stored beside a plan and outside its digest, so they may differ between runs of one plan."""

    authors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    row_estimates: dict[str, int] = {}
    """This gives about how many rows each table gets."""
    subset_estimates: dict[str, TableEstimate] = {}
    model_estimate: ModelEstimate | None = None
    remarks: dict[str, str] = {}
    inputs: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    """These are the inputs of the tables that the plan leaves out but has references into."""
    last_edit: int = 0
    targets: dict[str, str] = {}
    """This gives each table's name in the target, where it differs."""
    matched_on: dict[str, tuple[str, ...]] = {}
    write_method: str = ""
    """This says how the target will build and publish the copy."""
    suggested: dict[str, Any] = {}
    """Discovery proposed these rules when a schedule met new columns."""
    in_flux: tuple[tuple[str, str], ...] = ()
    """A migration adds or drops these tables and columns. While this plan stands, their rules may match nothing."""
    emptied: dict[str, dict[str, InfoType]] = {}
    """Discovery found these in the tables that are copied empty. The leak scan looks for those values too."""
    continues: int | None = None
    """The run continues this stream instead of making a first copy."""
    ahead_like: str = ""
    """If the plan is approved ahead of a migration, this connection showed the coming structure."""


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
