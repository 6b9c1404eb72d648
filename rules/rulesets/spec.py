"""Checks a ruleset as a policy writes it."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field

from connections.names import NAME_PATTERN, Name
from governance.errors import Problems, Refusal, collecting, refuse_if
from rules.references import Reference
from rules.rule import EMPTY, Rule, WrittenTable

NO_WILDCARD = "No rule covers all other columns. Give each its own, or have discovery draft them."


class RulesetSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    source: str | None = None
    tables: dict[Name, Any] = {}
    """Each named table's rules replace its old ones, and None removes them. Other tables stay as they are."""
    references: list[Reference] | None = Field(
        default=None, max_length=20_000, description="If given, they replace all of the ruleset's references."
    )


def checked_tables(tables: Mapping[str, object]) -> dict[str, WrittenTable | None]:
    problems = Problems()
    checked = {name: checked_table(name, written, problems) for name, written in tables.items()}
    refuse_if(problems)
    return checked


def checked_table(table: str, written: object, problems: Problems) -> WrittenTable | None:
    if written is None:
        return None
    if written == EMPTY:
        return EMPTY
    if not isinstance(written, dict):
        problems.append(f"{table}: a table takes a rule for each column, or the word {EMPTY}.")
        return None
    rules = {}
    for column, rule in written.items():
        with collecting(problems, f"{table}.{column}"):
            if "\0" in column:
                raise Refusal("A name cannot hold a NUL character.")
            rules[column] = Rule.parse(rule).as_written()
    return rules
