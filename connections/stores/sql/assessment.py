"""Plans a load table by table, and says what stands in its way."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from connections.catalogue import Catalogue, Column, Table
from connections.names import Names
from connections.stores.findings import Findings
from connections.stores.loading import Load, Loading
from connections.stores.mapping import Mapped, map_tables
from connections.stores.sql.definitions import Definition, in_order, words_of
from connections.stores.sql.merging import references_of
from connections.stores.sql.reader import users_tables
from connections.stores.sql.reflection import read_tables
from connections.stores.sql.session import Session
from governance.errors import listing

_EVENTS = {
    Load.TRUNCATE: {"insert", "delete"},
    Load.APPEND: {"insert"},
    Load.UPSERT: {"insert", "update"},
    Load.UPDATE: {"update"},
}


@dataclass
class TablePlan:
    findings: Findings
    mapped: list[Mapped]
    is_whole: bool
    """The copy gets the source's own definitions."""
    present: dict[str, Table]
    replaced: dict[str, str] = field(default_factory=dict)
    """By a new table's name, that of the one that makes way for it."""
    replaced_definitions: list[Definition] = field(default_factory=list)
    sparse_keys: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    """By a new table's name, the unique keys that need an index which leaves NULLs out."""

    @property
    def new(self) -> list[Mapped]:
        return [one for one in self.mapped if one.is_new]

    @property
    def existing(self) -> list[Mapped]:
        return [one for one in self.mapped if not one.is_new]


def assess_tables(session: Session, catalogue: Catalogue, loading: Loading) -> TablePlan:
    findings, names = Findings(), users_tables(session)
    present = read_tables(session, names, names)
    is_whole = session.copies_schema and catalogue.store == session.label
    is_whole = is_whole and loading.load.rebuilds and not loading.renames
    mapped = map_tables(
        catalogue,
        loading,
        present,
        findings,
        default_schema=session.default_schema,
        new_column=(lambda column, _: column) if is_whole else _typing(session, catalogue),
        ignores_case=session.ignores_case,
        is_whole=is_whole,
    )
    plan = TablePlan(findings, mapped, is_whole, {name: one.table for name, one in present.items()})
    if loading.target_schema and not session.default_schema:
        findings.problems.append(f"The address names the place in {session.label}. Remove target_schema.")
    _check_names(session, plan)
    if keyless := [one.name for one in plan.new if session.lacks_key(one)]:
        findings.problems.append(
            f"The target takes no table without a primary key, and {listing(keyless)} would have none. Create these "
            "there with a key of their own and load with truncate, or turn that demand off in the target."
        )
    if session.nulls_collide and catalogue.store != session.label:
        _spare_nulls(plan)
    definitions = session.definitions()
    _check_replaced(session, plan, catalogue, definitions, loading.load)
    _check_existing(plan, definitions, loading.load)
    kinds = {found.kind for found in catalogue.objects if is_whole} | ({"table"} if plan.new else set())
    if loading.follow:
        triggers = [(one.name, one.table) for one in definitions if one.kind == "trigger"]
        findings.problems += trigger_problems(session, triggers, [one.name for one in plan.existing])
        if left := [found.name for found in catalogue.objects if is_whole and found.kind == "trigger"]:
            findings.warnings.append(f"Triggers are not copied, since they would apply changes twice: {listing(left)}.")
        kinds.discard("trigger")
    session.check_target([one.name for one in plan.existing], kinds, loading.load, findings)
    return plan


def trigger_problems(session: Session, triggers: Iterable[tuple[str, str]], followed: Iterable[str]) -> Iterator[str]:
    """No session of these databases can hold triggers back."""
    tables = Names(followed, ignore_case=session.ignores_case)
    if dropping := [f"DROP TRIGGER {session.quote(name)};" for name, table in triggers if tables.find(table)]:
        yield f"Triggers in the target would apply changes twice. Run there: {' '.join(dropping)}"


