"""Plans a load table by table, and says what stands in its way."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from connections.catalogue import Catalogue, Column, Table
from connections.names import Names
from connections.stores.findings import Findings
from connections.stores.loading import Load, Loading
from connections.stores.mapping import map_tables
from connections.stores.sql.definitions import in_order
from connections.stores.sql.dialect import Dialect
from connections.stores.sql.keys import references_of
from connections.stores.sql.table_plan import TablePlan
from governance.errors import listing


def assess_tables(dialect: Dialect, catalogue: Catalogue, loading: Loading) -> TablePlan:
    plan = _map(dialect, catalogue, loading)
    if loading.target_schema and not dialect.default_schema:
        plan.findings.problems.append(f"The address names the place in {dialect.label}. Remove target_schema.")
    _check_new(dialect, plan)
    if dialect.nulls_collide and not plan.is_native:
        _split_off_nullable_keys(plan)
    _check_replaced(dialect, plan, catalogue)
    if plan.existing:
        _check_existing(dialect, plan)
    if loading.follow:
        _check_followed(dialect, plan, catalogue)
    dialect.check_target(plan)
    return plan


def trigger_problems(dialect: Dialect, followed: Iterable[str]) -> Iterator[str]:
    """The source's own triggers have fired already, and their changes arrive with the others."""
    tables = Names(followed, ignore_case=dialect.ignores_case)
    if remedies := [remedy for table, remedy in dialect.stream_triggers() if tables.find(table)]:
        yield f"Triggers in the target would apply changes twice. Run there: {' '.join(remedies)}"


def _map(dialect: Dialect, catalogue: Catalogue, loading: Loading) -> TablePlan:
    findings = Findings()
    present = dialect.present_tables()
    is_native = catalogue.dialect == dialect.dialect_name
    is_whole = is_native and dialect.copies_schema and loading.load.rebuilds and not loading.renames
    sources = {table.name: table for table in catalogue.tables}
    mapped = map_tables(
        catalogue,
        loading,
        present,
        findings,
        default_schema=dialect.default_schema,
        new_column=(lambda column, _: column) if is_whole else partial(_new_column, dialect, sources, is_native),
        ignores_case=dialect.ignores_case,
        is_whole=is_whole,
    )
    tables = {name: one.table for name, one in present.items()}
    plan = TablePlan(findings, loading.load, mapped, is_native, is_whole, tables, dialect.definitions())
    if is_whole:
        plan.created_kinds = {found.kind for found in catalogue.objects}
    if plan.new:
        plan.created_kinds.add("table")
    return plan


def _new_column(
    dialect: Dialect, sources: Mapping[str, Table], is_native: bool, column: Column, table: Table
) -> Column:
    keys = [key.columns for key in table.unique_keys if not key.partial]
    keys += [key.columns for key in table.foreign_keys]
    # Most databases want both ends of a foreign key to have one type.
    like = column if is_native else _referred_to(column, table, sources)
    typed = dialect.new_column(like, is_native=is_native, is_keyed=any(column.name in key for key in keys))
    nullable = column.nullable and column.name not in table.primary_key
    return typed.model_copy(update={"nullable": nullable, "generated_from": None})


def _referred_to(column: Column, table: Table, sources: Mapping[str, Table]) -> Column:
    """Return the column at the end of a chain of foreign keys, which may be a ring."""
    for _ in sources:
        key = next((key for key in table.foreign_keys if column.name in key.columns and key.parent in sources), None)
        if not key:
            break
        table = sources[key.parent]
        name = key.parent_columns[key.columns.index(column.name)]
        column = next((other for other in table.columns if other.name == name), column)
    return column


def _check_new(dialect: Dialect, plan: TablePlan) -> None:
    problems = plan.findings.problems
    names = [name for one in plan.new for name in (*dialect.split(one.name), *one.columns) if name]
    if long := [name for name in names if _length(dialect, name) > dialect.longest_name]:
        problems.append(
            f"{dialect.label} takes names of {dialect.longest_name} {dialect.name_unit}. Map these to shorter ones: "
            f"{listing(long)}."
        )
    if own := [one.name for one in plan.new if dialect.is_maskgovs(one.name)]:
        problems.append(f"maskgov needs the name {listing(own)}. Name another in target_tables.")
    if keyless := [one.name for one in plan.new if dialect.lacks_key(one)]:
        problems.append(
            f"The target takes no table without a primary key, and {listing(keyless)} would have none. Create these "
            "there with a key of their own and load with truncate, or turn that demand off in the target."
        )


