"""Gives each original a dictionary entry of its own, and remembers it. Both are known only by keyed digests."""

import threading
from collections.abc import Callable, Mapping

import polars as pl

from connections.stores.base import Storage
from masking.context import Unmaskable


class _Scope:
    """One dictionary under one key."""

    def __init__(self, stored: pl.DataFrame, entries: pl.Series) -> None:
        rows = entries.to_frame("entry").with_row_index("row")
        # An original whose entry has left the dictionary gets a new one, and keeps the lowest if the old comes back.
        self.given = stored.join(rows, on="entry").sort("entry").unique("original", keep="first")
        self.free = rows.join(stored, on="entry", how="anti").sort("entry")
        self._known, self._size = len(self.given), len(entries)

    def rows_for(self, originals: pl.Series) -> pl.Series:
        wanted = originals.to_frame("original")
        new = wanted.unique().join(self.given, on="original", how="anti").sort("original")
        if len(new) > len(self.free):
            raise Unmaskable(
                f"has more distinct values than its dictionary has free entries: it is too small, at {self._size:,}. "
                "Add entries to it."
            )
        self.given = pl.concat([self.given, new.hstack(self.free.head(len(new))).select(self.given.columns)])
        self.free = self.free.slice(len(new))
        return wanted.join(self.given, on="original", maintain_order="left")["row"]

    @property
    def added(self) -> pl.DataFrame:
        return self.given.slice(self._known).select("original", "entry")


class Assignments:
    def __init__(self, storages: Mapping[str, Storage]) -> None:
        self._storages, self._lock = storages, threading.Lock()
        self._scopes: dict[tuple[str, str], _Scope] = {}

    def assign(self, storage: str, scope: str, originals: pl.Series, entries: Callable[[], pl.Series]) -> pl.Series:
        with self._lock:
            if (storage, scope) not in self._scopes:
                self._scopes[storage, scope] = _Scope(self._storages[storage].load(scope), entries())
            return self._scopes[storage, scope].rows_for(originals)

    def save(self) -> None:
        """Before the copy is published: a copy must never hold an entry that could be given again."""
        for (storage, name), scope in self._scopes.items():
            if len(scope.added):
                self._storages[storage].add(name, scope.added)
