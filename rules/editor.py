"""The page on which one table's columns get their rules. Its fields come from the techniques' declarations."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.http import QueryDict

from connections.catalogue import Column
from connections.names import Names, Place
from masking.technique import ColumnKind, Technique
from masking.techniques import TECHNIQUES
from rules.resolution import Resolution
from rules.rule import EMPTY, WrittenTable
from rules.suitability import techniques_for
from rules.treatment import TreatedTable


@dataclass(frozen=True)
class Option:
    technique: str
    name: str
    description: str
    default: Any
    choices: list[str]


@dataclass(frozen=True)
class Row:
    column: Column
    notes: list[str]
    techniques: list[Technique]
    rule: dict[str, Any]
    without_rule: str
    """What happens to the column if it is given no rule; empty if it needs one."""

    @property
    def options(self) -> list[tuple[Option, Any]]:
        chosen = self.rule.get("technique")
        return [
            (option, self.rule.get(option.name, "") if chosen == t.name else "")
            for t in self.techniques
            for option in options_of(t.name)
        ]


@cache
def options_of(technique: str) -> list[Option]:
    def choices(field: dict[str, Any]) -> list[str]:
        return [choice for variant in field.get("anyOf", [field]) for choice in variant.get("enum", [])]

    fields = TECHNIQUES[technique].options.model_json_schema()["properties"]
    return [
        Option(technique, name, field["description"], field.get("default"), choices(field))
        for name, field in fields.items()
    ]


def rows_of(
    treated: TreatedTable, written: WrittenTable, resolution: Resolution, *, ignore_case: bool
) -> Iterator[Row]:
    table = treated.table
    names = Names((column.name for column in table.columns), ignore_case=ignore_case)
    given = {} if written == EMPTY else written
    rules = {
        names.find(name) or name: {"technique": rule} if isinstance(rule, str) else rule for name, rule in given.items()
    }
    leaders = {link.follower: link.leader for link in resolution.links}
    for column in table.columns:
        rule = rules.pop(column.name, {})
        leader = leaders.get(Place(table.name, column.name))
        without_rule = "Computed by the target." if column.is_generated else f"Follows {leader}." if leader else ""
        fitting = [] if column.is_generated else techniques_for(column)
        techniques = [found for found in TECHNIQUES.values() if found in fitting or found.name == rule.get("technique")]
        yield Row(column, table.notes_on(column), techniques, rule, without_rule)
    for name, rule in rules.items():
        gone = Column(name=name, type="", kind=ColumnKind.OTHER)
        yield Row(gone, ["not in the source"], [TECHNIQUES[rule["technique"]]], rule, "Saving removes its rule.")


def written_from(form: QueryDict) -> WrittenTable:
    if form.get("empty"):
        return EMPTY
    rules: dict[str, Any] = {}
    for field in form:
        kind, _, column = field.partition(":")
        if kind == "technique" and (technique := str(form[field])) in TECHNIQUES:
            given = {option.name: form.get(f"{technique}.{option.name}:{column}") for option in options_of(technique)}
            given |= {"reason": form.get(f"reason:{column}")}
            rules[column] = {"technique": technique, "allow": form.getlist(f"allow:{column}")} | {
                n: v for n, v in given.items() if v
            }
    return rules
