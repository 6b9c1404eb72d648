"""Says how a plan differs from an earlier one."""

from collections.abc import Iterator

from governance.audit.wording import in_words
from governance.errors import listing
from rules.rulesets.exposure import exposes_more
from rules.rulesets.versions import Difference, reference_differences
from rules.treatment import TreatedTable, Treatment
from rules.wording import exempt_branches, kept_parts
from runs.drift import drift
from runs.models import Run
from runs.plan import PipelinePlan, Plan
from runs.review.columns import OUTCOMES, treatment_in_words
from runs.review.subset import TERMS
from runs.review.subset_changes import loosened_settings, reach_differences
from runs.review.terms import PULLED_BY, pipeline_terms_of, safeguards_of, terms_of


def between(before: Run, now: Run) -> list[Difference]:
    if now.job_id:
        return differences(before.plan.content, now.plan.content)
    return list(_pipeline(before.plan.pipeline, now.plan.pipeline))


def _pipeline(before: PipelinePlan, now: PipelinePlan) -> Iterator[Difference]:
    old, new = (pipeline_terms_of(plan) for plan in (before, now))
    for what in new | old:
        if old.get(what) != new.get(what):
            yield Difference(what, old.get(what, "None."), new.get(what, "None."))
    earlier_jobs = {step.job for step in before.steps}
    for job in dict.fromkeys(step.job for step in now.steps if step not in before.steps):
        if job in earlier_jobs:
            yield Difference(f"Job {job}", "", "It has another plan. See its section below.")


def differences(before: Plan, now: Plan) -> list[Difference]:
    """Return the differences between two plans, starting with those that let more of the source out."""
    found = list(_terms(before, now))
    old_tables, new_tables = ({table.name: table for table in plan.tables} for plan in (before, now))
    for name, table in new_tables.items():
        found += _table(old_tables.get(name), table)
    found += [Difference(name, "Copied.", "No longer copied.") for name in old_tables if name not in new_tables]
    found += reference_differences(before.references, now.references)
    found += reach_differences(before, now)
    if not found and before.digest != now.digest:
        others = (
            listing(drift(before, [table.table for table in now.tables], now.objects), 20)
            or "a technical setting has changed"
        )
        return [Difference("The source's structure", "", f"{others[0].upper()}{others[1:]}.")]
    old, new = (
        {f"{found.kind} {found.name}" for found in plan.objects if found.kind != "table"} for plan in (before, now)
    )
    if old != new:
        found.append(
            Difference("Views, functions and the like", listing(sorted(old - new)), listing(sorted(new - old)))
        )
    return sorted(found, key=lambda difference: not difference.exposes_more)


def _terms(before: Plan, now: Plan) -> Iterator[Difference]:
    old, new = (terms_of(plan) | safeguards_of(plan) for plan in (before, now))
    weaker = {
        "Officers the source requires": now.officers < before.officers,
        "Profiles": not set(before.profiles) <= set(now.profiles),
        PULLED_BY: not set(now.recipients) <= set(before.recipients),
        "How long it may be kept": (now.retention_days or float("inf")) > (before.retention_days or float("inf")),
        **{TERMS[setting]: True for setting in loosened_settings(before, now)},
    }
    yield from (
        Difference(what, old.get(what, _absent(what)), new.get(what, _absent(what)), weaker.get(what, False))
        for what in new | old
        if old.get(what) != new.get(what)
    )


def _absent(term: str) -> str:
    return "No limit: all rows." if term in (TERMS["start"], TERMS["filter"]) else "None."


def _table(before: TreatedTable | None, now: TreatedTable) -> Iterator[Difference]:
    if before is None or before.empty != now.empty:
        if before is None:
            was = "Not copied."
        else:
            was = "Copied without its rows." if before.empty else "Copied with its rows."
        kept = [name for name, how in now.treatments.items() if not how.masks]
        partly = [name for name, how in now.treatments.items() if how.masks and _lets_values_out(how)]
        becomes = f"Copied with its rows, keeping {listing(kept) or 'no column'}"
        becomes += f", and some rows or parts of {listing(partly)}." if partly else "."
        yield Difference(now.name, was, "Copied without its rows." if now.empty else becomes, bool(kept or partly))
        return
    old = {column.name: (column, how) for column, how in before.columns}
    for column, how in now.columns:
        place = f"{now.name}.{column.name}"
        if column.name not in old:
            yield Difference(place, "Not in the source.", _in_words(how), _lets_values_out(how))
            continue
        old_column, old_how = old.pop(column.name)
        if old_column.type != column.type:
            yield Difference(place, f"Of type {old_column.type}.", f"Of type {column.type}.", not how.masks)
        is_weaker = exposes_more(old_how, how) or bool(old_how.info_type and not how.info_type)
        if _in_words(old_how) != _in_words(how):
            yield Difference(place, _in_words(old_how), _in_words(how), is_weaker).without_common_lines()
        elif old_how.options != how.options:
            yield Difference(place, in_words(old_how.as_written()), in_words(how.as_written()), is_weaker)
    yield from (
        Difference(f"{now.name}.{name}", _in_words(how), "No longer in the source.") for name, (_, how) in old.items()
    )


def _lets_values_out(how: Treatment) -> bool:
    return not how.masks or bool(exempt_branches(how) or kept_parts(how))


def _in_words(how: Treatment) -> str:
    holds = f" Holds {how.info_type.label}." if how.info_type else ""
    return f"{OUTCOMES[how.residue]}. {treatment_in_words(how)}{holds}"
