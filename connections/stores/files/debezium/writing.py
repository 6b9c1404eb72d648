"""Writes masked rows and changes to a trail, one signed file for each commit."""

import hashlib
import json
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime

import polars as pl

from connections.catalogue import Catalogue, Column, Table
from connections.names import Place
from connections.stores.cdc.changes import Bookmark, ChangeChunk, Changes, Keys, Operation, Sink
from connections.stores.files.debezium.chain import FILES_IN_FOLDER, HEAD, Description, Seal, TrailChain, name_of
from connections.stores.files.debezium.events import UNAVAILABLE
from connections.stores.files.debezium.values import to_json
from connections.stores.files.places.base import Stream, explaining
from connections.stores.findings import Findings
from connections.stores.portable import Misfit
from connections.stores.reading import Reader
from connections.stores.writing import Loader, Receipt, Writer
from governance.errors import Refusal

_REST_SECONDS = 1.0
_FULL_BYTES = 2**20


class _Discarded(Exception):
    pass


class Appender(Loader):
    """Builds the trail's next file, which is hidden until it is whole. The place must be held."""

    def __init__(self, chain: TrailChain, plan: str) -> None:
        self._chain = chain
        self._plan = plan
        self._closing = ExitStack()
        self._head = chain.head()
        self._written = self._head and chain.description(self._head)
        self._start()

    def _start(self) -> None:
        self._number = self._head.number + 1 if self._head else 1
        self._file: Stream | None = None
        self._digest = hashlib.sha256()
        self._size = 0
        self._may_repeat = False
        self._filled = dict(self._written.filled) if self._written else {}
        self._keys = dict(self._written.keys) if self._written else {}

    def prepare(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._tables = tuple(map(_as_stored, catalogue.tables))

    def _empty(self, tables: Sequence[Table]) -> None:
        for table in tables:
            self._filled[table.name] = self._number
            self._keys.pop(table.name, None)
            if self._head:
                self._write(f'{{"before":null,"after":null,"op":"t"{self._origin(table, None)}}}\n'.encode())

    def _write(self, content: bytes) -> None:
        with explaining(f"Writing to {self._chain.place}"):
            if self._file is None:
                self._file = self._closing.enter_context(self._chain.place.create(name_of(self._number), staged=True))
            self._file.write(content)
        self._digest.update(content)
        self._size += len(content)

    def _write_lines(self, lines: pl.Series) -> int:
        content = (lines + "\n").str.join().item().encode()
        self._write(content)
        return int(content.count(b"\n"))

    def _origin(self, table: Table, happened_at: datetime | None) -> str:
        schema, name = table.name.split(".", 1) if self._catalogue.has_schemas else (None, table.name)
        now = round(1000 * time.time())
        then = round(1000 * happened_at.timestamp()) if happened_at else now
        source = {"connector": "maskgov", "schema": schema, "table": name, "ts_ms": then}
        return f',"source":{_spelt(source)},"ts_ms":{now}'

    def keeps_types(self, table: Table) -> bool:
        return True

    def passes(self, table: Table, column: Column) -> bool:
        return False

    def encode(self, values: pl.Series, originals: pl.Series, table: Table, column: Column) -> pl.Series:
        try:
            return to_json(values, column)
        except Misfit as misfit:
            raise Refusal(f"{Place(table.name, column.name)} has {misfit}. Change its rule.") from None

    def load(self, table: Table, batches: Iterable[pl.DataFrame]) -> int:
        ending = f',"op":"r"{self._origin(table, None)}}}'
        return sum(self._write_lines('{"before":null,"after":' + _objects(b, table) + ending) for b in batches)

    def _sealed(self, stream: str = "", bookmark: Bookmark | None = None) -> Seal:
        head = self._head
        names = {table.name for table in self._tables}
        self._description = Description(
            plan=self._plan,
            has_schemas=self._catalogue.has_schemas,
            tables=self._tables,
            keys={name: key for name, key in self._keys.items() if name in names},
            filled={name: number for name, number in self._filled.items() if name in names},
        )
        # Each folder describes the tables again, so that older ones can be removed.
        earlier = head if self._description == self._written and self._number % FILES_IN_FOLDER else None
        seal = Seal(
            kind="masked trail, format 1",
            trail=head.trail if head else secrets.token_hex(16),
            number=self._number,
            previous=head.signature if head else "",
            size=self._size,
            digest=self._digest.hexdigest(),
            described_in=earlier.described_in if earlier else self._number,
            description=None if earlier else self._description,
            stream=stream,
            bookmark=bookmark,
            may_repeat=self._may_repeat,
        )
        document = self._chain.access.sign(seal.model_dump(mode="json", exclude_defaults=True))
        self._write(f"{_spelt({'maskgov': document})}\n".encode())
        return Seal.model_validate(document)

    def _publish(self, seal: Seal) -> None:
        with explaining(f"Writing to {self._chain.place}"):
            self._closing.close()
            self._head = seal
            self._written = self._description
            self._start()
            with self._chain.place.create(HEAD, staged=True) as file:
                file.write(b"%d\n" % seal.number)

    def discard(self) -> None:
        with explaining(f"Clearing up {self._chain.place}"), suppress(_Discarded), self._closing:
            raise _Discarded
        self._start()

    def interrupt(self) -> None:
        """Writing a file never waits for long."""


class TrailWriter(Appender, Writer):
    def begin(self, catalogue: Catalogue, findings: Findings) -> None:
        self.findings = findings
        self.prepare(catalogue)
        self._empty(catalogue.tables)

    def receipt(self) -> Receipt:
        self._seal = self._sealed()
        return {"number": self._seal.number, "signature": self._seal.signature}

    def publish(self) -> None:
        self._publish(self._seal)


class TrailSink(Appender, Sink):
    keeps_history = True

    def __init__(self, chain: TrailChain, plan: str, name: str) -> None:
        super().__init__(chain, plan)
        self._name = name
        self._rested_at = 0.0

    def bookmark(self) -> Bookmark | None:
        if not self._head or self._head.stream not in ("", self._name):
            raise Refusal("The target no longer holds this stream's trail. Cancel the run, and request it again.")
        return self._head.bookmark

    def reshape(self, reader: Reader, emptied: Sequence[Table], before: Mapping[str, Table]) -> None:
        self.prepare(reader.catalogue)
        self._empty(emptied)

    def apply(self, chunk: ChangeChunk, keys: Keys) -> None:
        self._keys = {
            t.name: keys[t.name] for t in self._tables if {*keys.get(t.name, t.primary_key)} != {*t.primary_key}
        }
        self._may_repeat |= any(changes.may_repeat for changes in chunk.changes)
        parts = (self._events(changes, keys[changes.table.name], chunk.happened_at) for changes in chunk.changes)
        if chunk.changes:
            self._write_lines(pl.concat(parts).sort("order", maintain_order=True)["line"])

    def _events(self, changes: Changes, key: Sequence[str], happened_at: datetime | None) -> pl.DataFrame:
        table = changes.table
        after = changes.after
        unsent = pl.repeat("", after.height, eager=True)
        for place, rows in changes.unsent.items():
            after = after.with_columns(after.to_series(place).clone().scatter(list(rows), _spelt(UNAVAILABLE)))
            unsent = unsent.scatter(
                list(rows), unsent.gather(list(rows)) + f",{_spelt(table.stored_columns[place].name)}"
            )
        # Named as well, since a real value may look like the placeholder.
        afters = _objects(after, table) + unsent.str.replace("(?s)^,(.+)", ',"unsent":[${1}]')
        operations = pl.Series([operation.value for operation in changes.operations], dtype=pl.String)

        def spread(images: pl.Series, *having: Operation) -> pl.Series:
            has = operations.is_in([operation.value for operation in having])
            return images.gather((has.cum_sum().cast(pl.Int64) - 1).set(~has, None)).fill_null("null")

        lines = (
            '{"before":'
            + spread(_objects(changes.before, table, key), Operation.UPDATE, Operation.DELETE)
            + ',"after":'
            + spread(afters, Operation.INSERT, Operation.UPDATE)
            + ',"op":"'
            + operations
            + f'"{self._origin(table, happened_at)}}}'
        )
        return pl.DataFrame({"order": pl.Series(changes.order or [0] * len(lines), dtype=pl.Int64), "line": lines})

    def commit(self, bookmark: Bookmark) -> None:
        is_small = self._size < _FULL_BYTES
        self._publish(self._sealed(self._name, bookmark))
        if is_small:  # meanwhile, the changes for the next file gather in the source
            time.sleep(max(self._rested_at + _REST_SECONDS - time.monotonic(), 0))
        self._rested_at = time.monotonic()


def _spelt(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _objects(cells: pl.DataFrame, table: Table, only: Sequence[str] = ()) -> pl.Series:
    fields = [
        pl.lit(f"{_spelt(column.name)}:") + pl.nth(place).fill_null("null")
        for place, column in enumerate(table.stored_columns)
        if column.name in only or not only
    ]
    if not fields or not cells.height:
        return pl.repeat("{}", cells.height, eager=True)
    return "{" + cells.select(pl.concat_str(fields, separator=",")).to_series() + "}"


def _as_stored(table: Table) -> Table:
    """Return the table without its computed columns, which are never read, and without keys that have one."""
    names = {column.name for column in table.stored_columns}
    return Table(
        name=table.name,
        columns=tuple(column.model_copy(update={"inherited_from": ()}) for column in table.stored_columns),
        unique_keys=tuple(key for key in table.unique_keys if set(key.columns) <= names),
        foreign_keys=tuple(key for key in table.foreign_keys if set(key.columns) <= names),
    )
