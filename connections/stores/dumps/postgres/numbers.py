"""Notes the numbers that a dump's rows take, so that its sequences can be set past them."""

from collections import defaultdict
from typing import Any

import polars as pl

from connections.catalogue import Table
from connections.stores.sql.postgres import copy_text
from connections.stores.sql.postgres.catalogue.native_schema import PostgresSchema
from connections.stores.sql.postgres.sequences import WHOLE_RANGE, NumberedColumns, Position

Range = tuple[int, int]


class TakenNumbers:
    def __init__(self, schema: PostgresSchema) -> None:
        self._schema = schema
        relations = schema.survey.relations.values()
        self._tables = {(m.schema, m.name): relation.name for relation in relations for m in relation.members}
        self._columns = NumberedColumns(schema.session, [relation.identifier.as_string() for relation in relations])
        # By table, column and a sequence's range: the least and the greatest number of each batch.
        self._extremes: dict[str, dict[str, dict[Range, list[int]]]] = defaultdict(lambda: defaultdict(dict))
        for sequence in schema.survey.sequences:
            for column in self._columns.by_sequence[sequence.schema, sequence.name]:
                self._extremes_of(column, sequence)
        for key in self._columns.plain_keys:
            self._extremes_of(key, WHOLE_RANGE)

    def _extremes_of(self, column: Any, sequence: Any) -> list[int]:
        table = self._tables.get((column.schema, column.relation), "")  # or one that the job leaves out
        return self._extremes[table][column.name].setdefault((sequence.lowest, sequence.highest), [])

    def observe(self, table: Table, batch: pl.DataFrame) -> None:
        watched = self._extremes[table.name]
        for column, cells in zip(table.stored_columns, batch.iter_columns(), strict=True):
            if column.name not in watched:
                continue
            numbers = copy_text.decode(cells, column, is_padded=False).cast(pl.Int64, strict=False).drop_nulls()
            held = numbers.to_numpy()
            for (lowest, highest), extremes in watched[column.name].items():
                if len(within := held[(held >= lowest) & (held <= highest)]):
                    extremes += [int(within.min()), int(within.max())]

    def _furthest(self, column: Any, sequence: Any) -> int | None:
        furthest = max if sequence.step > 0 else min
        return furthest(self._extremes_of(column, sequence), default=None)

    def positions(self) -> list[Position]:
        return list(self._columns.positions(self._schema.session, self._schema.survey.sequences, self._furthest))
