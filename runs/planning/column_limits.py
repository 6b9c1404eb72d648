"""Finds the rules that a column's counter or its storage cannot bear."""

from collections.abc import Iterable, Iterator

from connections.catalogue import Catalogue, Counter, Counters
from connections.names import Place
from masking.techniques.key import KEY, band_of
from rules.treatment import TreatedTable

_AMPLE_ROOM = 10_000


def column_problems(tables: Iterable[TreatedTable], catalogue: Catalogue, in_target: Counters) -> Iterator[str]:
    for table in tables:
        if table.empty:
            continue
        for name, how in table.treatments.items():
            if not how.masks and (why := catalogue.cannot_keep.get(table.name, {}).get(name)):
                yield why
            source = catalogue.counters.get(table.name, {}).get(name)
            target = in_target.get(table.name, {}).get(name)
            if how.technique == KEY.name and source and target and _is_crowded(source.position, target):
                yield (
                    f"key would give {Place(table.name, name)} numbers so near to {target.limit:,}, where its "
                    "sequence ends, that inserts into the copy would fail. Keep the column, widen it and its sequence "
                    "in the source, or create the table with wider ones in the target and load with truncate."
                )


def _is_crowded(position: int, counter: Counter) -> bool:
    """Return whether masked keys would leave the target's counter too little room.

    A narrow column has little room in the source too, so the copy need only keep a tenth of that.
    """
    least, greatest = band_of(position)
    furthest = greatest if counter.step > 0 else least
    room_before = (counter.limit - position) // counter.step
    room_after = (counter.limit - furthest) // counter.step
    return room_after < min(room_before / 10, _AMPLE_ROOM)
