"""Checks a policy's chosen jobs, and puts the result into words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from governance.errors import listing
from maskgov.policy_check.additions import REVIEW, Additions, additions_for, lines_of
from maskgov.policy_check.policy_file import PolicyFile, Subject
from maskgov.policy_check.structure import Structure
from maskgov.policy_check.verdicts import Verdict, judge
from maskgov.yaml_lines import flow, indented


class Report:
    def __init__(
        self, policy: PolicyFile, subjects: Sequence[Subject], structure: Structure, values: Mapping[str, Any]
    ) -> None:
        self._verdicts = [judge(policy, subject, structure, values) for subject in subjects]
        self.problems = [*policy.problems, *self._said(lambda verdict: verdict.problems)]
        self.notes = self._said(lambda verdict: verdict.notes)
        self.additions = additions_for(self._verdicts)

    def _said(self, sentences_of: Callable[[Verdict], Iterable[str]]) -> list[str]:
        """Return each sentence once. One that is not true of all the jobs names those of which it is."""
        subjects = defaultdict(list)
        for verdict in self._verdicts:
            for sentence in dict.fromkeys(sentences_of(verdict)):
                subjects[sentence].append(str(verdict.subject))
        return [
            sentence if len(names) == len(self._verdicts) else f"{listing(names)}: {sentence}"
            for sentence, names in subjects.items()
        ]

    def lines(self) -> Iterator[str]:
        checked = listing(str(verdict.subject) for verdict in self._verdicts)
        if self.problems:
            yield f"The policy has {_counted(len(self.problems), 'problem')} with this source ({checked}):"
            yield from (f"- {problem}" for problem in self.problems)
        else:
            tables = {table.name for verdict in self._verdicts for table in verdict.catalogue.tables}
            yield f"The policy fits this source ({checked}; {_counted(len(tables), 'table')})."
        yield from self._removals()
        yield from addition_lines(
            "Add these lines to the tables of the ruleset {}, or let --write do it:", self.additions
        )
        yield from (f"\nNote: {note}" for note in self.notes)

    def _removals(self) -> Iterator[str]:
        gone = dict.fromkeys(name for verdict in self._verdicts for name in verdict.resolution.matched.absent_tables)
        if gone:
            yield "\nThe server keeps the rules of a table that a policy leaves out. For a table that is gone, write:\n"
            yield from (f"  {flow(name)}: null" for name in gone)


def addition_lines(heading: str, additions: Mapping[str, Additions]) -> Iterator[str]:
    """Yield the lines for each ruleset, under a heading that has {} for the ruleset's name."""
    for ruleset, tables in additions.items():
        lines = indented(2, lines_of(tables))
        yield from ["", heading.format(ruleset), "", *lines]
        yield "\nThey come from names and types alone. Read each one before you commit it."
        if any(f"# {REVIEW}:" in line for line in lines):
            yield f"A rule marked {REVIEW} may let personal data through, or mask what the application needs."


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
