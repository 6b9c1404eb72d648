"""Builds the `case` of a column whose rows refer to different parents, or only in part to one."""

from collections.abc import Sequence
from dataclasses import dataclass

from connections.catalogue import Table
from connections.names import Names, Place
from governance.errors import Refusal
from masking.expressions import parse
from masking.step import MaskingStep, WrittenRule
from masking.techniques.computed import CASE
from rules.treatment import Treatment

_BRANCHES_IN_A_CASE = 100


@dataclass(frozen=True)
class Branch:
    condition: str
    parent: Place
    treatment: Treatment
    """This is the parent's treatment, changed to read the child's columns."""


def conditional_treatment(place: Place, table: Table, branches: Sequence[Branch], own: Treatment | None) -> Treatment:
    """Return the treatment that follows each branch's parent, and leaves the other rows to `own`."""
    needed = list(branches)
    while own and needed and _is_alike(needed[-1].treatment, own):
        needed.pop()
    if own and not needed:
        return own
    max_length = next(column.max_length for column in table.columns if column.name == place.column)
    for branch in needed:
        _check_followable(place, branch, max_length)
    try:
        step = MaskingStep.parse(_written_case(needed, own))
    except ValueError:
        raise Refusal(
            f"{place} has more references, or deeper rules, than one rule can hold. "
            "Join the references that share a parent with IN or OR."
        ) from None
    base = own or Treatment(technique=CASE.name)
    return Treatment(
        technique=step.technique,
        options=step.options,
        allow=base.allow,
        reason=base.reason,
        subject=base.subject,
        info_type=base.declaration.info_type if own else None,
        columns_read=_columns_read(place, table, needed, own, step),
    )


def _is_alike(one: Treatment, other: Treatment) -> bool:
    fields = {"technique", "options", "subject", "width", "columns_read"}
    return one.model_dump(include=fields) == other.model_dump(include=fields)


def _check_followable(place: Place, branch: Branch, max_length: int | None) -> None:
    parent = branch.treatment
    if parent.declaration.has_subject or parent.declaration.reads_masked:
        raise Refusal(
            f"{place} refers to {branch.parent} under a condition, so it cannot follow a rule that shifts dates or "
            f"uses MASKED(). Give {branch.parent} another rule."
        )
    own_width = max_length if max_length and max_length < parent.declaration.min_width else None
    if own_width != parent.width:
        raise Refusal(
            f"{place} refers to {branch.parent} under a condition, but one of them is too narrow for the form that "
            f"{parent.technique} gives the other. Mask {branch.parent} with key."
        )


def _written(treatment: Treatment) -> WrittenRule:
    return MaskingStep(technique=treatment.technique, options=treatment.options).as_written()


def _written_case(branches: Sequence[Branch], own: Treatment | None) -> WrittenRule:
    entries = [{"if": branch.condition, "then": _written(branch.treatment)} for branch in branches]
    otherwise = _written(own) if own else None
    if isinstance(otherwise, dict) and otherwise["technique"] == CASE.name and "domain" not in otherwise:
        entries += otherwise["when"]
        otherwise = otherwise.get("else")
    for start in reversed(range(0, len(entries), _BRANCHES_IN_A_CASE)):
        otherwise = {"technique": CASE.name, "when": entries[start : start + _BRANCHES_IN_A_CASE], "else": otherwise}
    return otherwise or {}


def _columns_read(
    place: Place, table: Table, branches: Sequence[Branch], own: Treatment | None, step: MaskingStep
) -> dict[str, str]:
    names = Names((column.name for column in table.stored_columns), ignore_case=True)
    found = dict(own.columns_read) if own else {}
    for branch in branches:
        found |= {written: names.find(written) or written for written in parse(branch.condition).reads}
    for branch in branches:
        for written, column in branch.treatment.columns_read.items():
            if found.setdefault(written, column) != column:
                raise Refusal(
                    f"{place} cannot follow {branch.parent}: the rules of both read a column called {written}, and "
                    f"mean different ones. Give {branch.parent} a rule that reads no column."
                )
    # A date shift finds its subject by name once it is nested in a `case`, so that name needs a column too.
    unsettled = {written: names.find(written) or written for written in step.declaration.reads if written not in found}
    return found | unsettled
