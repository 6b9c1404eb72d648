"""Saves, edits, restores and deletes rulesets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from connections.catalogue import Table
from connections.models import Inventory, Side
from connections.names import Names
from connections.services import named_connection
from governance.audit.chain import audited, record
from governance.edits import State, delete_input, keep_differences, record_change
from governance.errors import Problems, Refusal, collecting, refuse_if, validating
from governance.models import User
from governance.roles import Permission, require
from rules.models import Ruleset
from rules.references import Reference
from rules.resolution.matching import fitting_files
from rules.rule import EMPTY, WrittenTable
from rules.rulesets.confirmation import replaced, require_confirmation, weakened
from rules.rulesets.lookups import missing_for
from rules.rulesets.spec import NO_WILDCARD, RulesetSpec, checked_table, checked_tables
from rules.rulesets.versions import differences, reference_differences, references_at, tables_at


@audited()
def save_ruleset(*, actor: User, spec: RulesetSpec, checks_lookups: bool = True) -> tuple[Ruleset, bool]:
    """Return the ruleset, and whether anything changed."""
    require(actor, Permission.EDIT_SETUP)
    ruleset = Ruleset.objects.filter(name=spec.name).first() or Ruleset(name=spec.name)
    is_new = not ruleset.pk
    before = ruleset.as_policy()
    problems = Problems()
    if "source" in spec.model_fields_set:
        with collecting(problems):
            ruleset.source = named_connection(spec.source, Side.SOURCE) if spec.source else None
    given = {name: checked_table(name, written, problems) for name, written in spec.tables.items()}
    problems += _wildcards(ruleset, given)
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


def _wildcards(ruleset: Ruleset, given: Mapping[str, WrittenTable | None]) -> Iterator[str]:
    """People write * to mean all other columns. It is let through only where a column really has that name."""
    starred = [
        name
        for name, rules in given.items()
        if isinstance(rules, dict) and "*" in rules and "*" not in ruleset.tables.get(name, {})
    ]
    inventory = Inventory.objects.filter(connection=ruleset.source).first() if starred and ruleset.source else None
    tables = inventory.catalogue.tables if inventory else ()
    real = {table.name for table in tables if any(column.name == "*" for column in table.columns)}
    for name in starred:
        if name not in real:
            yield f"{name}.*: {NO_WILDCARD} If a column is really named *, test the ruleset's source first."


@audited()
def change_table(*, actor: User, ruleset: Ruleset, table: str, written: object, confirmed: str = "") -> Ruleset:
    """Replace one table's rules. None removes them."""
    require(actor, Permission.EDIT_SETUP)
    ruleset.refresh_from_db()
    with validating():
        spec = RulesetSpec(name=ruleset.name, tables={table: written})
    require_confirmation(weakened(ruleset.tables, checked_tables(spec.tables)), confirmed)
    return save_ruleset(actor=actor, spec=spec)[0]


@audited()
def restore_version(*, actor: User, ruleset: Ruleset, number: int, confirmed: str = "") -> Ruleset:
    """Save the rules and references of an earlier version as a new one, unless they are the present ones."""
    require(actor, Permission.EDIT_SETUP)
    ruleset.refresh_from_db()
    changes = differences(ruleset, ruleset.versions.count(), number)
    if not changes:
        return ruleset
    require_confirmation(changes, confirmed)
    tables = dict.fromkeys(ruleset.tables) | tables_at(ruleset, number)
    spec = RulesetSpec(name=ruleset.name, tables=tables, references=references_at(ruleset, number))
    ruleset, _ = save_ruleset(actor=actor, spec=spec)
    record("ruleset.restored", actor=actor, subject=ruleset, version=number)
    return ruleset


@audited()
def move_rules(*, actor: User, ruleset: Ruleset, moves: Mapping[str, Table], confirmed: str = "") -> Ruleset:
    """Give the rules and references of each named table to a table of the source, in its spelling of the columns."""
    require(actor, Permission.EDIT_SETUP)
    ruleset.refresh_from_db()
    moves = {old: table for old, table in moves.items() if old in ruleset.tables and old != table.name}
    if not moves:
        raise Refusal("Name the source's table for at least one of the tables that it lacks.")
    if len({table.name for table in moves.values()}) < len(moves):
        raise Refusal("Two tables' rules cannot move to one table. Choose one of them.")
    moved = {
        table.name: _moved(ruleset.tables[old], table, ruleset.tables.get(table.name, {}))
        for old, table in moves.items()
    }
    require_confirmation(replaced(ruleset.tables, moved), confirmed)
    with validating():
        references = [_moved_reference(reference, moves) for reference in ruleset.written_references]
        spec = RulesetSpec(name=ruleset.name, tables=dict.fromkeys(moves) | moved, references=references)
    return save_ruleset(actor=actor, spec=spec)[0]


def _spelt_as_in(table: Table, columns: Iterable[str]) -> list[str]:
    names = Names((column.name for column in table.columns), ignore_case=True)
    return [names.find(column) or column for column in columns]


def _moved(written: WrittenTable, table: Table, present: WrittenTable) -> WrittenTable:
    if written == EMPTY:
        return EMPTY
    rules = dict(zip(_spelt_as_in(table, written), written.values(), strict=True))
    if len(rules) < len(written):
        raise Refusal(f"Two of the rules for {table.name} name one column, under different spellings. Remove one.")
    return rules if present == EMPTY else present | rules


def _moved_reference(reference: Reference, moves: Mapping[str, Table]) -> Reference:
    written = reference.as_written()
    for end, columns in (("table", "columns"), ("parent", "parent_columns")):
        if table := moves.get(written[end]):
            written |= {end: table.name, columns: _spelt_as_in(table, written[columns])}
    return Reference.model_validate(written)


@audited()
def change_references(
    *,
    actor: User,
    ruleset: Ruleset,
    add: Sequence[Reference] = (),
    remove: Sequence[Reference] = (),
    confirmed: str = "",
) -> Ruleset:
    """Add and remove references. The others stay as they are stored now, even if the caller read older ones."""
    require(actor, Permission.EDIT_SETUP)
    ruleset.refresh_from_db()
    staying = [reference for reference in ruleset.written_references if reference not in remove]
    require_confirmation(reference_differences(ruleset.written_references, staying), confirmed)
    with validating():
        spec = RulesetSpec(name=ruleset.name, references=[*staying, *add])
    return save_ruleset(actor=actor, spec=spec)[0]


def _keep_edited_references(before: State, after: State, old: list[Reference], new: list[Reference]) -> list[Reference]:
    """Cut both states down to the references that were added, removed or reordered, and return those."""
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
    """Return the tables at both ends of the references, as the references spell them and as the rules do."""
    ends = {name for reference in references for name in (reference.table, reference.parent)}
    names = Names(ruleset.tables, ignore_case=True)
    spelt_otherwise = {names.find(end) or end for end in ends}
    patterns = {pattern for pattern in ruleset.tables if fitting_files(pattern, ends)}
    files = {file for end in ends for file in fitting_files(end, ruleset.tables)}
    return ends | spelt_otherwise | patterns | files


@audited()
def delete_ruleset(*, actor: User, ruleset: Ruleset) -> None:
    require(actor, Permission.EDIT_SETUP)
    delete_input(ruleset, actor=actor, before=ruleset.as_policy())
