"""Lays out the graph of a subset's tables.

Each table hangs under the one that brings most of its rows, and the other references curve along the side. The drawing
keeps its width however many tables there are: past a limit, the smaller ones of each role share a box.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from runs.plan import SubsetRole
from runs.review.subset_tables import SubsetTable, about
from runs.subset.graph import SubsetGraph

MOST_BOXES = 20
WIDTH = 410
_RIGHT = 350
_BOX_HEIGHT = 42
_ROW_HEIGHT = 50
_INDENT = 18
_DEEPEST = 5
_LETTER_WIDTH = 7.8


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    role: SubsetRole
    name: str
    caption: str
    share: float
    """This is the share of the source's rows that is copied."""
    height: int = _BOX_HEIGHT

    @property
    def width(self) -> int:
        return _RIGHT - self.x

    @property
    def bar_width(self) -> int:
        return round(min(self.share, 1) * (self.width - 20))

    @property
    def bar_track(self) -> int:
        return self.width - 20

    @property
    def label(self) -> str:
        """The end of a long name tells more than its start, which is often a schema or a prefix."""
        most = int((self.width - 20) / _LETTER_WIDTH)
        return self.name if len(self.name) <= most else f"…{self.name[1 - most :]}"

    @property
    def middle(self) -> int:
        return self.y + _BOX_HEIGHT // 2


@dataclass(frozen=True)
class Line:
    path: str
    kind: str
    """The kind is `branch`, `reference` or `cut`."""
    title: str = ""


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    lines: list[Line]
    width: int = WIDTH

    @property
    def height(self) -> int:
        return len(self.boxes) * _ROW_HEIGHT


def drawing_of(graph: SubsetGraph, tables: list[SubsetTable]) -> Drawing:
    by_name = {table.name: table for table in tables}
    above = _tables_above(tables)
    drawn = _tables_to_draw(graph, tables, above)
    below = defaultdict(list)
    for table in tables:
        if table.name in drawn:
            below[above.get(table.name)].append(table.name)
    boxes: dict[str, Box] = {}
    lines = []
    waiting = [(name, 0) for name in reversed(below[None])]
    while waiting:
        name, depth = waiting.pop()
        boxes[name] = _box(by_name[name], 1 + min(depth, _DEEPEST) * _INDENT, 1 + len(boxes) * _ROW_HEIGHT)
        if depth:
            lines.append(_branch(boxes[above[name]], boxes[name]))
        waiting += [(child, depth + 1) for child in reversed(below[name])]
    lines += _side_lines(graph, boxes, above)
    rest = [table for table in tables if table.name not in drawn]
    return Drawing([*boxes.values(), *_shared_boxes(rest, len(boxes))], lines)


def _tables_above(tables: list[SubsetTable]) -> dict[str, str]:
    """Return, by table, the one that it hangs under. No table comes to hang under itself."""
    above: dict[str, str] = {}
    for table in tables:
        if table.role in (SubsetRole.COMES_ALONG, SubsetRole.NEEDED):
            inflows = table.estimate.chosen_through or table.estimate.needed_through
            others = (inflow.table for inflow in inflows if table.name not in _way_up(inflow.table, above))
            if other := next(others, None):
                above[table.name] = other
    return above


def _way_up(name: str, above: Mapping[str, str]) -> list[str]:
    way = [name]
    while way[-1] in above:
        way.append(above[way[-1]])
    return way


def _tables_to_draw(graph: SubsetGraph, tables: list[SubsetTable], above: Mapping[str, str]) -> set[str]:
    if len(tables) <= MOST_BOXES:
        return {table.name for table in tables}
    partial = [table for table in tables if table.role not in (SubsetRole.WHOLE, SubsetRole.EMPTY)]
    with_cuts = {reference.table for reference in graph.cut}
    partial.sort(key=lambda table: (table.role != SubsetRole.START, -table.rows, table.name not in with_cuts))
    drawn: set[str] = set()
    for table in partial:
        wanted = drawn.union(_way_up(table.name, above))
        if len(wanted) <= MOST_BOXES - 3:
            drawn = wanted
    return drawn


def _box(table: SubsetTable, x: int, y: int) -> Box:
    caption = table.role.label if table.role == SubsetRole.EMPTY else f"{table.role.label}: {table.rows_in_words}"
    if table.is_guess:
        caption += " (a guess)"
    source_rows = table.estimate.source_rows
    return Box(x, y, table.role, table.name, caption, table.rows / source_rows if source_rows else 0)


def _shared_boxes(tables: list[SubsetTable], first_row: int) -> Iterator[Box]:
    by_role = defaultdict(list)
    for table in tables:
        by_role[table.role].append(table)
    for row, (role, members) in enumerate(by_role.items(), first_row):
        y = 1 + row * _ROW_HEIGHT
        if len(members) == 1:
            yield _box(members[0], 1, y)
            continue
        rows = sum(table.rows for table in members)
        source_rows = sum(table.estimate.source_rows for table in members)
        in_all = about(rows) if members[0].counted is None else f"{rows:,}"
        caption = f"{role.label}: {in_all} in all" if rows else role.label
        yield Box(1, y, role, f"{len(members):,} more tables", caption, rows / source_rows if source_rows else 0)


def _branch(upper: Box, lower: Box) -> Line:
    x = min(upper.x, lower.x - _INDENT) + _INDENT // 2
    start = f"M{x} {upper.y + _BOX_HEIGHT}" if x > upper.x else f"M{upper.x} {upper.y + _BOX_HEIGHT - 6}H{x}"
    return Line(f"{start}V{lower.middle}H{lower.x}", "branch")


def _side_lines(graph: SubsetGraph, boxes: Mapping[str, Box], above: Mapping[str, str]) -> Iterator[Line]:
    """Yield a curve for each pair of tables whose reference is cut, or can bring rows and is no branch."""
    branches = {frozenset(pair) for pair in above.items()}
    titles = defaultdict(list)
    for reference in graph.references:
        ends = (reference.table, reference.parent)
        if not boxes.keys() >= set(ends):
            continue
        if graph.cut_columns(reference):
            titles[*ends, "cut"].append(f"{reference.child_in_words} is cut")
        elif frozenset(ends) in branches:
            branches.remove(frozenset(ends))
        elif boxes[reference.table].role != SubsetRole.EMPTY and not graph.is_whole_without_conditions(
            reference.parent
        ):
            titles[*ends, "reference"].append(f"{reference.child_in_words} refers to {reference.parent}")
    for (child, parent, kind), said in titles.items():
        offset = 15 if kind == "cut" else 7
        start = boxes[child].middle + offset
        end = boxes[parent].middle - offset
        bulge = _RIGHT + min(24 + abs(end - start) // 8 + offset, 76)
        yield Line(f"M{_RIGHT} {start}C{bulge} {start} {bulge} {end} {_RIGHT + 1} {end}", kind, "; ".join(said))
