"""What an approver should weigh."""

from collections import defaultdict
from dataclasses import dataclass

from governance.errors import listing
from masking.technique import ColumnKind, Residue
from runs.plan import Plan, PlanNotes
from runs.review.columns import exception_in_words


@dataclass(frozen=True)
class Risk:
    title: str
    items: list[str]


def risks_of(plan: Plan, notes: PlanNotes) -> list[Risk]:
    kept, allowed, partial = [], [], defaultdict(list)
    for place, how in plan.treatments.items():
        if how.info_type and not how.masks:
            kept.append(
                f"{place} holds {how.info_type.label}. "
                + (f"Reason: “{how.reason}”" if how.reason else "No reason was given.")
            )
        if how.allow:
            allowed.append(f"{place}: {exception_in_words(how)}")
        if how.residue == Residue.PART:
            partial[how.declaration.reveals].append(str(place))
    unlabelled = sum(
        column.kind in (ColumnKind.TEXT, ColumnKind.DOCUMENT) and not how.masks and not how.info_type
        for table in plan.tables
        for column, how in table.columns
    )
    unknown = [f"Kept text columns that nobody has marked as sensitive: {unlabelled:,}."] if unlabelled else []
    risks = [
        Risk("Sensitive columns that are kept", kept),
        Risk("Exceptions to the leak scan", allowed),
        Risk(
            "Rules that leave part of a value",
            [f"{listing(places)}. Still shown: {what[0].lower()}{what[1:]}" for what, places in partial.items()],
        ),
        Risk("The key, the target and the rest", [*notes.warnings, *unknown]),
    ]
    return [risk for risk in risks if risk.items]
