"""Builds and reads the page on which one table's columns get their rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from django.http import QueryDict

from connections.catalogue import Column
from connections.names import Names, Place
from governance.edits import State
from governance.errors import Refusal
from masking.columns import ColumnKind
from masking.step import WrittenRule, spelt_out
from masking.technique import Technique
from masking.techniques import TECHNIQUES
from rules.admin.controls import RuleControls, rule_from
from rules.models import Ruleset
from rules.references import Reference
from rules.resolution.resolver import Resolution
from rules.resolution.suitability import techniques_for
from rules.rule import EMPTY, Rule, WrittenTable
from rules.rulesets.versions import last_rules
from rules.treatment import TreatedTable
from rules.wording import outline_of

_OF_COLUMN = "column:"


@dataclass(frozen=True)
class Row:
    column: Column
    notes: list[str]
    techniques: list[Technique]
    rule: dict[str, Any]
    without_rule: str
    """This says what happens to the column if it gets no rule. It is empty if the column needs one."""
    references: Sequence[Reference] = ()
    is_left_by_import: bool = False

    @property
    def controls(self) -> RuleControls:
        return RuleControls("", self.rule)


def rows_of(
    treated: TreatedTable,
    given: dict[str, WrittenRule],
    resolution: Resolution,
    *,
    forbids_keeping: Callable[[Place], bool],
) -> Iterator[Row]:
    table = treated.table
    rules = {name: spelt_out(rule) for name, rule in given.items()}
    leaders = {link.follower: link.leader for link in resolution.links}
    references = [reference for reference in resolution.references if reference.table == table.name]
    for column in table.columns:
        rule = rules.pop(column.name, {})
        place = Place(table.name, column.name)
        leader = leaders.get(place)
        if column.is_generated:
            without_rule = "Computed by the target."
        elif leader:
            without_rule = f"Follows {leader}."
        else:
            without_rule = ""
        fitting = set() if column.is_generated else {found.name for found in techniques_for(column)}
        techniques = [
            found for found in TECHNIQUES.values() if found.name in fitting or found.name == rule.get("technique")
        ]
        own_references = [reference for reference in references if column.name in reference.columns]
        is_left = not (rule or without_rule) and forbids_keeping(place)
        yield Row(column, table.notes_on(column), techniques, rule, without_rule, own_references, is_left)
    for name, rule in rules.items():
        gone = Column(name=name, type="", kind=ColumnKind.OTHER)
        yield Row(gone, ["not in the source"], [TECHNIQUES[rule["technique"]]], rule, "Saving removes its rule.")


@dataclass(frozen=True)
class TableRules:
    """Holds one table's rules as the page shows them.

    A table that is copied empty keeps its rules on the page, and they apply again once it is copied with its rows.
    """

    is_empty: bool
    rules: dict[str, WrittenRule]

    @classmethod
    def stored(cls, ruleset: Ruleset, table: str, columns: Names) -> Self:
        written = ruleset.tables.get(table, {})
        rules = last_rules(ruleset, table) if written == EMPTY else written
        return cls(written == EMPTY, {columns.find(name) or name: rule for name, rule in rules.items()})

    @classmethod
    def posted(cls, form: QueryDict) -> Self:
        chosen = (field.partition(":") for field in form if form[field] in TECHNIQUES)
        rules: dict[str, WrittenRule] = {
            column: rule_from(form, column) for kind, _, column in chosen if kind == "technique"
        }
        return cls("empty" in form, rules)

    @classmethod
    def of_state(cls, state: State) -> Self:
        rules = {name.removeprefix(_OF_COLUMN): rule for name, rule in state.items() if name.startswith(_OF_COLUMN)}
        return cls(bool(state.get("empty")), rules)

    @property
    def state(self) -> State:
        """Return the rules with one entry for each column, so that two people can edit different columns at once."""
        rules = {_OF_COLUMN + name: _normalized(rule) for name, rule in self.rules.items()}
        return {"empty": self.is_empty or None, **rules}

    @property
    def written(self) -> WrittenTable:
        return EMPTY if self.is_empty else self.rules


def _normalized(rule: WrittenRule) -> WrittenRule:
    try:
        return Rule.parse(rule).as_written()
    except Refusal:  # which the save reports
        return rule


def describe_entry(name: str, value: Any) -> str:
    if not name.startswith(_OF_COLUMN):
        return f"The table is now copied {'without' if value else 'with'} its rows."
    column = name.removeprefix(_OF_COLUMN)
    return f"The rule for {column} is now {outline_of(value).head}." if value else f"{column} now has no rule."
