"""Reads a PostgreSQL source's keys in more detail than the catalogue has, since a key may bind only some rows."""

from connections.names import Place
from connections.stores.dumps.constraints import Constraints, ForeignConstraint, UniqueConstraint
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema

_NAMES = """ARRAY(SELECT attname::text FROM unnest({1}) WITH ORDINALITY listed (number, place)
    JOIN pg_attribute ON attrelid = {0} AND attnum = number ORDER BY place)"""
_INDEXES = f"""
SELECT indrelid AS relation, relname AS name,
    {_NAMES.format("indrelid", "(indkey::int2[])[0:indnkeyatts - 1]")} AS columns,
    indexprs IS NULL AND NOT indisexclusion AS is_plain, indpred IS NULL AS is_total,
    pg_get_indexdef(indexrelid) NOT LIKE '%% NULLS NOT DISTINCT%%' AS nulls_distinct
FROM pg_index JOIN pg_class c ON c.oid = indexrelid
WHERE (indisunique OR indisexclusion) AND indisvalid AND NOT relispartition AND indrelid = ANY (%s::oid[]) ORDER BY 2
"""
# One that is NOT VALID is added after the rows, so they need not pass it.
_FOREIGN_KEYS = f"""
SELECT conrelid AS relation, conname AS name, {_NAMES.format("conrelid", "conkey")} AS columns,
    confrelid AS parent, {_NAMES.format("confrelid", "confkey")} AS parent_columns,
    (confmatchtype <> 'f' OR cardinality(conkey) = 1) AND NOT to_jsonb(k) @> '{{"conperiod": true}}' AS is_plain
FROM pg_constraint k WHERE contype = 'f' AND conparentid = 0 AND convalidated
    AND conrelid = ANY (%(oids)s::oid[]) AND confrelid = ANY (%(oids)s::oid[]) ORDER BY 2
"""
_NONDETERMINISTIC = """
SELECT attrelid AS relation, attname AS name FROM pg_attribute JOIN pg_collation c ON c.oid = attcollation
WHERE NOT collisdeterministic AND attrelid = ANY (%s::oid[])
"""


def read_constraints(schema: PostgresSchema) -> Constraints:
    relations = schema.survey.relations.values()
    tables = {member.oid: relation.name for relation in relations for member in relation.members}
    roots = {relation.members[0].oid for relation in relations}
    found = Constraints()
    for row in schema.session.execute(_INDEXES, [list(tables)]):
        table = tables[row.relation]
        name = f"the key {row.name} of {table}"
        binds_all_rows = row.is_total and row.relation in roots
        if row.is_plain:
            found.unique.append(UniqueConstraint(name, table, tuple(row.columns), row.nulls_distinct, binds_all_rows))
        else:
            found.others.append(name)
    for row in schema.session.execute(_FOREIGN_KEYS, {"oids": list(tables)}):
        table = tables[row.relation]
        name = f"the foreign key {row.name} of {table}"
        if row.is_plain and row.parent in roots:
            ends = (table, tuple(row.columns), tables[row.parent], tuple(row.parent_columns))
            found.foreign.append(ForeignConstraint(name, *ends, binds_all_rows=row.relation in roots))
        else:
            found.others.append(name)
    for relation in relations:
        found.caseless |= {Place(relation.name, name) for name, base in relation.base_types.items() if base == "citext"}
    for row in schema.session.execute(_NONDETERMINISTIC, [list(roots)]):
        found.caseless.add(Place(tables[row.relation], row.name))
    return found
