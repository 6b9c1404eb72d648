"""Saves and deletes jobs."""

from collections.abc import Iterator
from typing import Any

from connections.models import Side
from connections.services import named_connection
from connections.stores.files.options import is_trail
from governance.audit.chain import audited
from governance.edits import delete_input, record_change
from governance.errors import Problems, collecting, refuse_if
from governance.models import User
from governance.roles import Permission, require
from rules.keys.services import check_key_name
from rules.models import Ruleset
from runs.handover.data_factory import settings_of, with_canonical_names
from runs.handover.settings import CONNECTIONS
from runs.jobs.spec import JobSpec, conflicts_in
from runs.models import Job, MaskRuleParameter
from runs.models.jobs import PLAIN_FIELDS, ParameterKind
from runs.placeholders import parameter_in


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
    problems += conflicts_in(spec)
    with collecting(problems, "delphix"):
        spec = spec.model_copy(update={"delphix": _checked_delphix(spec)})
    refuse_if(problems)
    job.follow = spec.follow and spec.follow.model_dump()
    for name in PLAIN_FIELDS:
        value = getattr(spec, name)
        setattr(job, name, value.replace("\r\n", "\n").strip() if isinstance(value, str) else value)
    job.load = spec.load.value
    job.key = spec.key
    job.recipients = sorted(set(spec.recipients))
    job.subset = spec.subset.as_written()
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
