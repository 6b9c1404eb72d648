"""What a source's definitions need of the target's server, so that the plan can say it and not the run."""

from collections.abc import Iterator

from connections.catalogue import Catalogue, Requirements
from connections.stores.sql.postgres.catalogue.extension_rows import keys_in, lacking, read_configuration
from connections.stores.sql.postgres.catalogue.objects import Node
from connections.stores.sql.postgres.server import PostgresSession, major_version
from governance.errors import listing

_EXTENSIONS = "SELECT quote_ident(extname), extnamespace::regnamespace::text AS schema FROM pg_extension"
# Through JSON, a column that an older catalogue lacks is merely null.
_DEFINITIONS = """
WITH definition (catalogue, id, part, entry, tree) AS (
    SELECT tableoid, oid, 0, to_jsonb(k) - 'conbin', conbin::text FROM pg_constraint k WHERE oid >= 16384
    UNION ALL SELECT 'pg_class'::regclass, indexrelid, 0, to_jsonb(i) - '{indexprs, indpred}'::text[],
        concat(indexprs, indpred) FROM pg_index i WHERE indexrelid >= 16384
    UNION ALL SELECT 'pg_class'::regclass, adrelid, adnum, '{}', adbin::text FROM pg_attrdef WHERE oid >= 16384
    UNION ALL SELECT 'pg_class'::regclass, ev_class, 0, '{}', ev_action::text FROM pg_rewrite WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, 0, '{}', concat(polqual, polwithcheck) FROM pg_policy
    UNION ALL SELECT tableoid, oid, 0, '{"has_body": true}', to_jsonb(p) ->> 'prosqlbody' FROM pg_proc p
        WHERE oid >= 16384 AND prosrc = ''
    UNION ALL SELECT tableoid, oid, 0,
        jsonb_build_object('options', reloptions, 'storage', concat(relkind, relpersistence)), '' FROM pg_class
        WHERE oid >= 16384 AND relkind IN ('v', 'S') AND relpersistence <> 't'
    UNION ALL SELECT 'pg_class'::regclass, attrelid, attnum, to_jsonb(a) || jsonb_build_object('typtype', typtype), ''
        FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid JOIN pg_class c ON c.oid = attrelid
        WHERE attrelid >= 16384 AND attnum > 0 AND relkind IN ('r', 'p') AND relpersistence <> 't'
          AND (typtype = 'm' OR attgenerated = 'v' OR IS_COMPRESSED)
), needs AS MATERIALIZED (
    SELECT catalogue, id, part, ARRAY(
        SELECT version || ' ' || construct FROM (VALUES
            (14, 'an SQL-standard body', entry @> '{"has_body": true}' AND tree <> ''),
            (14, 'a multirange', entry @> '{"typtype": "m"}'),
            (14, 'COMPRESSION', entry ->> 'attcompression' <> ''),
            (15, 'NULLS NOT DISTINCT', entry @> '{"indnullsnotdistinct": true}'),
            (15, 'a list of columns after ON DELETE', entry ->> 'confdelsetcols' IS NOT NULL),
            (15, 'security_invoker', entry ->> 'options' LIKE '%security_invoker%'),
            (15, 'UNLOGGED', entry @> '{"storage": "Su"}'),
            (16, 'SQL/JSON', tree LIKE '%{JSONCONSTRUCTOREXPR %' OR tree LIKE '%{JSONISPREDICATE %'),
            (17, 'an SQL/JSON query', tree LIKE '%{JSONEXPR %'),
            (18, 'a virtual column', entry @> '{"attgenerated": "v"}'),
            (18, 'WITHOUT OVERLAPS or PERIOD', entry @> '{"conperiod": true}'),
            (18, 'NOT ENFORCED', entry @> '{"conenforced": false}'),
            (18, 'NOT NULL that is NOT VALID', entry @> '{"contype": "n", "convalidated": false}'),
            (18, 'NOT NULL that is NO INHERIT', entry @> '{"contype": "n", "connoinherit": true}')
        ) newer (version, construct, is_used) WHERE is_used) AS constructs,
        ARRAY(
            SELECT proname::text FROM unnest('{":funcid ", ":aggfnoid ", ":winfnoid "}'::text[]) field,
                unnest((string_to_array(tree, field))[2:]) rest JOIN pg_proc p ON p.oid = split_part(rest, ' ', 1)::oid
            WHERE p.oid < 16384
        ) AS functions
    FROM definition WHERE (catalogue, id) NOT IN (SELECT classid, objid FROM pg_depend WHERE deptype = 'e')
)
SELECT catalogue, id, constructs, functions, o.type || ' ' || o.identity AS name
FROM needs, pg_identify_object(catalogue, id, part) o WHERE constructs <> '{}' OR functions <> '{}' ORDER BY name
"""
_UNKNOWN = "SELECT name FROM unnest(%s::name[]) name WHERE NOT EXISTS (SELECT FROM pg_proc WHERE proname = name)"


def read_requirements(source: PostgresSession, catalogue: Catalogue, excluded: set[Node]) -> Requirements:
    versions: dict[str, int] = {}
    functions: dict[str, str] = {}
    is_compressed = "attcompression <> ''" if major_version(source) >= 14 else "false"
    for row in source.execute(_DEFINITIONS.replace("IS_COMPRESSED", is_compressed).encode()):
        if (row.catalogue, row.id) in excluded:
            continue
        for version, construct in (found.split(" ", 1) for found in row.constructs):
            versions[f"{construct} in {row.name}"] = int(version)
        functions |= dict.fromkeys(row.functions, row.name)
    return Requirements(
        extension_schemas=dict(source.execute(_EXTENSIONS).fetchall()),
        versions=versions,
        functions=functions,
        configuration=keys_in(read_configuration(source, catalogue)),
    )


def unmet_requirements(target: PostgresSession, catalogue: Catalogue) -> Iterator[str]:
    needs = catalogue.requirements
    version = major_version(target)
    newer = [construct for construct, oldest in needs.versions.items() if oldest > version]
    newer += [f"{name}() in {needs.functions[name]}" for [name] in target.execute(_UNKNOWN, [list(needs.functions)])]
    if newer:
        yield (
            f"The target is PostgreSQL {version}, which does not know {listing(newer)}. Use a target as new as the "
            "source, leave those tables out, or give the job a target_schema to copy only columns and keys."
        )
    used = {found.name for found in catalogue.objects if found.kind == "extension" and not found.optional}
    for name, schema in target.execute(_EXTENSIONS).fetchall():
        wanted = needs.extension_schemas.get(name, schema)
        if name in used and wanted != schema:
            yield (
                f"The copy's definitions look for the extension {name} in the schema {wanted}, but the target has it "
                f"in {schema}. Drop it there, or run: ALTER EXTENSION {name} SET SCHEMA {wanted};"
            )
    user = target.info.user
    for table in lacking(target, needs.configuration):
        if not (table.is_readable and table.is_writable):
            yield f"The copy adds rows to {table.quoted}. Run: GRANT SELECT, INSERT ON {table.quoted} TO {user};"
