"""Gathers all that a page shows of a plan."""

from collections.abc import Mapping
from typing import Any

from runs.models import Run, State
from runs.plan import Plan, PlanNotes
from runs.review import changes, columns, risks, terms
from runs.review.decisions import last_decision_on
from runs.review.subset_section import subset_section


def plan_in_words(plan: Plan, notes: PlanNotes, counted: Mapping[str, int] | None = None) -> dict[str, Any]:
    """`counted` gives the exact rows of a subset's tables, where they are known."""
    masked = sum(how.masks for how in plan.treatments.values())
    return {
        "plan": plan,
        "terms": terms.terms_of(plan).items(),
        "subset": subset_section(plan, notes, counted or {}),
        "risks": risks.risks_of(plan, notes),
        "profiles": terms.profiles_in_words(plan),
        "leak_scan": terms.leak_scan_in_words(plan, notes),
        "empty_tables": [table.name for table in plan.tables if table.empty],
        "tables": columns.tables_in_words(plan, {} if plan.subset else notes.row_estimates),
        "masked_count": masked,
        "kept_count": len(plan.treatments) - masked,
        "objects": columns.objects_in_words(plan).items(),
    }


def _comparisons(run: Run) -> dict[str, Any]:
    last = last_decision_on(run)
    refused = run.refused if last else None
    is_comparable = refused and refused.work == run.work and refused.plan_id != run.plan_id
    # A revoked plan is often the last approved one, and then one comparison says it all.
    is_baseline = refused and run.baseline and refused.plan_id == run.baseline.plan_id
    return {
        "differences": changes.between(run.baseline, run) if run.baseline else [],
        "last_decision": last,
        "since_last_decision": changes.between(refused, run) if refused and is_comparable and not is_baseline else [],
    }


def review_of(run: Run, counted: Mapping[str, int] | None = None) -> dict[str, Any]:
    if run.state == State.SUCCEEDED and not counted:
        counted = {table["name"]: table["rows"] for table in run.tables}
    return plan_in_words(run.plan.content, run.notes, counted) | _comparisons(run)


def pipeline_review_of(run: Run) -> dict[str, Any]:
    steps = [review_of(step) | {"run": step} for step in run.parts]
    return {"terms": terms.pipeline_terms_of(run.plan.pipeline).items(), "steps": steps} | _comparisons(run)
