"""Reads the parts of a policy that bear on a source's structure, and chooses the jobs to check."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel

from connections.demands import Demands
from governance.errors import Problems, collecting, listing, refuse_if, validating
from maskgov.policy_outline import PolicyOutline
from masking.step import WrittenRule
from rules.dictionary_entries import DictionarySpec
from rules.rule import EMPTY, WrittenTable
from rules.rulesets.spec import RulesetSpec, checked_table
from runs.jobs.spec import JobSpec, conflicts_in

Spec = TypeVar("Spec", bound=BaseModel)


class CannotCheck(Exception):
    """The check has no verdict, for a cause that is not a fault of the policy."""


@dataclass(frozen=True)
class Subject:
    """This is what one check is about: a job with its ruleset, or a ruleset that no job of the file uses."""

    ruleset: RulesetSpec
    job: JobSpec | None = None

    def __str__(self) -> str:
        return f"job {self.job.name}" if self.job else f"ruleset {self.ruleset.name}"

    @property
    def source(self) -> str | None:
        return self.job.source if self.job else self.ruleset.source


class PolicyFile:
    """This refuses a policy whose entries cannot be read. One with faults that leave it readable has `problems`."""

    def __init__(self, content: bytes) -> None:
        unreadable = Problems()
        outline = PolicyOutline(content, unreadable)
        self.demands = _read(outline, "connections", Demands, unreadable)
        self.dictionaries = _read(outline, "dictionaries", DictionarySpec, unreadable)
        self.templates = {str(entry.get("name")) for _, entry in outline.labelled("templates")}
        self.rulesets = _read(outline, "rulesets", RulesetSpec, unreadable)
        self.jobs = _read(outline, "jobs", JobSpec, unreadable)
        self.problems = Problems(f"job {name}: {why}" for name, job in self.jobs.items() for why in conflicts_in(job))
        self.rules = {name: self._rules_of(ruleset) for name, ruleset in self.rulesets.items()}
        if unreadable:
            refuse_if([*unreadable, *self.problems])

    def _rules_of(self, ruleset: RulesetSpec) -> dict[str, WrittenTable]:
        problems = Problems()
        tables: dict[str, WrittenTable] = {}
        for name, written in sorted(ruleset.tables.items()):
            checked = checked_table(name, written, problems)
            if checked == EMPTY or (written is not None and checked is None):
                tables[name] = EMPTY
            elif written and checked is not None:
                # A faulty rule is reported once, and not again as a missing one.
                stand_ins: dict[str, WrittenRule] = dict.fromkeys(written, "keep")
                tables[name] = stand_ins | checked
        self.problems += (f"ruleset {ruleset.name}: {problem}" for problem in problems)
        return tables

    def subjects(self, jobs: Sequence[str], rulesets: Sequence[str]) -> list[Subject]:
        """Return what the named jobs and rulesets stand for or, without any names, all that the file has."""
        _require_known("job", jobs, list(self.jobs))
        _require_known("ruleset", rulesets, list(self.rulesets))
        if elsewhere := [name for name in jobs if name in self.jobs_without_rules]:
            raise CannotCheck(f"The file has no ruleset for the job {listing(elsewhere)}. Add it to the file.")
        every = []
        for name, ruleset in self.rulesets.items():
            every += [Subject(ruleset, job) for job in self.jobs.values() if job.ruleset == name] or [Subject(ruleset)]
        if jobs or rulesets:
            return [one for one in every if one.ruleset.name in rulesets or (one.job and one.job.name in jobs)]
        if not every:
            raise CannotCheck("The file has no ruleset, so there is nothing to check. Name the policy that has one.")
        sources = {one.source if one.source and one.source[0] != "$" else None for one in every}
        if len(self.rulesets) > 1 and (len(sources) > 1 or None in sources):
            with_jobs = f", or with --job: {listing(self.jobs, 30)}" if self.jobs else ""
            raise CannotCheck(
                "The file's rulesets may be for different sources. "
                f"Choose those for this one with --ruleset: {listing(self.rulesets, 30)}{with_jobs}."
            )
        return every

    @property
    def jobs_without_rules(self) -> list[str]:
        return [name for name, job in self.jobs.items() if job.ruleset not in self.rulesets]


def _read(outline: PolicyOutline, title: str, spec: type[Spec], problems: Problems) -> dict[str, Spec]:
    specs = {}
    for label, entry in outline.labelled(title):
        with collecting(problems, label), validating():
            specs[str(entry.get("name"))] = spec.model_validate(entry)
    return specs


def _require_known(kind: str, names: Sequence[str], known: list[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise CannotCheck(f"The file has no {kind} {listing(unknown)}. It has {listing(known, 30) or 'none'}.")
