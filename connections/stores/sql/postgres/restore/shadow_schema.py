"""Which of a dump's statements build tables and their indexes, respelt for schemas that nobody uses."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.catalogue.objects import PG_CLASS
from connections.stores.sql.postgres.catalogue.schema_dump import DumpEntry
from connections.stores.sql.postgres.server import PostgresSession

_NAME = r'(?:[a-z_][a-z0-9_]*|"(?:[^"]|"")*")'
# pg_dump spells every name in full. In a table's definition, only a schema's name comes before a dot.
_TOKEN = re.compile(
    rf"""--[^\n]*|(?P<tag>\$\w*\$).*?(?P=tag)|'(?P<text>(?:[^']|'')*)'(?P<cast>::reg)?"""
    rf"""|(?P<schema>{_NAME})(?P<name>\.{_NAME})?|\w+""",
    re.DOTALL,
)
_ROWS = {"TABLE", "TABLE ATTACH"}
_KEYS = {"INDEX", "INDEX ATTACH", "CONSTRAINT", "CHECK CONSTRAINT", "FK CONSTRAINT"}
_MOVABLE = {"TYPE", "DOMAIN", "SEQUENCE", "FUNCTION", "COLLATION"}
_IMMOVABLE = re.compile(r" AS RANGE \(|BEGIN ATOMIC|^    RETURN |default_table_access_method = (?!heap;)", re.MULTILINE)
_OF_EXTENSIONS = """
SELECT identity FROM pg_depend, pg_identify_object(classid, objid, 0) WHERE deptype = 'e' AND schema IS NOT NULL
"""
# Those that loading a row or building an index calls.
_CALLED = """
SELECT p.tableoid, p.oid, p.prosrc FROM pg_proc p JOIN pg_depend d ON (d.refclassid, d.refobjid) = (p.tableoid, p.oid)
LEFT JOIN pg_attrdef f ON (f.tableoid, f.oid) = (d.classid, d.objid)
LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (f.adrelid, f.adnum)
WHERE p.oid >= 16384 AND (d.classid IN ('pg_class'::regclass, 'pg_constraint'::regclass) OR a.attgenerated <> '')
"""


@dataclass(frozen=True)
class Respelling:
    schemas: Mapping[str, str]
    """The shadow of each schema, which is spelt as the server quotes it."""
    but_not: frozenset[str]

    def __call__(self, text: str) -> str:
        return _TOKEN.sub(self._token, text)

    def _token(self, found: re.Match[str]) -> str:
        if found["cast"]:
            return "'" + self(found["text"].replace("''", "'")).replace("'", "''") + "'::reg"
        if found["name"] and found["schema"] in self.schemas and found[0] not in self.but_not:
            return self.schemas[found["schema"]] + found["name"]
        return found[0]


@dataclass(frozen=True)
class ShadowSchema:
    respell: Respelling
    tables: list[DumpEntry]
    """The tables, with the types and functions that they need."""
    indexes: dict[str, list[DumpEntry]]
    """The indexes and keys of each table."""
    references: list[tuple[DumpEntry, set[str]]]
    """The foreign keys, each with the tables that it joins."""
    rest: list[DumpEntry]
    """What is made under its real name, in the swap."""


def shadow_schema_of(
    source: PostgresSchema, entries: list[DumpEntry], prefix: str, kept: set[str]
) -> ShadowSchema | None:
    """Return None if the tables need something that works only under its real name. The target supplies `kept`."""
    by_id = {entry.id: entry for entry in entries}
    wanted = _with_needs((entry for entry in entries if entry.kind in _ROWS | _KEYS), by_id)
    shadowed = [entry for entry in entries if entry.id in wanted and entry.kind != "SCHEMA"]
    if any(entry.kind not in _ROWS | _KEYS | _MOVABLE or _IMMOVABLE.search(entry.sql) for entry in shadowed):
        return None
    types = (name for relation in source.survey.relations.values() for name in relation.base_types.values())
    if any(name.startswith("reg") for name in types) or _call_by_name(source.session, shadowed, entries):
        return None
    spelt = source.quoted_schemas
    schemas = sorted({spelt.get(entry.schema, "") for entry in shadowed})
    if "" in schemas:  # pg_dump's headings do not spell every name as it is
        return None
    others = (re.match(rf"{_NAME}\.{_NAME}", row[0]) for row in source.session.execute(_OF_EXTENSIONS))
    respell = Respelling(
        {schema: f"{prefix}_{number}" for number, schema in enumerate(schemas)},
        frozenset(found[0] for found in others if found) | kept,
    )
    indexes, references = _by_table(source, shadowed)
    rest = [entry for entry in entries if entry.id not in wanted or entry.kind == "SCHEMA"]
    return ShadowSchema(respell, [entry for entry in shadowed if not entry.after_rows], indexes, references, rest)


def _with_needs(entries: Iterable[DumpEntry], by_id: Mapping[int, DumpEntry]) -> set[int]:
    found = set()
    waiting = [entry.id for entry in entries]
    while waiting:
        number = waiting.pop()
        if number not in found and number in by_id:
            found.add(number)
            waiting += by_id[number].needs
    return found


def _call_by_name(source: PostgresSession, shadowed: list[DumpEntry], entries: list[DumpEntry]) -> bool:
    """A function's body is text, in which names are looked up when it runs."""
    functions = {entry.node for entry in shadowed if entry.kind == "FUNCTION"}
    bodies = (
        [row.prosrc for row in source.execute(_CALLED) if (row.tableoid, row.oid) in functions] if functions else []
    )
    names = {entry.name.partition("(")[0].lower() for entry in entries if entry.kind != "SCHEMA" and entry.node[1]}
    return any('"' in body or not names.isdisjoint(re.findall(r"\w+", body.lower())) for body in bodies)


def _by_table(
    source: PostgresSchema, shadowed: list[DumpEntry]
) -> tuple[dict[str, list[DumpEntry]], list[tuple[DumpEntry, set[str]]]]:
    roots = {(PG_CLASS, m.oid): name for name, relation in source.survey.relations.items() for m in relation.members}
    tables = {entry.id: {roots[entry.node]} for entry in shadowed if entry.node in roots}
    indexes = defaultdict(list)
    references = []
    for entry in (entry for entry in shadowed if entry.after_rows):
        tables[entry.id] = on = set().union(*(tables.get(number, set()) for number in entry.needs))
        if entry.kind == "FK CONSTRAINT" or len(on) != 1:
            references.append((entry, on))
        else:
            indexes[next(iter(on))].append(entry)
    return indexes, references
