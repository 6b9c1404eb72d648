"""Tries each rule once on all the columns that have it, so that only the tables in doubt need a rehearsal."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from connections.catalogue import Column
from governance.errors import Refusal
from masking.context import Context, subjects_of
from masking.distinctive import has_word
from masking.errors import Unmaskable
from rules.applying.batch import Batch, MaskingContext
from rules.applying.leaks import LeakSearch, is_searched, is_text, kept_texts, name_columns
from rules.applying.pooling import bytes_of, in_pools, pooled, unpooled
from rules.applying.threads import in_threads
from rules.discovery.sampling import TableSample
from rules.treatment import Treatment

_SHORTEST_JOINED_NAME = 4
"""Of two names that count as a leak when they are run together, one has at least this many bytes."""
_POOL_BYTES = 8 * 2**20
_PARTS = 8


class _PoolFailed(Exception):
    """Some column of a pool has a known value, or a value that its rule leaves unchanged."""


@dataclass(frozen=True)
class SampledColumn:
    batch: Batch
    column: Column
    treatment: Treatment
    own_names: list[pl.Series]
    """These are the words of each row's own names, if the column's text could hold them."""

    @property
    def values(self) -> pl.Series:
        return self.batch.original(self.column.name)

    @property
    def rows(self) -> pl.DataFrame:
        """Return each `value`, with its `subject` if the rule has one."""
        subjects = subjects_of([self.batch.original(name) for name in self.treatment.subject])
        return pl.DataFrame({"value": self.values} if subjects is None else {"value": self.values, "subject": subjects})

    @property
    def code_page(self) -> str:
        return self.batch.code_page(self.column.name)

    @property
    def handling(self) -> Hashable:
        """Return all that decides what becomes of the column's values."""
        how = self.treatment
        if not how.masks:
            return None
        rule = how.model_dump_json(include={"technique", "options", "width", "columns_read"})
        return rule, bool(how.subject), self.column.model_copy(update={"name": ""}), self.code_page

    def size(self) -> float:
        return bytes_of(self.values)


def tables_in_doubt(
    batches: Iterable[Batch], samples: Mapping[str, TableSample], context: MaskingContext, tick: Callable[[], None]
) -> set[str]:
    """Return the tables that might fail a rehearsal. The others mask well and leak nothing.

    This is stricter than a run: it forgives no match as chance, and `redact` does without the row's own values.
    """
    alike = defaultdict(list)
    for batch in batches:
        tick()
        for column in _columns_of(batch, samples[batch.treated.name]):
            alike[column.handling].append(column)
    pools = (pool for same in alike.values() for pool in in_pools(same, SampledColumn.size, _POOL_BYTES))
    doubtful = in_threads(partial(_in_doubt, context=context), pools, tick)
    return {column.batch.treated.name for some in doubtful for column in some}


def _columns_of(batch: Batch, sample: TableSample) -> list[SampledColumn]:
    """Return the columns on which a run could fail."""
    names = [part for name in name_columns(batch.treated) for part in sample.name_parts(name)]
    columns = []
    for column, treatment in batch.treated.columns:
        is_scanned = is_searched(column, treatment)
        if treatment.masks or is_scanned:
            columns.append(SampledColumn(batch, column, treatment, names if is_scanned and is_text(column) else []))
    return columns


def _in_doubt(pool: list[SampledColumn], context: MaskingContext) -> list[SampledColumn]:
    """Return the columns in doubt. A pool that fails as a whole is tried again in parts."""
    first = pool[0]
    if first.treatment.columns_read:
        return pool
    with suppress(Refusal, Unmaskable, _PoolFailed):
        return _try_masked(pool, context) if first.treatment.masks else _try_kept(pool, context)
    if len(pool) == 1:
        return pool
    parts = in_pools(pool, lambda _: 1, len(pool) / _PARTS)
    return [column for part in parts for column in _in_doubt(part, context)]


def _try_kept(pool: list[SampledColumn], context: MaskingContext) -> list[SampledColumn]:
    """Search kept columns for known values, and return those in which a row may have its own name."""
    texts, _ = pooled([kept_texts(one.batch, one.column) for one in pool])
    if _has_known_value(texts, context):
        raise _PoolFailed
    return [one for one in pool if one.own_names and _may_hold_own_name(one.batch.text(one.column.name), one.own_names)]


def _try_masked(pool: list[SampledColumn], masking_context: MaskingContext) -> list[SampledColumn]:
    """Mask columns and search what is left of them. Return those in which a row may keep its own name."""
    first = pool[0]
    rows = pl.concat([one.rows for one in pool], rechunk=True).unique()
    context = Context(
        masking_context.key,
        first.column,
        first.treatment.width,
        rows.get_column("subject", default=None),
        resources=masking_context.resources,
        code_page=first.code_page,
    )
    first.treatment.apply(rows["value"], context)
    left = context.stats.unreplaced
    texts, _ = pooled([some for _, some in left])
    if context.stats.missed or _has_known_value(texts, masking_context):
        raise _PoolFailed
    named = [one for one in pool if one.own_names]
    if not named or not left:
        return []
    owners = rows["value"].gather(np.concatenate([positions for positions, _ in left]))
    return _with_own_names(named, pl.DataFrame({"value": owners, "text": texts}))


def _with_own_names(pool: list[SampledColumn], left: pl.DataFrame) -> list[SampledColumn]:
    """Return the columns in which a row may keep its own name. `left` has each `text` that is left of a `value`."""
    left = left.group_by("value").agg(pl.col("text").str.join(" "))
    values, _ = pooled([one.values for one in pool])
    texts = values.to_frame().join(left, on="value", how="left", maintain_order="left")["text"]
    # A document's key is noted for one value only, so the others are searched whole.
    texts = texts.fill_null("") + " " + values
    by_column = zip(pool, unpooled(texts, [one.values for one in pool]), strict=True)
    return [one for one, own in by_column if _may_hold_own_name(own, one.own_names)]


def _has_known_value(texts: pl.Series, context: MaskingContext) -> bool:
    search = LeakSearch(context.resources.known_values)
    search.search("the samples", texts.unique())
    return any(search.hits()) or search.count_chance_matches() > 0


def _may_hold_own_name(texts: pl.Series, names: list[pl.Series]) -> bool:
    texts = texts.str.to_lowercase()
    for name in names:
        is_near = texts.str.contains(pl.lit(name), literal=True).fill_null(False)
        if is_near.any():
            near = name.filter(is_near)
            if (near.str.len_bytes() >= _SHORTEST_JOINED_NAME).any() or has_word(texts.filter(is_near), near).any():
                return True
    return False