def _typing(session: Session, catalogue: Catalogue) -> Callable[[Column, Table], Column]:
    tables = {table.name: table for table in catalogue.tables}

    def referred_to(column: Column, table: Table, depth: int = 0) -> Column:
        """Most databases want both ends of a foreign key to have one type."""
        for key in table.foreign_keys:
            if column.name in key.columns and (parent := tables.get(key.parent)) and depth < len(tables):
                name = key.parent_columns[key.columns.index(column.name)]
                return referred_to(next((c for c in parent.columns if c.name == name), column), parent, depth + 1)
        return column

    def new_column(column: Column, table: Table) -> Column:
        keys = [key.columns for key in table.unique_keys if not key.partial] + [k.columns for k in table.foreign_keys]
        spelling = column.type
        if catalogue.store != session.label:
            is_keyed = any(column.name in key for key in keys)
            spelling = session.types.type_for(referred_to(column, table), is_keyed=is_keyed)
        nullable = column.nullable and column.name not in table.primary_key
        return Column(name=column.name, type=spelling, nullable=nullable, **session.column_type(spelling).model_dump())

    return new_column


def _spare_nulls(plan: TablePlan) -> None:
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


def _check_names(session: Session, plan: TablePlan) -> None:
    names = [name for one in plan.new for name in (session.split(one.name)[1], *one.columns)]
    if long := [name for name in names if len(name) > session.longest_name]:
        plan.findings.problems.append(
            f"{session.label} takes names of {session.longest_name} characters. Map these to shorter ones: "
            f"{listing(long)}."
        )
    if own := [one.name for one in plan.new if session.is_maskgovs(one.name)]:
        plan.findings.problems.append(f"maskgov needs the name {listing(own)}. Name another in target_tables.")


def _check_replaced(
    session: Session, plan: TablePlan, catalogue: Catalogue, definitions: list[Definition], load: Load
) -> None:
    tables, findings = Names(plan.present, ignore_case=session.ignores_case), plan.findings
    plan.replaced = {one.name: found for one in plan.new if (found := tables.find(one.name))}
    going = {name.lower() for name in plan.replaced.values()}
    coming = {(found.kind, found.name.lower()) for found in catalogue.objects if plan.is_whole}
    attached = [one for one in definitions if one.kind in ("index", "trigger")]
    named = [one for one in definitions if (one.kind, one.name.lower()) in coming]
    views = {one.name.lower() for one in named if one.kind == "view"}
    in_the_way = [one for one in named if one in attached and one.table.lower() not in going | views]
    new = {one.name.lower() for one in plan.new}
    in_the_way += [one for one in definitions if one.kind == "view" and one.name.lower() in new]
    if in_the_way:
        findings.problems.append(
            f"The copy needs the names of the target's {listing(map(str, in_the_way))}. Drop or rename these there."
        )
    if free := [one for one in named if one not in attached]:
        findings.note_existing([*map(str, free)], load, place="database")
    plan.replaced_definitions = in_order(named)
    if load != Load.REPLACE:
        return
    gone = {session.split(name)[1] for name in going} | views
    dependants = [
        f"table {name}"
        for name, table in plan.present.items()
        if name.lower() not in going and any(key.parent in plan.replaced.values() for key in table.foreign_keys)
    ]
    dependants += [
        str(one)
        for one in definitions
        if one.kind in ("view", "virtual table") and one not in named
        if gone & (words_of(one.sql, qualified=bool(session.default_schema)) | {one.table.lower()})
    ]
    if dependants:
        findings.note_dependants(dependants)


def _check_existing(plan: TablePlan, definitions: list[Definition], load: Load) -> None:
    if not (loaded := {one.name for one in plan.existing}):
        return
    findings, folded = plan.findings, {name.lower() for name in loaded}
    findings.triggers = sorted(
        f"{one.name} on {one.table}"
        for one in definitions
        if one.kind == "trigger" and one.table.lower() in folded and (not one.sql or one.uses & _EVENTS[load])
    )
    outside = [table for name, table in plan.present.items() if name not in loaded]
    referring = [table.name for table in outside if any(key.parent in loaded for key in table.foreign_keys)]
    findings.note_referring(referring, referring if load == Load.TRUNCATE else [], load)
    if load == Load.TRUNCATE:
        findings.warnings.append(f"The run removes every row that the target has now in {listing(sorted(loaded))}.")
