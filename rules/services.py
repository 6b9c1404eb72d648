"""Changes to rulesets."""

from typing import Any

from pydantic import BaseModel, Field

from connections.models import NAME_PATTERN, Side
from connections.services import Name, named_connection
from governance.audit.chain import audited
from governance.edits import delete_input, keep_differences, record_change
from governance.errors import Refusal, collecting, refuse_if
from governance.models import User
from governance.roles import Permission, require
from rules.models import Ruleset
from rules.rule import EMPTY, Rule, WrittenTable


class RulesetSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    source: str | None = None
    tables: dict[Name, Any] = {}
    """Each named table's rules replace its old ones, and None removes them. Other tables stay as they are."""


@audited()
def save_ruleset(*, actor: User, spec: RulesetSpec) -> tuple[Ruleset, bool]:
    """Return the ruleset, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    ruleset = Ruleset.objects.filter(name=spec.name).first() or Ruleset(name=spec.name)
    is_new, before = not ruleset.pk, ruleset.as_policy()
    problems: list[str] = []
    if "source" in spec.model_fields_set:
        with collecting(problems):
            ruleset.source = named_connection(spec.source, Side.SOURCE) if spec.source else None
    given = {name: checked_table(name, written, problems) for name, written in spec.tables.items()}
    refuse_if(problems)
    ruleset.tables = {name: written for name, written in (ruleset.tables | given).items() if written}
    ruleset.save()
    after = ruleset.as_policy()
    changed = keep_differences(before, after, "tables")
    if changed:
        changes = {name: ruleset.tables.get(name) for name in changed}
        ruleset.versions.create(number=ruleset.versions.count() + 1, author=actor.username, changes=changes)
    inputs = map(ruleset.input_for, changed)
    return ruleset, record_change(ruleset, actor=actor, before=None if is_new else before, after=after, inputs=inputs)


def checked_table(table: str, written: object, problems: list[str]) -> WrittenTable | None:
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


@audited()
def delete_ruleset(*, actor: User, ruleset: Ruleset) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(ruleset, actor=actor, before=ruleset.as_policy())
