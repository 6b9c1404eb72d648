"""Finds the waiting rows that a worker with newly gathered values cannot search properly."""

from collections import defaultdict
from collections.abc import Sequence

from connections.stores.cdc.changes import ChangeChunk, Changes, Keys, Operation
from connections.stores.cdc.compaction import key_places
from rules.applying.known_values import KnownSource
from rules.applying.leaks import is_searched
from runs.plan import Plan

_MOST_KEYS = 200_000


class Backlog:
    """This watches the changes that waited while no worker had the known values.

    A row that is still in the source is searched for all that a fresh copy would know. A row that a later change
    overwrote or removed may quote a value that went with it, and the log may not hold that value.
    """

    def __init__(self, plan: Plan, known: KnownSource) -> None:
        self._giving = {treated.name for treated in known.tables}
        self._searched = {
            treated.name
            for treated in plan.tables
            if not treated.empty and any(is_searched(*pair, with_uuids=known.may_be_uuids) for pair in treated.columns)
        }
        self._has_lost_values = False
        self._written = defaultdict[str, set[int]](set)
        self._superseded = set[str]()

    def note_unseen(self, tables: set[str]) -> None:
        """Note that some changes of these tables are not among those that it is shown."""
        self._has_lost_values |= bool(tables & self._giving)

    def note(self, chunk: ChangeChunk, keys: Keys) -> None:
        if chunk.cascades:
            self.note_unseen({reference.child for reference in chunk.references})
        for changes in chunk.changes:
            name = changes.table.name
            if Operation.TRUNCATE in changes.operations or (changes.lacks_old_rows and changes.before.height):
                self.note_unseen({name})
            if name in self._searched - self._superseded and self._supersedes(changes, keys[name]):
                self._superseded.add(name)
                del self._written[name]

    def unsafe_tables(self) -> set[str]:
        """Return the tables whose waiting changes must not be shown one by one."""
        return self._superseded if self._has_lost_values else set()

    def _supersedes(self, changes: Changes, key: Sequence[str]) -> bool:
        """Tell whether a change may have overwritten or removed a row that an earlier one wrote."""
        written = self._written[changes.table.name]
        places = key_places(changes, key)
        old_keys = map(hash, changes.before[:, places].iter_rows())
        new_keys = map(hash, changes.after[:, places].iter_rows())
        for operation in changes.operations:
            if operation == Operation.TRUNCATE:
                if written:
                    return True
            # Past the limit, the keys are no longer all remembered.
            elif operation != Operation.INSERT and (next(old_keys) in written or len(written) >= _MOST_KEYS):
                return True
            if operation in (Operation.INSERT, Operation.UPDATE):
                new_key = next(new_keys)
                if len(written) < _MOST_KEYS:
                    written.add(new_key)
        return False
