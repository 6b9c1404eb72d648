"""Answers the button that counts a subset's rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

from governance.errors import Forbidden, Refusal
from runs.planning.subset_counts import SubsetCounts


@dataclass(frozen=True)
class Counted:
    rows: dict[str, int] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def counting(count: Callable[[], SubsetCounts]) -> Counted:
    """A count that fails leaves the estimates on the page, with the reason above them."""
    try:
        return Counted(rows=count().rows)
    except Forbidden:
        raise
    except Refusal as refusal:
        return Counted(problems=refusal.problems)
