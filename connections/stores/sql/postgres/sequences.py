"""Sets each sequence of the copy so that it gives only unused numbers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import polars as pl
from psycopg import ProgrammingError, sql

from connections.catalogue import Counter, Counters
from connections.stores.sql.postgres.quoting import quoted_table
from connections.stores.sql.postgres.server import PostgresSession, first_rows, value_of
from governance.errors import listing

# The whole-number columns that own a sequence, or take their default from one.
_COLUMNS = """
WITH link (sequence, relation, number) AS (
    SELECT objid, refobjid, refobjsubid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i')
    UNION
    SELECT d.refobjid, a.adrelid, a.adnum FROM pg_depend d JOIN pg_attrdef a ON a.oid = d.objid
    WHERE d.classid = 'pg_attrdef'::regclass AND d.refclassid = 'pg_class'::regclass
)
SELECT sn.nspname AS sequence_schema, s.relname AS sequence,
    n.nspname AS schema, c.relname AS relation, a.attname AS name, s.oid AS sequence_id, t.typlen AS bytes,
    t.oid IN ('int2'::regtype, 'int4'::regtype) OR t.typbasetype IN ('int2'::regtype, 'int4'::regtype) AS is_narrow
FROM link JOIN pg_class s ON s.oid = link.sequence AND s.relkind = 'S' JOIN pg_namespace sn ON sn.oid = s.relnamespace
JOIN pg_class c ON c.oid = link.relation AND c.relkind IN ('r', 'p') JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = link.number
JOIN pg_type t ON t.oid = a.atttypid AND t.typcategory = 'N'
"""
# Primary keys that an application may number from a sequence, as Hibernate does, without the database knowing.
_PLAIN_KEYS = """
SELECT n.nspname AS schema, c.relname AS relation, a.attname AS name
FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND ARRAY[a.attnum] = k.conkey AND NOT a.atthasdef AND a.attidentity = ''
JOIN pg_type t ON t.oid = a.atttypid AND t.typcategory = 'N'
WHERE k.contype = 'p' AND c.oid = ANY (%s::regclass[])
"""
_COUNTERS = f"""
SELECT counted.*, seqincrement AS step, seqmin AS lowest, seqmax AS highest, coalesce(
    CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') AND (relpersistence = 'p' OR NOT pg_is_in_recovery())
        THEN pg_sequence_last_value(seqrelid) END, 0) AS position
FROM ({_COLUMNS}) counted JOIN pg_sequence ON seqrelid = sequence_id JOIN pg_class c ON c.oid = seqrelid
WHERE schema || '.' || relation = ANY (%s)
"""
WHOLE_RANGE = SimpleNamespace(step=1, lowest=-(2**63), highest=2**63 - 1)


def read_counters(session: PostgresSession, tables: Iterable[str]) -> Counters:
    counters: Counters = defaultdict(dict)
    for row in session.execute(_COUNTERS, [list(tables)]):
        bound = 2 ** (8 * row.bytes - 1) if row.is_narrow else 2**63  # a sequence may be wider than its column
        limit = min(row.highest, bound - 1) if row.step > 0 else max(row.lowest, -bound)
        counters[f"{row.schema}.{row.relation}"][row.name] = Counter(position=row.position, limit=limit, step=row.step)
    return dict(counters)


def _furthest_query(column: Any, sequence: Any) -> sql.Composed:
    return sql.SQL("SELECT {0}({1}) FROM {2} WHERE {1} BETWEEN {3} AND {4}").format(
        sql.SQL("max" if sequence.step > 0 else "min"),
        sql.Identifier(column.name),
        sql.Identifier(column.schema, column.relation),
        sequence.lowest,
        sequence.highest,
    )


def _furthest(session: PostgresSession, column: Any, sequence: Any) -> int | None:
    value = value_of(session, _furthest_query(column, sequence))
    return None if value is None else int(value)


def _keys_behind(sequence: Any, position: int, keys: Iterable[tuple[int, int]]) -> list[int]:
    """A free sequence that is ahead of a key in the source stays ahead of that key's masked values."""
    return [
        masked
        for original, masked in keys
        if original <= position + sequence.step and original < masked <= sequence.highest
    ]


