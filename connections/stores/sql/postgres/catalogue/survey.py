"""Decides what of a source database a copy holds, and what stands in the way of reading it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from connections.catalogue import Catalogue, SchemaObject, Selection
from connections.stores.sql.postgres.catalogue.checks import CheckExpression, read_conditions
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS, Dependencies, NamedObject, Node, named_objects
from connections.stores.sql.postgres.catalogue.tables import Relation, read_relations, read_tables
from connections.stores.sql.postgres.server import DIALECT_NAME, LABEL, PostgresSession
from governance.errors import listing

# A foreign table would let the copy read production, and its server holds credentials.
_FOREIGN = """
SELECT tableoid, oid FROM pg_foreign_data_wrapper
UNION SELECT refclassid, refobjid FROM pg_depend WHERE classid = 'pg_foreign_data_wrapper'::regclass AND deptype = 'e'
"""
_SEQUENCES = """
SELECT c.oid, n.nspname AS schema, c.relname AS name, s.seqincrement AS step, s.seqmin AS lowest, s.seqmax AS highest,
    has_schema_privilege(n.oid, 'USAGE') AND has_sequence_privilege(s.seqrelid, 'SELECT') AS is_readable,
    c.relpersistence = 'u' AND pg_is_in_recovery() AS is_absent
FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relpersistence <> 't'
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
ORDER BY 2, 3
"""
_CHOICES = r"""
SELECT a.attrelid AS relation, a.attname AS name, e.enumlabel::text AS choice
FROM pg_attribute a JOIN pg_enum e ON e.enumtypid = a.atttypid AND e.enumsortorder = 1 WHERE NOT a.attisdropped
UNION ALL
SELECT k.conrelid, a.attname, substring(pg_get_constraintdef(k.oid) FROM $$= ANY \(+ARRAY\[\(?'?([^':,)\]]*)$$)
FROM pg_constraint k JOIN pg_attribute a ON a.attrelid = k.conrelid AND ARRAY[a.attnum] = k.conkey WHERE k.contype = 'c'
"""
_PARTITION_KEYS = """
SELECT pg_partition_root(partrelid)::oid AS relation, a.attname AS name FROM pg_partitioned_table
JOIN pg_attribute a ON a.attrelid = partrelid AND a.attnum = ANY (partattrs) WHERE partstrat <> 'h'
"""
_BODIES = "SELECT tableoid, oid, prosrc FROM pg_proc WHERE oid >= 16384"
_POLICY_ROLES = "SELECT p.tableoid, p.oid, r.rolname FROM pg_policy p JOIN pg_roles r ON r.oid = ANY (p.polroles)"


@dataclass(frozen=True)
class Survey:
    catalogue: Catalogue
    relations: dict[str, Relation]
    left_out: list[Relation]
    objects: list[NamedObject]
    excluded: set[Node]
    sequences: list[Any]
    conditions: dict[str, list[CheckExpression]]


def survey(session: PostgresSession, selected: Selection) -> Survey:
    everything = read_relations(session)
    tables = tuple(table for table in read_tables(session, everything) if table.name in selected)
    chosen = [relation for relation in everything if relation.name in selected]
    left_out = [relation for relation in everything if relation.name not in selected]
    dependencies = Dependencies(session)
    foreign = [(row[0], row[1]) for row in session.execute(_FOREIGN)]
    excluded = dependencies.with_users([*foreign, *((PG_CLASS, relation.members[0].oid) for relation in left_out)])
    named = named_objects(session)
    unneeded = _unneeded(session, dependencies, named, chosen, excluded) if left_out else set()
    lost = excluded
    excluded = excluded | unneeded
    sequences = [row for row in session.execute(_SEQUENCES) if (PG_CLASS, row.oid) not in excluded]

    objects = []
    dropped = []
    for found in named:
        if found.node not in excluded:
            optional = found.kind == "extension" and dependencies.outside_users([found.node]) <= excluded
            objects.append(SchemaObject(kind=found.kind, name=found.name, namespace=found.namespace, optional=optional))
        elif found.node in lost and found.kind not in ("table", "sequence", "trigger"):
            dropped.append(f"{found.kind} {found.name}")
    roles = sorted({row.rolname for row in session.execute(_POLICY_ROLES) if (row.tableoid, row.oid) not in excluded})
    names = {relation.members[0].oid: relation.name for relation in chosen}
    choices: dict[str, dict[str, str]] = defaultdict(dict)
    partition_keys: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for row in session.execute(_CHOICES):
        if row.relation in names and row.choice is not None:
            choices[names[row.relation]][row.name] = row.choice
    for row in session.execute(_PARTITION_KEYS):
        if row.relation in names:
            partition_keys[names[row.relation]] += (row.name,)
    conditions = read_conditions(session, chosen)
    catalogue = Catalogue(
        store=LABEL,
        dialect=DIALECT_NAME,
        has_schemas=True,
        tables=tables,
        objects=(*objects, *(SchemaObject(kind="role", name=role) for role in roles)),
        row_estimates={r.name: int(sum(member.rows for member in r.members if member.kind == "r")) for r in chosen},
        partitions=tuple(f"{member.schema}.{member.name}" for relation in chosen for member in relation.members[1:]),
        remarks={r.name: f"{len(r.members) - 1} partitions" for r in chosen if r.is_partitioned},
        unreadable={r.name: why for r in chosen if (why := _why_unreadable(session.info.user, r))},
        choices=choices,
        partition_keys=partition_keys,
        checks={name: tuple(one.check for one in found) for name, found in conditions.items()},
        problems=tuple(_problems(session.info.user, chosen, excluded, sequences)),
        warnings=(f"Not copied, because they need a table that is left out or a foreign server: {listing(dropped)}.",)
        if dropped
        else (),
    )
    relations = {relation.name: relation for relation in chosen}
    return Survey(catalogue, relations, left_out, named, excluded, sequences, conditions)


def _why_unreadable(user: str, relation: Relation) -> str:
    if relation.members[0].hides_rows:
        return (
            f"Row-level security hides rows of {relation.name} from {user}. "
            "Give that user BYPASSRLS, or copy the table empty."
        )
    if any(member.is_absent for member in relation.members):
        return f"{relation.name} is unlogged, so a replica lacks its rows. Copy the table empty, or read the primary."
    return ""


def _unneeded(
    session: PostgresSession,
    dependencies: Dependencies,
    named: list[NamedObject],
    chosen: list[Relation],
    excluded: set[Node],
) -> set[Node]:
    """Return the objects that neither use the chosen tables nor are used by them."""
    tables = {(PG_CLASS, relation.members[0].oid) for relation in chosen}
    schemas = {found.namespace for found in named if found.node in tables}
    bodies = {(row.tableoid, row.oid): row.prosrc.lower() for row in session.execute(_BODIES)}
    # Nothing records which table a free sequence numbers, or what a function's body calls.
    wanted = dependencies.with_users(tables) | {
        found.node for found in named if found.kind == "sequence" and found.namespace in schemas
    }
    needed: set[Node] = set()
    while wanted := wanted - needed - excluded:
        needed |= dependencies.with_needs(wanted, excluded)
        called = set(re.findall(r"\w+", " ".join(body for node, body in bodies.items() if node in needed)))
        wanted = {
            found.node
            for found in named
            if found.name.partition("(")[0].rpartition(".")[2].strip('"').lower() in called
        }
        wanted |= {found.node for found in named if found.kind == "extension"}
    return dependencies.with_users(found.node for found in named if found.node not in needed) - needed


def _problems(user: str, chosen: list[Relation], excluded: set[Node], sequences: list[Any]) -> Iterator[str]:
    members = [member for relation in chosen for member in relation.members]
    if denied := [f"{found.schema}.{found.name}" for found in [*members, *sequences] if not found.is_readable]:
        yield f"{user} lacks the SELECT privilege on {listing(denied)}. Grant it, or grant pg_read_all_data."
    for name, count in Counter(relation.name for relation in chosen).items():
        if count > 1:
            yield f"Two tables in different schemas are both spelt {name}. Rename one."
    for relation in chosen:
        if any(member.kind == "f" for member in relation.members):
            yield (
                f"{relation.name} has a foreign table as a partition, and those are never read. "
                "Leave it out of the job."
            )
        elif (PG_CLASS, relation.members[0].oid) in excluded:
            yield f"{relation.name} is built on a table that the job leaves out. Add that table, empty if you like."
