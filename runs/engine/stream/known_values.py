"""Keeps a stream's known values in one worker's memory, through its pauses, faults and new plans."""

import threading
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from weakref import WeakValueDictionary

from rules.applying.known_values import KnownSource, columns_needed
from rules.treatment import TreatedTable

_held: WeakValueDictionary[object, "StreamValues"] = WeakValueDictionary()


class StreamValues(KnownSource):
    def __init__(self, tables: Iterable[TreatedTable], key_id: str) -> None:
        super().__init__(tables)
        self.key_id = key_id
        self.since = datetime.now(UTC)
        """A value that has left the source since this time is still known."""
        self.commits: int | None = None
        """No value was missed up to this commit of the stream. None means that the values must be gathered."""
        self.complete_at = ""
        """This is the source's position when the values were gathered. It is emptied once the stream gets there."""

    def hold(self, period: timedelta) -> None:
        """Keep the values in memory for `period`, even if nothing uses them."""
        timer = threading.Timer(period.total_seconds(), lambda: self)
        timer.daemon = True
        timer.start()


def remembered(stream: object, fresh: StreamValues) -> StreamValues:
    """Return this worker's values of the stream, as far as they hold under the plan that `fresh` was made for."""
    earlier = _held.get(stream)
    if earlier and earlier.key_id == fresh.key_id:
        if earlier.tables == fresh.tables:
            return earlier
        if _are_still_replaced(earlier, fresh):
            fresh.values = earlier.values
            fresh.since = earlier.since
    _held[stream] = fresh
    return fresh


def _are_still_replaced(earlier: StreamValues, fresh: StreamValues) -> bool:
    """Tell whether the new plan masks the known values as the old one did.

    A value that is now kept is no leak, and one that is masked in another way has another replacement.
    """
    labels = {"allow", "reason"}
    rules = {treated.name: treated.treatments for treated in fresh.tables}
    for treated in earlier.tables:
        if treated.name not in rules:
            return False
        for column in columns_needed(treated):
            old = treated.treatments[column.name]
            new = rules[treated.name].get(column.name, old)  # the column may have been dropped
            if old.model_dump(exclude=labels) != new.model_dump(exclude=labels):
                return False
    return True
