"""Chooses a rule that suits what a column holds, and that its type, keys and the source's profiles allow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from connections.catalogue import Catalogue, Column, Table
from masking.columns import NUMBERS, ColumnKind
from masking.context import Context, Unmaskable
from masking.detectors import DETECTORS
from masking.info_types import InfoType
from masking.keys import MaskingKey
from masking.step import Written
from rules.profiles import failures
from rules.rule import Rule
from rules.suitability import unsuitable
from rules.treatment import TreatedTable, Treatment

_CONSTANTS = {
    **dict.fromkeys(NUMBERS, "0"),
    ColumnKind.BOOLEAN: "false",
    ColumnKind.DATE: "2000-01-01",
    ColumnKind.JSON: "{}",
    ColumnKind.IP_ADDRESS: "192.0.2.1",
    ColumnKind.UUID: "00000000-0000-0000-0000-000000000000",
}
_BY_TYPE = {"bytea": "\\x", "macaddr": "00:00:00:00:00:00", "point": "(0,0)", "xml": "", "tsvector": "", "hstore": ""}


def usual_technique(info_type: InfoType) -> str:
    return DETECTORS[info_type].technique if info_type in DETECTORS else "key"


@dataclass(frozen=True)
class Suggester:
    catalogue: Catalogue
    profiles: Sequence[str]

    def first_that_works(
        self, table: Table, column: Column, info_type: InfoType | None, wish: Written, values: pl.Series | None = None
    ) -> Written | None:
        """The wish, or the nearest rule that masks. With `values`, each is also tried on them."""
        for written in self._candidates(table, column, wish, values):
            how = Treatment(
                **Rule.parse(written).model_dump(),
                info_type=info_type,
                subject=tuple(name for name in table.primary_key if name != column.name),
            )
            treated = TreatedTable(table=table, treatments={column.name: how})
            problems = [*unsuitable(treated), *(why for name in self.profiles for why in failures(name, [treated]))]
            if not problems and (values is None or _masks(how, column, values)):
                return written
        return None

    def _candidates(self, table: Table, column: Column, wish: Written, values: pl.Series | None) -> Iterator[Written]:
        choice = self.catalogue.choices.get(table.name, {}).get(column.name)
        if choice is None:
            yield _with_date_order(values) if wish == "date_shift" and values is not None else wish
            if wish == "date_shift" and column.kind in NUMBERS:
                yield {"technique": "noise", "amount": 3}  # a year
            if wish != "nullify":
                yield from ("key",) if column.kind in NUMBERS else ("scramble", "key")
        yield "nullify"
        constant = "withheld"[: column.max_length] if column.kind == ColumnKind.TEXT else _CONSTANTS.get(column.kind)
        for value in (choice, constant, _BY_TYPE.get(column.type.rpartition(".")[2].removesuffix("[]"))):
            if value is not None:
                yield {"technique": "constant", "value": value}
        yield "key"


def _with_date_order(values: pl.Series) -> Written:
    if not values.str.contains(r"^[0-9]{1,2}[/.-][0-9]{1,2}[/.-]").any():
        return "date_shift"
    is_day_first = values.str.contains(r"^(?:1[3-9]|[23][0-9])[/.-]|^[0-9]{1,2}\.").any()
    return {"technique": "date_shift", "order": "day_first" if is_day_first else "month_first"}


def _masks(how: Treatment, column: Column, values: pl.Series) -> bool:
    if any(step.declaration.finds for step in how.walk()):
        return True
    context = Context(MaskingKey(bytes(32)), column)
    try:
        how.apply_inside(values.drop_nulls().head(200), context)
    except Unmaskable:
        return False
    return not context.ledger.missed or context.ledger.missed < 0.01 * context.ledger.filled
