"""Carries out `maskgov plan`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from governance.errors import Refusal, listing
from maskgov.client.terminal import parameter_values, read_file, say
from maskgov.policy_check.editing import with_additions
from maskgov.policy_check.files import replace_file
from maskgov.policy_check.policy_file import CannotCheck, PolicyFile, Subject
from maskgov.policy_check.report import Report, addition_lines
from maskgov.policy_check.structure import Structure
from maskgov.policy_check.verdicts import parameter_kinds
from rules.rulesets.spec import checked_tables


def check_policy(
    path: Path, source: str, *, jobs: list[str], rulesets: list[str], parameters: list[str], write: bool
) -> bool:
    """Return whether the policy fits the source, after any writing. Raise `CannotCheck` if there is no telling."""
    try:
        content = read_file(path)
    except Refusal as refusal:
        raise CannotCheck(str(refusal)) from None
    try:
        policy = PolicyFile(content)
    except Refusal as refusal:
        say("\n- ".join(["The policy cannot be applied:", *refusal.problems]))
        return False
    subjects = policy.subjects(jobs, rulesets)
    values = _values(subjects, parameters)
    structure = Structure(source)
    report = Report(policy, subjects, structure, values)
    if write and report.additions:
        try:
            edited = with_additions(content, report.additions)
            replace_file(path, content, edited)
        except CannotCheck:
            say("\n".join(report.lines()))
            raise
        added = addition_lines("These lines were added to the tables of the ruleset {}:", report.additions)
        say("\n".join([*added, ""]).lstrip())
        policy = PolicyFile(edited)
        report = Report(policy, policy.subjects(jobs, rulesets), structure, values)
    if not (jobs or rulesets) and (skipped := listing(policy.jobs_without_rules)):
        report.notes.append(f"Jobs whose rules are not in this file were not checked: {skipped}.")
    say("\n".join(report.lines()))
    return not report.problems


def _values(subjects: Sequence[Subject], given: list[str]) -> dict[str, Any]:
    kinds = {name: kind for one in subjects if one.job for name, kind in parameter_kinds(one.job).items()}
    try:
        values = parameter_values(given, kinds)
        for name, value in values.items():
            if name not in kinds:
                raise Refusal(f"No parameter {name} bears on this check. These do: {listing(kinds) or 'none'}.")
            if kinds[name] == "mask_rules" and isinstance(value, dict):
                values[name] = {table: rules for table, rules in checked_tables(value).items() if rules}
            elif kinds[name] == "mask_rules" or not (value and _is_text(value, may_be_list=kinds[name] == "tables")):
                raise Refusal(f"The value of {name} does not suit it. Give it as you would to run.")
    except Refusal as refusal:
        raise CannotCheck(f"--param: {refusal}") from None
    return values


def _is_text(value: object, *, may_be_list: bool) -> bool:
    return all(isinstance(one, str) for one in (value if may_be_list and isinstance(value, list) else [value]))
