"""Saves and deletes jobs."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, field_validator

from connections.models import NAME_PATTERN, Side
from connections.services import Name, named_connection
from connections.stores.files.options import is_trail
from connections.stores.loading import Follow, Load
from governance.audit.chain import audited
from governance.edits import delete_input, record_change
from governance.errors import Problems, collecting, listing, refuse_if
from governance.models import User
from governance.roles import Permission, require
from masking.options import NO_NUL
from masking.techniques import TECHNIQUES
from rules.keys.services import check_key_name
from rules.models import Ruleset
from rules.models.keys import DEFAULT_KEY
from runs.handover.data_factory import settings_of, with_canonical_names
from runs.handover.settings import CONNECTIONS
from runs.models import Job, MaskRuleParameter
from runs.models.jobs import PARAMETER, PLAIN_FIELDS, ParameterKind, parameter_in
from runs.subset.settings import Subset

_NAME_OR_PARAMETER = rf"{NAME_PATTERN}|^{PARAMETER}$"
_Columns = Annotated[list[Name], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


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
    recipient: str = Field(default="", max_length=200, pattern=NO_NUL)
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


@audited()
def save_job(*, actor: User, spec: JobSpec) -> tuple[Job, bool]:
    """Return the job, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    job = Job.objects.filter(name=spec.name).first() or Job(name=spec.name)
    before = job.as_policy() if job.pk else None
    problems = Problems()
    for side, given in ((Side.SOURCE, spec.source), (Side.TARGET, spec.target)):
        with collecting(problems):
            setattr(job, side.value, None if parameter_in(given) else named_connection(given, side))
            setattr(job, f"{side.value}_parameter", given if parameter_in(given) else "")
    for side, given in ((Side.SOURCE, spec.dictionary_connection), (Side.STORAGE, spec.storage_connection)):
        with collecting(problems):
            if given and not parameter_in(given):
                named_connection(given, side)
    with collecting(problems):
        check_key_name(spec.key)
    may_be_masked = job.source and is_trail(job.source.url)
    job.ruleset = Ruleset.objects.filter(name=spec.ruleset).first()
    if spec.ruleset and not job.ruleset:
        problems.append(f"There is no ruleset {spec.ruleset}. Add it, or correct the name.")
    elif not (job.ruleset or spec.mask_rules or may_be_masked):
        problems.append("A job needs a ruleset, mask_rules, or both.")
    if spec.match_on and not (spec.load.matches_rows or spec.follow):
        problems.append(f"match_on has no use with {spec.load}. Load with upsert or update, or remove it.")
    if spec.follow and spec.load.keeps_rows:
        problems.append(f"A stream's tables hold only the source's rows, so not with {spec.load}. Load with replace.")
    subset = spec.subset.as_written()
    if subset and spec.follow:
        problems.append("A subset cannot follow changes. Remove follow and give the job a schedule, or remove subset.")
    if subset and spec.delphix:
        problems.append("A Delphix engine is handed whole tables. Remove subset, or remove delphix.")
    with collecting(problems, "delphix"):
        spec = spec.model_copy(update={"delphix": _checked_delphix(spec)})
    refuse_if(problems)
    job.follow = spec.follow and spec.follow.model_dump()
    for name in PLAIN_FIELDS:
        value = getattr(spec, name)
        setattr(job, name, value.replace("\r\n", "\n").strip() if isinstance(value, str) else value)
    job.load = spec.load.value
    job.key = spec.key
    job.subset = subset
    job.save()
    MaskRuleParameter.objects.filter(job=job).delete()
    if rules := spec.mask_rules:
        MaskRuleParameter.objects.create(job=job, **rules.model_dump() | {"name": parameter_in(rules.name)})
    job = Job.objects.get(pk=job.pk)
    refuse_if(_ambiguous_parameters(job))
    return job, record_change(job, actor=actor, before=before, after=job.as_policy())


def _checked_delphix(spec: JobSpec) -> dict[str, Any]:
    if not spec.delphix:
        return {}
    written = with_canonical_names(spec.delphix)
    fixed = settings_of({name: value for name, value in written.items() if not parameter_in(value)})
    for name in filter(None, (getattr(fixed, name) for name in CONNECTIONS)):
        named_connection(name, Side.STORAGE)
    problems = []
    if spec.follow:
        problems.append("An engine masks whole files, so changes cannot be followed. Remove follow.")
    if spec.tables and "QueryToFetchTables" in written:
        problems.append("Give QueryToFetchTables or tables, not both.")
    if spec.target_schema and "TargetSchemaName" in written:
        problems.append("Give TargetSchemaName or target_schema, not both.")
    refuse_if(problems)
    return written | fixed.model_dump(mode="json", exclude_unset=True)


def _ambiguous_parameters(job: Job) -> Iterator[str]:
    meant = job.parameters
    for name, kind in job.parameter_uses():
        if kind != meant[name] and not {kind, meant[name]} <= {ParameterKind.TABLES, ParameterKind.TABLE}:
            yield f"${name} stands for {kind.label} and for {meant[name].label}. Give each a name of its own."


@audited()
def delete_job(*, actor: User, job: Job) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(job, actor=actor, before=job.as_policy())
