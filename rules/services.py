"""Changes to rulesets."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from connections.models import NAME_PATTERN, Side
from connections.names import Names
from connections.services import Name, named_connection
from governance.audit.chain import audited
from governance.edits import State, delete_input, keep_differences, record_change
from governance.errors import Problems, Refusal, collecting, refuse_if, validating
from governance.models import User
from governance.roles import Permission, require
from rules.lookups import missing_for
from rules.matching import fitting_files
from rules.models import Ruleset
from rules.references import Reference
from rules.rule import EMPTY, Rule, WrittenTable


class RulesetSpec(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    name: str = Field(pattern=NAME_PATTERN, max_length=100)
    source: str | None = None
    tables: dict[Name, Any] = {}
    """Each named table's rules replace its old ones, and None removes them. Other tables stay as they are."""
    references: list[Reference] | None = Field(
        default=None, max_length=20_000, description="If given, they replace all of the ruleset's references."
    )


@audited()
def save_ruleset(*, actor: User, spec: RulesetSpec, checks_lookups: bool = True) -> tuple[Ruleset, bool]:
    """Return the ruleset, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    ruleset = Ruleset.objects.filter(name=spec.name).first() or Ruleset(name=spec.name)
    is_new, before = not ruleset.pk, ruleset.as_policy()
    problems = Problems()
    if "source" in spec.model_fields_set:
        with collecting(problems):
            ruleset.source = named_connection(spec.source, Side.SOURCE) if spec.source else None
    given = {name: checked_table(name, written, problems) for name, written in spec.tables.items()}
    if checks_lookups:
        problems += missing_for(ruleset, {name: written for name, written in given.items() if written})
    refuse_if(problems)
    ruleset.tables = {name: written for name, written in (ruleset.tables | given).items() if written}
    old_references = ruleset.written_references
    if spec.references is not None:
        ruleset.references = [reference.as_written() for reference in dict.fromkeys(spec.references)]
    ruleset.save()
    after = ruleset.as_policy()
    changed = keep_differences(before, after, "tables")
    edited = _keep_edited_references(before, after, old_references, ruleset.written_references)
    if changed or edited:
        ruleset.versions.create(
            number=ruleset.versions.count() + 1,
            author=actor.username,
            changes={name: ruleset.tables.get(name) for name in changed},
            references=ruleset.references if edited else None,
        )
    inputs = map(ruleset.input_for, sorted({*changed, *_tables_of(edited, ruleset)}))
    return ruleset, record_change(ruleset, actor=actor, before=None if is_new else before, after=after, inputs=inputs)


@audited()
def change_references(
    *, actor: User, ruleset: Ruleset, add: Sequence[Reference] = (), remove: Sequence[Reference] = ()
) -> Ruleset:
    """Leave the other references as they are now, whatever they were when the caller read them."""
    ruleset.refresh_from_db()
    staying = [reference for reference in ruleset.written_references if reference not in remove]
    with validating():
        spec = RulesetSpec(name=ruleset.name, references=[*staying, *add])
    return save_ruleset(actor=actor, spec=spec)[0]


def _keep_edited_references(before: State, after: State, old: list[Reference], new: list[Reference]) -> list[Reference]:
    """Cut both states down to the references that came, went or changed places, and return those."""
    common = set(old) & set(new)
    old_order = [reference for reference in old if reference in common]
    new_order = [reference for reference in new if reference in common]
    untouched = {one for one, other in zip(old_order, new_order, strict=True) if one == other}
    for state, references in ((before, old), (after, new)):
        state.pop("references", None)
        if old != new:
            state["references"] = [reference.as_written() for reference in references if reference not in untouched]
    return [reference for reference in (*old, *new) if reference not in untouched]


def _tables_of(references: list[Reference], ruleset: Ruleset) -> set[str]:
    """Return both ends of each, as the reference spells them and as the rules do."""
    ends = {name for reference in references for name in (reference.table, reference.parent)}
    names = Names(ruleset.tables, ignore_case=True)
    spelt_otherwise = {names.find(end) or end for end in ends}
    patterns = {pattern for pattern in ruleset.tables if fitting_files(pattern, ends)}
    files = {file for end in ends for file in fitting_files(end, ruleset.tables)}
    return ends | spelt_otherwise | patterns | files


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


@audited()
def delete_ruleset(*, actor: User, ruleset: Ruleset) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(ruleset, actor=actor, before=ruleset.as_policy())