class Position(NamedTuple):
    sequence: Any
    number: int
    is_used: bool

    @property
    def statement(self) -> sql.Composed:
        name = sql.Identifier(self.sequence.schema, self.sequence.name).as_string()
        return sql.SQL("SELECT pg_catalog.setval({}, {}, {});").format(name, self.number, self.is_used)

    @property
    def is_last(self) -> bool:
        limit = self.sequence.highest if self.sequence.step > 0 else self.sequence.lowest
        return self.is_used and bool(abs(limit - self.number) < abs(self.sequence.step))


class NumberedColumns:
    """These are the columns of a copy whose values its sequences must stay ahead of."""

    def __init__(self, session: PostgresSession, tables: list[str]) -> None:
        """The session's database has the copy's tables, under these quoted names."""
        self.by_sequence: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for row in session.execute(_COLUMNS):
            self.by_sequence[row.sequence_schema, row.sequence].append(row)
        self.plain_keys = session.execute(_PLAIN_KEYS, [tables]).fetchall()

    def positions(
        self, source: PostgresSession, sequences: list[Any], furthest_in_copy: Callable[[Any, Any], int | None]
    ) -> Iterator[Position]:
        """`furthest_in_copy` takes a column and a sequence, and gives the column's last number in that one's range."""

        @cache
        def plain_keys() -> list[tuple[int, int]]:
            """Return the highest value of each key, in the source and in the copy."""
            masked = [(key, furthest_in_copy(key, WHOLE_RANGE)) for key in self.plain_keys]
            return [(_furthest(source, key, WHOLE_RANGE) or 0, top) for key, top in masked if top is not None]

        present = [sequence for sequence in sequences if not sequence.is_absent]
        query = sql.SQL("SELECT last_value, is_called FROM {}")
        states = first_rows(source, [query.format(sql.Identifier(one.schema, one.name)) for one in present])
        for sequence, (position, is_used) in zip(present, states, strict=True):
            furthest = max if sequence.step > 0 else min
            taken = [furthest_in_copy(column, sequence) for column in self.by_sequence[sequence.schema, sequence.name]]
            if not taken and is_used and sequence.step > 0:
                taken += _keys_behind(sequence, position, plain_keys())
            for number in taken:
                if number is not None and furthest(number, position) == number:
                    position = number
                    is_used = True
            yield Position(sequence, position, is_used)


def exhaustion_note(positions: Iterable[Position]) -> str:
    names = [f"{one.sequence.schema}.{one.sequence.name}" for one in positions if one.is_last]
    return f" No number is left in {listing(names)}: widen before inserting." if names else ""


def position_sequences(
    source: PostgresSession, target: PostgresSession, sequences: list[Any], tables: list[str]
) -> list[Position]:
    """Set the sequences. All are new, so a rollback undoes `setval`."""
    numbered = NumberedColumns(target, tables)
    pairs = [(column, one) for one in sequences for column in numbered.by_sequence[one.schema, one.name]]
    rows = first_rows(target, [_furthest_query(*pair) for pair in pairs])
    found = {pair: None if value is None else int(value) for pair, [value] in zip(pairs, rows, strict=True)}

    def furthest_in_copy(column: Any, sequence: Any) -> int | None:
        return _furthest(target, column, sequence) if sequence is WHOLE_RANGE else found[column, sequence]

    positions = list(numbered.positions(source, sequences, furthest_in_copy))
    target.execute(sql.Composed([position.statement for position in positions]))
    return positions


_OF_THE_TARGET = """
SELECT seqincrement AS step, seqmin AS lowest, seqmax AS highest, pg_has_role(relowner, 'USAGE') AS is_own,
    has_sequence_privilege(c.oid, 'SELECT') AND has_sequence_privilege(c.oid, 'UPDATE') AS may_set
FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid WHERE c.oid = %s::regclass
"""


