"""The last step of planning writes down the plan, and the notes that are kept beside it."""

from connections.models import Connection
from governance.audit.chain import subject_of
from rules.resolution.resolver import Resolution
from runs.models import Job
from runs.plan import Endpoint, Plan, PlanNotes
from runs.planning.assessment import Assessment
from runs.planning.authorship import authors_of
from runs.planning.context import PlanningContext
from runs.planning.inspection import Inspection
from runs.planning.model_time import estimate_model
from runs.planning.resolving import Resolved
from runs.planning.subset_estimates import estimate_subset
from runs.planning.subset_warnings import subset_warnings


def freeze(inspection: Inspection, resolved: Resolved, assessment: Assessment) -> Plan:
    job = inspection.job
    pins = resolved.pins
    resolution = resolved.resolution
    return Plan(
        job=job.name,
        purpose=job.purpose,
        source=Endpoint.of(inspection.source),
        target=Endpoint.of(inspection.target),
        selection=tuple(inspection.bound.tables),
        key_id=inspection.key.fingerprint,
        tables=tuple(resolution.tables),
        objects=assessment.objects,
        recipient=job.recipient,
        recipients=tuple(job.recipients),
        retention_days=job.retention_days,
        officers=max(other.officers for other in (*inspection.aliases, *pins.sources)),
        profiles=resolved.profiles,
        dictionaries=pins.dictionaries,
        storages=pins.storages,
        templates=pins.templates,
        name_model=pins.name_model,
        parameters=inspection.bound.values,
        target_triggers=tuple(assessment.findings.triggers),
        delphix=resolved.delphix,
        references=tuple(resolution.subset_references if resolved.subset else resolution.references),
        subset=resolved.subset,
        follow=inspection.trail.follow(assessment.loading, resolution.tables),
        **assessment.loading.load_options(),
    )


def freeze_notes(
    plan: Plan,
    inspection: Inspection,
    resolved: Resolved,
    assessment: Assessment,
    context: PlanningContext,
    warnings: list[str],
) -> PlanNotes:
    catalogue = resolved.catalogue
    findings = assessment.findings
    inputs = _inputs(inspection, resolved, context)
    borrowed = _borrowed_inputs(inspection.job, resolved.resolution)
    estimates = estimate_subset(plan, catalogue.row_estimates)
    rows = catalogue.row_estimates | {name: estimate.rows for name, estimate in estimates.items()}
    continues = inspection.live.stream_id if inspection.live and not context.ahead_like else None
    templates = resolved.pins.for_text.templates
    return PlanNotes(
        authors=tuple(sorted(authors_of(inspection.job, inspection.authorship, inputs, borrowed))),
        warnings=(*subset_warnings(plan, estimates), *warnings),
        row_estimates={t.name: 0 if t.empty else rows.get(t.name, 0) for t in plan.tables},
        subset_estimates=estimates,
        model_estimate=None if continues else estimate_model(plan, inspection.source, templates, rows),
        remarks=catalogue.remarks,
        inputs=tuple(inputs),
        borrowed=tuple(borrowed),
        last_edit=inspection.authorship.last_edit,
        targets={table: name for table, name in findings.targets.items() if name != table},
        matched_on=findings.matched_on,
        write_method=findings.write_method,
        suggested=resolved.pending.suggested,
        in_flux=tuple(sorted(resolved.pending.places | resolved.migrating)),
        emptied=resolved.found_in_empty_tables,
        continues=continues,
        ahead_like=context.ahead_like,
    )


def _inputs(inspection: Inspection, resolved: Resolved, context: PlanningContext) -> list[str]:
    """Return the audit subjects of everything that the plan was made from."""
    job = inspection.job
    inputs = [subject_of(job), subject_of(inspection.source), subject_of(inspection.target)]
    if context.task:
        inputs.append(subject_of(context.task))
    if settings := inspection.delphix_settings:
        inputs += [subject_of(Connection(name=name)) for name in (settings.share, settings.container) if name]
    inputs += resolved.pins.inputs
    if job.ruleset:
        inputs += map(job.ruleset.input_for, _ruled_names(resolved.resolution))
    return inputs


def _borrowed_inputs(job: Job, resolution: Resolution) -> list[str]:
    """Return the inputs of the tables that the plan leaves out but refers to.

    Their authors had a hand in this plan, but its approval does not vouch for those tables.
    """
    left_out = resolution.matched_references.outside_written_names
    return [job.ruleset.input_for(name) for name in left_out] if job.ruleset else []


def _ruled_names(resolution: Resolution) -> list[str]:
    """Return the names under which the ruleset bears on the plan.

    A table may have no rules under its own name, and still have gained or lost a reference.
    """
    names = [*resolution.matched.written_names.values(), *(table.name for table in resolution.tables)]
    return list(dict.fromkeys(names))
