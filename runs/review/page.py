"""All that a page says of a plan."""

from typing import Any

from runs.plan import Plan, PlanNotes
from runs.review import columns, risks, terms


def plan_in_words(plan: Plan, notes: PlanNotes) -> dict[str, Any]:
    masked = sum(how.masks for how in plan.treatments.values())
    return {
        "plan": plan,
        "terms": terms.terms_of(plan).items(),
        "risks": risks.risks_of(plan, notes),
        "profiles": terms.profiles_in_words(plan),
        "tables": columns.tables_in_words(plan, notes.row_estimates),
        "masked_count": masked,
        "kept_count": len(plan.treatments) - masked,
        "objects": columns.objects_in_words(plan).items(),
    }