def _length(dialect: Dialect, name: str) -> int:
    return len(name.encode()) if dialect.name_unit == "bytes" else len(name)


def _split_off_nullable_keys(plan: TablePlan) -> None:
    """Take the unique keys that may have NULLs out of the new tables' constraints."""
    by_source = {one.source.name: one for one in plan.mapped}
    references = {one.name: references_of(one, by_source) for one in plan.new}
    for one in plan.new:
        nullable = {name for name, column in one.pairs.items() if column.nullable}
        whole = [key for key in one.source.unique_keys if not key.partial and not key.primary and key.nulls_distinct]
        sparse = [key for key in whole if nullable & set(key.columns)]
        plan.sparse_keys[one.name] = [names for key in sparse if (names := one.renamed(key.columns))]
        others = tuple(key for key in one.source.unique_keys if key not in sparse)
        one.source = one.source.model_copy(update={"unique_keys": others})
    if lost := [one.name for one in plan.new if references_of(one, by_source) != references[one.name]]:
        plan.findings.warnings.append(
            f"The target cannot refer to a unique key that may have NULLs, so {listing(lost)} get no such foreign key."
        )


def _check_replaced(dialect: Dialect, plan: TablePlan, catalogue: Catalogue) -> None:
    tables = Names(plan.present, ignore_case=dialect.ignores_case)
    plan.replaced = {one.name: found for one in plan.new if (found := tables.find(one.name))}
    _check_definitions(plan, catalogue)
    if plan.load == Load.REPLACE and (dependants := dialect.dependants(plan)):
        plan.findings.note_dependants(dependants)


def _check_definitions(plan: TablePlan, catalogue: Catalogue) -> None:
    """Find the target's definitions whose names the copy needs. An index or a trigger goes only with its table."""
    coming = {(found.kind, found.name.lower()) for found in catalogue.objects if plan.is_whole}
    namesakes = [one for one in plan.definitions if (one.kind, one.name.lower()) in coming]
    attached = [one for one in namesakes if one.kind in ("index", "trigger")]
    going = {name.lower() for name in plan.replaced.values()}
    going |= {one.name.lower() for one in namesakes if one.kind == "view"}
    new_tables = {one.name.lower() for one in plan.new}
    in_the_way = [one for one in attached if one.table.lower() not in going]
    in_the_way += [one for one in plan.definitions if one.kind == "view" and one.name.lower() in new_tables]
    if in_the_way:
        plan.findings.problems.append(
            f"The copy needs the names of the target's {listing(map(str, in_the_way))}. Drop or rename these there."
        )
    if free := [str(one) for one in namesakes if one not in attached]:
        plan.findings.note_existing(free, plan.load, place="database")
    plan.replaced_definitions = in_order(namesakes)


def _check_existing(dialect: Dialect, plan: TablePlan) -> None:
    findings = plan.findings
    loaded = {one.name: one for one in plan.existing}
    findings.triggers = dialect.fired_triggers(plan)
    referring = set[str]()
    harmed = set[str]()
    for key in dialect.inbound_keys(plan):
        referring.add(key.table)
        may_change = plan.load.matches_rows and not set(key.parent_columns) <= set(loaded[key.parent].match_on)
        if plan.load == Load.TRUNCATE or (may_change and key.follows_updates):
            harmed.add(key.table)
    findings.note_referring(sorted(referring), sorted(harmed), plan.load)
    if plan.load == Load.TRUNCATE:
        findings.warnings.append(f"The run removes every row that the target has now in {listing(sorted(loaded))}.")


def _check_followed(dialect: Dialect, plan: TablePlan, catalogue: Catalogue) -> None:
    if plan.existing:
        plan.findings.problems += trigger_problems(dialect, [one.name for one in plan.existing])
    if left := [found.name for found in catalogue.objects if plan.is_whole and found.kind == "trigger"]:
        plan.findings.warnings.append(
            f"Triggers are not copied, since they would apply changes twice: {listing(left)}."
        )
    plan.created_kinds.discard("trigger")
