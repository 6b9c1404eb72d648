"""Judges a job's rules against a structure, with those checks of a plan that need no server, target or rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from connections.catalogue import Catalogue, selection
from connections.demands import Demands, labels_in
from connections.names import Place
from governance.errors import Problems, listing
from maskgov.policy_check.policy_file import PolicyFile, Subject
from maskgov.policy_check.structure import Structure
from masking.techniques.redact import RedactOptions
from masking.techniques.substitute import BUILT_IN, built_in
from rules.dictionary_entries import written_entries
from rules.discovery.classifying import named_by
from rules.resolution.matching import STRAY_KEEPS, Matched
from rules.resolution.profiles import failures
from rules.resolution.resolver import Resolution
from rules.resolution.substitutions import substitutions_in, unfit_dictionaries
from rules.rulesets.spec import NO_WILDCARD
from runs.handover.expectations import handed_over
from runs.jobs.binding import BoundSettings, Tables, overlay_rules
from runs.jobs.spec import JobSpec
from runs.placeholders import parameter_in
from runs.planning.column_limits import column_problems
from runs.planning.subsets import resolve_subset
from runs.planning.table_choice import unmatched


@dataclass(frozen=True)
class Verdict:
    subject: Subject
    catalogue: Catalogue
    rules: Tables
    resolution: Resolution
    profiles: list[str]
    problems: Problems
    notes: list[str]
    """These say what could not be checked here, and what a plan would warn of."""


def parameter_kinds(job: JobSpec) -> dict[str, str]:
    """Return the parameters that bear on the check, each with its kind."""
    by_table = [*job.target_tables, *job.column_map, *(job.match_on if isinstance(job.match_on, dict) else ())]
    uses = [
        (job.source, "source"),
        *((pattern, "tables") for pattern in job.tables),
        *((table, "table") for table in by_table),
        *((f"${name}", "value") for name in job.subset.parameters),
        (job.mask_rules.name if job.mask_rules else "", "mask_rules"),
    ]
    return {name: kind for written, kind in uses if (name := parameter_in(written))}


def judge(policy: PolicyFile, subject: Subject, structure: Structure, values: Mapping[str, Any]) -> Verdict:
    job = subject.job
    kinds = parameter_kinds(job) if job else {}
    missing = [name for name, kind in kinds.items() if name not in values and kind != "source"]
    # A request may name any table, so all of them are checked.
    every_table = {name: "*" for name in missing if kinds[name] in ("tables", "table")}
    bound = BoundSettings(job, {**values, **every_table}) if job else None
    patterns = bound.tables if bound else []
    catalogue = structure.catalogue(patterns)

    mask_rules: Tables = values.get(parameter_in(job.mask_rules.name) or "", {}) if job and job.mask_rules else {}
    rules = overlay_rules(policy.rules[subject.ruleset.name], mask_rules, ignore_case=catalogue.ignores_case)
    demands = policy.demands.get(_source_of(subject, values), Demands())
    references = list(dict.fromkeys(subject.ruleset.references or ()))
    resolution = Resolution(catalogue, rules, selection(patterns), labels_in(demands.info_types), None, references)
    if job and job.delphix:
        resolution.tables = handed_over(resolution.tables)

    problems = Problems([*unmatched(patterns, mask_rules, catalogue), *resolution.findings.problems])
    problems += _rules_without_a_place(resolution.matched)
    problems += column_problems(resolution.tables, catalogue, {})
    if job and bound:
        if job.subset.as_written():
            resolve_subset(job.subset, catalogue, resolution.tables, resolution.subset_references, values, problems)
        bound.loading(catalogue, resolution.matched.empty, problems)
    notes = [warning for warning in resolution.findings.warnings if not warning.startswith(STRAY_KEEPS)]
    notes += _check_lookups(policy, resolution, problems)
    notes += _suspect_keeps(resolution, demands)
    profiles = sorted({profile.value for profile in demands.profiles or ()})
    if not policy.problems:  # or a faulty rule would be said to keep its column
        problems += (failure for profile in profiles for failure in failures(profile, resolution.tables))
    if missing:
        wide = ", so every table was checked" if every_table else ""
        notes.append(f"There is no value for {listing(f'${name}' for name in missing)}{wide}. Give one with --param.")
    return Verdict(subject, catalogue, rules, resolution, profiles, problems, notes)


def _source_of(subject: Subject, values: Mapping[str, Any]) -> str:
    name = parameter_in(subject.source)
    return str(values.get(name, "") if name else subject.source)


def _rules_without_a_place(matched: Matched) -> Iterator[str]:
    """A plan only warns of a `keep` for what is gone. Left in the file, it would keep any later column of that name."""
    wildcards = [str(place) for place in matched.absent_columns if place.column == "*"]
    yield from (f"{place}: {NO_WILDCARD}" for place in wildcards)
    for name in matched.stray:
        if name in matched.absent_tables:
            yield f"There are rules for {name}, but the source has no such table."
        elif name not in wildcards:
            yield f"There is a rule for {name}, but the table has no such column. Correct its name, or remove the rule."


def _suspect_keeps(resolution: Resolution, demands: Demands) -> Iterator[str]:
    """Only rows can settle what a column holds, so a name alone fails no check."""
    labelled = {Place(table, name) for table, names in labels_in(demands.info_types).items() for name in names}
    suspects = [
        str(place)
        for treated in resolution.tables
        for column in treated.table.columns
        if (how := treated.treatments.get(column.name)) and not (how.masks or how.follows or how.reason)
        if (place := Place(treated.name, column.name)) not in labelled
        if any(column.kind in detector.kinds for detector in named_by(column.name))
    ]
    if suspects:
        yield (
            f"Kept, although the name suggests personal data: {listing(suspects, 30)}. "
            "If discovery finds some there, a run is refused. Mask each, or give its rule a reason."
        )


def _check_lookups(policy: PolicyFile, resolution: Resolution, problems: Problems) -> list[str]:
    """Check the dictionaries that are at hand, and return a note on what only the server has."""
    uses = substitutions_in(resolution.tables)
    names = {options.dictionary for _, _, options in uses}
    entries = {name: built_in(name) for name in names if name in BUILT_IN}
    for name, dictionary in policy.dictionaries.items():
        if name in names and dictionary.rows:
            entries[name] = written_entries(dictionary.columns, dictionary.rows)
    problems += unfit_dictionaries(uses, entries)
    steps = (step for treated in resolution.tables for how in treated.treatments.values() for step in how.walk())
    templates = {step.settings.template or "" for step in steps if isinstance(step.settings, RedactOptions)}
    elsewhere = [
        *(f"the dictionary {name}" for name in sorted(names - set(entries))),
        *(f"the template {name}" for name in sorted(templates - policy.templates - {""})),
    ]
    return [f"Only the server can check what this file does not hold: {listing(elsewhere)}."] if elsewhere else []
