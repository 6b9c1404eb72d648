"""Changes to jobs."""

from pydantic import BaseModel, Field

from connections.models import NAME_PATTERN, Side
from connections.services import Name, named_connection
from connections.stores.base import Load
from governance.audit.chain import audited
from governance.edits import delete_input, record_change
from governance.errors import collecting, refuse_if
from governance.models import User
from governance.roles import Permission, require
from rules.keys import check_key_name
from rules.models import Ruleset
from rules.models.keys import DEFAULT_KEY
from runs.models import Job


class JobSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    source: str = Field(pattern=NAME_PATTERN)
    target: str = Field(pattern=NAME_PATTERN)
    ruleset: str = Field(pattern=NAME_PATTERN)
    key: str = Field(default=DEFAULT_KEY, pattern=NAME_PATTERN)
    load: Load = Load.CREATE
    purpose: str = Field(default="", max_length=2000, pattern=r"^[^\x00]*$")
    recipient: str = Field(default="", max_length=200, pattern=r"^[^\x00]*$")
    retention_days: int | None = Field(default=None, ge=1, le=36500)
    tables: list[Name] = Field(default=[], max_length=20_000)


@audited()
def save_job(*, actor: User, spec: JobSpec) -> tuple[Job, bool]:
    """Return the job, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    job = Job.objects.filter(name=spec.name).first() or Job(name=spec.name)
    before = job.as_policy() if job.pk else None
    problems: list[str] = []
    with collecting(problems):
        job.source = named_connection(spec.source, Side.SOURCE)
    with collecting(problems):
        job.target = named_connection(spec.target, Side.TARGET)
    with collecting(problems):
        check_key_name(spec.key)
    if ruleset := Ruleset.objects.filter(name=spec.ruleset).first():
        job.ruleset = ruleset
    else:
        problems.append(f"There is no ruleset {spec.ruleset}. Add it, or correct the name.")
    refuse_if(problems)
    job.load, job.purpose, job.tables = spec.load.value, spec.purpose.strip(), spec.tables
    job.recipient, job.retention_days, job.key = spec.recipient.strip(), spec.retention_days, spec.key
    job.save()
    return job, record_change(job, actor=actor, before=before, after=job.as_policy())


@audited()
def delete_job(*, actor: User, job: Job) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(job, actor=actor, before=job.as_policy())