def advance_sequences(target: PostgresSession, tables: set[str]) -> list[str]:
    """Move the sequences of existing tables past their loaded values. Return those that the user may not move."""
    behind = []
    for column in target.execute(_COLUMNS).fetchall():
        if f"{column.schema}.{column.relation}" not in tables:
            continue
        identifier = sql.Identifier(column.sequence_schema, column.sequence)
        [sequence] = target.execute(_OF_THE_TARGET, [identifier.as_string()])
        if not sequence.may_set:
            behind.append(f"{column.sequence_schema}.{column.sequence}")
            continue
        [(position, is_used)] = target.execute(sql.SQL("SELECT last_value, is_called FROM {}").format(identifier))
        furthest = _furthest(target, column, sequence)
        if furthest is not None and (furthest - position) * sequence.step >= is_used:
            if sequence.is_own:  # this makes the setval part of the transaction
                target.execute(sql.SQL("ALTER SEQUENCE {} RESTART").format(identifier))
            target.execute("SELECT setval(%s::regclass, %s)", [identifier.as_string(), furthest])
    return behind


_FREE = f"""
SELECT format('%I.%I', n.nspname, c.relname) AS name, seqincrement AS step, seqmin AS lowest, seqmax AS highest
FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relpersistence <> 't' AND c.oid NOT IN (SELECT sequence_id FROM ({_COLUMNS}) tied)
    AND has_schema_privilege(n.oid, 'USAGE')
    AND has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
"""
_POSITIONS = """
SELECT name, CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE') THEN pg_sequence_last_value(seqrelid) END
FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN unnest(%s::text[]) name ON name = format('%%I.%%I', n.nspname, c.relname)
"""


class FollowedSequences:
    """Keeps a stream's sequences past the masked values that it writes, and the free ones up with the source's."""

    def __init__(self, target: PostgresSession, tables: set[str]) -> None:
        self._target = target
        self._counted: dict[str, list[tuple[str, str, Any]]] = defaultdict(list)
        self._reached: dict[str, int] = {}
        for column in target.execute(_COLUMNS).fetchall():
            table = f"{column.schema}.{column.relation}"
            if table not in tables:
                continue
            name = sql.Identifier(column.sequence_schema, column.sequence).as_string()
            [sequence] = target.execute(_OF_THE_TARGET, [name])
            if sequence.may_set:
                self._counted[table].append((column.name, name, sequence))
                self._move_past(name, sequence, _furthest(target, column, sequence))
        self._free = {sequence.name: sequence for sequence in target.execute(_FREE)}
        self._plain_keys = {
            f"{key.schema}.{key.relation}": key for key in target.execute(_PLAIN_KEYS, [[*map(quoted_table, tables)]])
        }
        self._written = set(tables)

    @property
    def has_free(self) -> bool:
        return bool(self._free)

    def follow_free(self, source: PostgresSession) -> None:
        """Give each sequence that numbers no column the position that a fresh copy would give it."""
        keys = []
        for table in self._written & self._plain_keys.keys():
            key = self._plain_keys[table]
            masked = _furthest(self._target, key, WHOLE_RANGE) or 0
            with suppress(ProgrammingError):  # the source has it under another name, or has altered it just now
                keys.append((_furthest(source, key, WHOLE_RANGE) or 0, masked))
        self._written = set()
        # The positions are read last, so that they cover the keys.
        for name, position in source.execute(_POSITIONS, [list(self._free)]):
            sequence = self._free[name]
            if position is not None and sequence.lowest <= position <= sequence.highest:
                behind = _keys_behind(sequence, position, keys) if sequence.step > 0 else []
                self._move_past(name, sequence, max([position, *behind]))

    def pass_rows(self, table: str, columns: list[str], rows: pl.DataFrame) -> None:
        """Move the table's sequences past these rows. A rollback does not undo this, which only leaves a gap."""
        self._written.add(table)
        for column, name, sequence in self._counted[table]:
            if column in columns:
                numbers = rows.to_series(columns.index(column)).cast(pl.Int64, strict=False)
                numbers = numbers.filter(numbers.is_between(sequence.lowest, sequence.highest))
                furthest = numbers.max() if sequence.step > 0 else numbers.min()
                self._move_past(name, sequence, cast("int | None", furthest))

    def _move_past(self, name: str, sequence: Any, number: int | None) -> None:
        if number is None or (name in self._reached and (number - self._reached[name]) * sequence.step <= 0):
            return
        behind = "<=" if sequence.step > 0 else ">="
        move = f"SELECT setval(tableoid, {number}) FROM {name} WHERE last_value {behind} {number}"
        self._target.execute(move.encode())
        self._reached[name] = number
