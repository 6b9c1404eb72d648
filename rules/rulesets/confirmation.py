"""Refuses a change that would remove or weaken rules, until its author has confirmed the differences."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from connections.names import Names
from governance.canonical import canonical_json
from governance.errors import Conflict
from rules.rule import EMPTY, WrittenTable
from rules.rulesets.versions import NO_RULE, Difference, table_differences

Tables = Mapping[str, WrittenTable]
Changes = Mapping[str, WrittenTable | None]
_MOST_LISTED = 200


class Unconfirmed(Conflict):
    """Says that nothing was saved. A caller who asks again with `digest` agrees to exactly these differences."""

    def __init__(self, differences: Sequence[Difference]) -> None:
        self.differences = sorted(differences, key=lambda difference: not difference.exposes_more)
        described = canonical_json([asdict(difference) for difference in self.differences])
        self.digest = hashlib.sha256(described.encode()).hexdigest()[:16]
        super().__init__(
            f"Nothing was saved yet. To make these changes, ask again with confirmed: {self.digest}",
            *map(_in_words, self.differences[:_MOST_LISTED]),
        )


def _in_words(difference: Difference) -> str:
    warning = " (less protection)" if difference.exposes_more else ""
    return f"{difference.what}{warning}. Before: {difference.before} After: {difference.now}"


def require_confirmation(differences: Sequence[Difference], confirmed: str) -> None:
    unconfirmed = Unconfirmed(differences)
    if differences and confirmed != unconfirmed.digest:
        raise unconfirmed


def weakened(tables: Tables, changes: Changes) -> list[Difference]:
    """Return the rules that the changes remove, or make protect less."""
    return [found for found in _differences(tables, changes) if found.exposes_more or found.now == NO_RULE]


def replaced(tables: Tables, changes: Changes) -> list[Difference]:
    """Return the rules that the changes remove or alter in any way."""
    ruled = {name: written for name, written in changes.items() if name in tables}
    return [found for found in _differences(tables, ruled) if found.before != NO_RULE]


def _differences(tables: Tables, changes: Changes) -> list[Difference]:
    found: list[Difference] = []
    for name, written in changes.items():
        new = written or {}
        found += table_differences(name, _spelt_like(new, tables.get(name, {})), new)
    return found


def _spelt_like(new: WrittenTable, old: WrittenTable) -> WrittenTable:
    """Return the old rules with the new ones' column names, so that a change of letter case is no difference."""
    if new == EMPTY or old == EMPTY:
        return old
    names = Names(new, ignore_case=True)
    respelt = {names.find(column) or column: rule for column, rule in old.items()}
    return respelt if len(respelt) == len(old) else old
