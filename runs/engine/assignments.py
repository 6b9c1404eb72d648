"""Gives each original value a dictionary entry of its own, and remembers the pair as two keyed digests."""

import threading
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from connections.stores.storage import Storage
from masking.arrays import Array
from masking.errors import Unmaskable


class _Scope:
    """A scope holds the assignments from one dictionary under one masking key."""

    def __init__(self, stored: pl.DataFrame, entries: pl.Series) -> None:
        rows = entries.to_frame("entry").with_row_index("row")
        # An original whose entry has left the dictionary gets a new one, and keeps the lowest if the old comes back.
        known = stored.join(rows, on="entry").sort("original", "entry")
        self._originals = _searchable(known["original"])
        self._rows = known["row"].to_numpy()
        self._free = rows.join(stored, on="entry", how="anti").sort("entry")
        self._size = len(entries)
        self._new = pl.Series(dtype=pl.String)

    def rows_for(self, originals: pl.Series) -> pl.Series:
        distinct = originals.unique().sort()
        wanted = _searchable(distinct)
        places = np.searchsorted(self._originals, wanted)
        is_new = self._originals.take(places, mode="clip") != wanted if len(self._rows) else np.ones(len(wanted), bool)
        new = distinct.filter(pl.Series(is_new))
        taken = self._free["row"].slice(len(self._new), len(new))
        if len(taken) < len(new):
            raise Unmaskable(
                f"has more distinct values than its dictionary has free entries: it is too small, at {self._size:,}. "
                "Add entries to it."
            )
        if len(new):
            self._originals = np.insert(self._originals, places[is_new], wanted[is_new])
            self._rows = np.insert(self._rows, places[is_new], taken.to_numpy())
            self._new.append(new)
        return originals.replace_strict(distinct, pl.Series(self._rows[places + np.cumsum(is_new) - is_new]))

    @property
    def added(self) -> pl.DataFrame:
        return pl.DataFrame({"original": self._new, "entry": self._free["entry"].head(len(self._new))})


def _searchable(digests: pl.Series) -> Array:
    return np.frombuffer(bytes.fromhex(digests.str.join("").item()), "S16")


class Assignments:
    """This holds a run's unique substitutions in memory until they are saved. Several threads may use it."""

    def __init__(self, storages: Mapping[str, Storage]) -> None:
        self._storages = storages
        self._lock = threading.Lock()
        self._scopes: dict[tuple[str, str], _Scope] = {}

    def assign(self, storage: str, scope: str, originals: pl.Series, entries: Callable[[], pl.Series]) -> pl.Series:
        with self._lock:
            if (storage, scope) not in self._scopes:
                self._scopes[storage, scope] = _Scope(self._storages[storage].load(scope), entries())
            return self._scopes[storage, scope].rows_for(originals)

    def save(self) -> None:
        """Store the new assignments. Call it before publishing, so that no entry in a copy can be given out again."""
        for (storage, name), scope in self._scopes.items():
            added = scope.added
            if len(added):
                self._storages[storage].add(name, added)
