"""Checks a job as a policy writes it."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, field_validator

from connections.names import NAME_PATTERN, Name
from connections.stores.loading import Follow, Load
from governance.errors import listing
from masking.keys import DEFAULT_KEY
from masking.options import NO_NUL
from masking.techniques import TECHNIQUES
from runs.placeholders import PARAMETER
from runs.subset.settings import Subset

_NAME_OR_PARAMETER = rf"{NAME_PATTERN}|^{PARAMETER}$"
_ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
_Columns = Annotated[list[Name], _ONE_OR_MORE]
_UserNames = Annotated[list[Annotated[str, Field(pattern=r"^[\w.@+-]+$", max_length=150)]], _ONE_OR_MORE]


def _as_follow(given: object) -> object:
    """Read a job's `follow`, where true stands for the default settings. YAML's true arrives as text."""
    if given is None or isinstance(given, dict | Follow):
        return given
    try:
        return {} if TypeAdapter(bool).validate_python(given) else None
    except ValueError:
        raise ValueError("it must be true, false, or settings such as publication: maskgov") from None


class MaskRuleSpec(BaseModel, frozen=True, extra="forbid"):
    name: str = Field(pattern=f"^{PARAMETER}$")
    description: str = Field(default="", max_length=500, pattern=NO_NUL)
    techniques: list[str] = []

    @field_validator("techniques")
    @classmethod
    def _exist(cls, names: list[str]) -> list[str]:
        if unknown := [name for name in names if name not in TECHNIQUES]:
            raise ValueError(f"there is no technique {listing(unknown)}")
        return names


class JobSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=False):
    """A value written $name is a parameter, given when the run is requested."""

    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    source: str = Field(pattern=_NAME_OR_PARAMETER, max_length=100)
    target: str = Field(pattern=_NAME_OR_PARAMETER, max_length=100)
    ruleset: str | None = Field(default=None, pattern=NAME_PATTERN)
    mask_rules: Annotated[
        MaskRuleSpec | None, BeforeValidator(lambda given: {"name": given} if isinstance(given, str) else given)
    ] = None
    key: str = Field(default=DEFAULT_KEY, pattern=NAME_PATTERN)
    load: Load = Load.CREATE
    purpose: str = Field(default="", max_length=2000, pattern=NO_NUL)
    recipient: str = Field(default="", max_length=200, pattern=NO_NUL, description="Who receives it, in words.")
    recipients: _UserNames = Field(default=[], max_length=1000, description="The users who may pull the copy.")
    retention_days: int | None = Field(default=None, ge=1, le=36500)
    tables: _Columns = Field(default=[], max_length=20_000)
    dictionary_connection: str = Field(default="", pattern=f"^$|{_NAME_OR_PARAMETER}", max_length=100)
    storage_connection: str = Field(default="", pattern=f"^$|{_NAME_OR_PARAMETER}", max_length=100)
    target_schema: str = Field(default="", max_length=1000, pattern=r"^[^\x00.]*$")
    target_tables: dict[Name, Name] = {}
    column_map: dict[Name, dict[Name, Name | None]] = {}
    match_on: dict[Name, _Columns] | _Columns = Field(default={}, description="For each table, or one list for all.")
    after_load: str = Field(default="", max_length=100_000, pattern=NO_NUL)
    follow: Annotated[Follow | None, BeforeValidator(_as_follow)] = Field(
        default=None, description="After the copy, keep applying the source's changes."
    )
    subset: Annotated[Subset, BeforeValidator(lambda given: given or {})] = Field(
        default=Subset(), description="Copies only some of the rows."
    )
    delphix: dict[str, Any] = Field(
        default={}, description="Hands the masking to a Delphix engine. It takes the names of Data Factory's template."
    )


def conflicts_in(spec: JobSpec) -> Iterator[str]:
    """Yield a problem for each pair of settings that do not go together."""
    if spec.match_on and not (spec.load.matches_rows or spec.follow):
        yield f"match_on has no use with {spec.load}. Load with upsert or update, or remove it."
    if spec.follow and spec.load.keeps_rows:
        yield f"A stream's tables hold only the source's rows, so not with {spec.load}. Load with replace."
    subset = spec.subset.as_written()
    if subset and spec.follow:
        yield "A subset cannot follow changes. Remove follow and give the job a schedule, or remove subset."
    if subset and spec.delphix:
        yield "A Delphix engine is handed whole tables. Remove subset, or remove delphix."
