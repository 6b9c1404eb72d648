"""Lists the risks of a plan that an approver should weigh."""

from collections import defaultdict
from dataclasses import dataclass

from connections.stores.cdc.changes import signature_in
from governance.errors import listing
from masking.columns import ColumnKind
from masking.expressions import parse
from masking.technique import Residue
from rules.treatment import Treatment
from rules.wording import exempt_branches, kept_parts, suggestions_in_words
from runs.plan import Plan, PlanNotes
from runs.review.columns import exception_in_words
from runs.review.delphix import engine_risks_of
from runs.review.model_time import model_time_in_words
from runs.review.terms import loading_terms_of, text_terms_of


@dataclass(frozen=True)
class Risk:
    title: str
    items: list[str]


def risks_of(plan: Plan, notes: PlanNotes) -> list[Risk]:
    kept = []
    allowed = []
    partial = defaultdict(list)
    for place, how in plan.treatments.items():
        if how.info_type and not how.masks:
            reason = f"Reason: “{how.reason}”" if how.reason else "No reason was given."
            kept.append(f"{place} holds {how.info_type.label}. {reason}")
        if how.allow:
            allowed.append(f"{place}: {exception_in_words(how)}")
        if how.residue == Residue.PART:
            partial[_what_shows(how)].append(str(place))
    unlabelled = sum(
        column.kind in (ColumnKind.TEXT, ColumnKind.JSON, ColumnKind.DOCUMENT) and not how.masks and not how.info_type
        for table in plan.tables
        for column, how in table.columns
    )
    unknown = []
    if unlabelled and not signature_in(plan.objects):
        unknown.append(f"Kept text columns that nobody has marked as sensitive: {unlabelled:,}.")
    risks = [
        Risk("An outside engine does the masking", engine_risks_of(plan.delphix) if plan.delphix else []),
        Risk("Rules that discovery suggested, and no engineer has reviewed", suggestions_in_words(notes.suggested)),
        Risk("Sensitive columns that are kept", kept),
        Risk("Rows that are kept, and left out of the leak scan", _exempt_rows(plan)),
        Risk("Exceptions to the leak scan", allowed),
        Risk("Rows and parts that are kept in masked columns", _kept_parts(plan)),
        Risk(
            "Rules that leave part of a value",
            [f"{listing(places)}. Still shown: {what[0].lower()}{what[1:]}" for what, places in partial.items()],
        ),
        Risk(
            "Real values that serve as substitutes",
            [
                f"The dictionary {name} is {pinned.origin}. Its values reach the copy as they are."
                for name, pinned in plan.dictionaries.items()
                if pinned.origin
            ],
        ),
        Risk("How text is redacted", [f"{what}: {words}" for what, words in text_terms_of(plan).items()]),
        Risk("How long the model for names takes", model_time_in_words(notes.model_estimate)),
        Risk("How the target is loaded", [f"{what}: {words}" for what, words in loading_terms_of(plan).items()]),
        Risk("The key, the target and the rest", [*notes.warnings, *unknown]),
    ]
    return [risk for risk in risks if risk.items]


def _exempt_rows(plan: Plan) -> list[str]:
    return [
        f"{place} keeps its real values where {parse(branch.condition).words}. Reason: “{branch.reason}”"
        for place, how in plan.treatments.items()
        for branch in exempt_branches(how)
    ]


def _kept_parts(plan: Plan) -> list[str]:
    referring = {child for reference in plan.references if reference.when for child, _ in reference.pairs}
    said = []
    for place, how in plan.treatments.items():
        if how.masks and (parts := kept_parts(how)):
            proviso = " A row that refers to a masked key follows that key." if place in referring else ""
            said.append(f"{place} keeps {'; '.join(dict.fromkeys(parts))}.{proviso}")
    return said


def _what_shows(how: Treatment) -> str:
    shown = []
    for step in how.walk():
        if step.technique == "expression" and step.declaration.residue == Residue.PART:
            shown.append(f"Parts of the real {listing(step.declaration.reads)}.")
        elif not step.masks:
            shown.append("The real value, wherever the rule keeps it.")
        elif step.declaration.residue == Residue.PART and step.technique not in ("case", "json", "document"):
            shown.append(step.declaration.reveals)
    return " ".join(dict.fromkeys(shown))
