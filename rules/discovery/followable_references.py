"""Chooses, among proposed references, those that a ruleset's rules can follow."""

from collections.abc import Mapping, Sequence

from connections.catalogue import Catalogue, selection
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.rule import WrittenTable


def followable(
    catalogue: Catalogue, ruleset: Mapping[str, WrittenTable], own: Sequence[Reference], proposed: Sequence[Reference]
) -> list[Reference]:
    """Return the proposed references, less those for which a plan would be refused."""

    def problems_with(references: Sequence[Reference]) -> set[str]:
        resolution = Resolution(catalogue, ruleset, selection([]), references=[*own, *references])
        # What a partial ruleset still lacks changes with its references, and is no fault of theirs.
        return {problem for problem in resolution.findings.problems if " has no rule for " not in problem}

    if not proposed:
        return []
    present = problems_with([])
    accepted: list[Reference] = []
    waiting = [list(proposed)]
    while waiting:
        group = waiting.pop()
        problems = problems_with([*accepted, *group]) - present
        if not problems:
            accepted += group
        elif len(group) > 1:
            waiting += _split(group, problems)
    return [reference for reference in proposed if reference in accepted]


def _split(group: list[Reference], problems: set[str]) -> list[list[Reference]]:
    """Set apart each reference whose column a problem names, or else halve them. The last part is tried first."""
    named = [found for found in group if any(problem.startswith(f"{found.pairs[0][0]} ") for problem in problems)]
    if not named:
        middle = len(group) // 2
        return [group[middle:], group[:middle]]
    return [*([found] for found in reversed(named)), [found for found in group if found not in named]]
