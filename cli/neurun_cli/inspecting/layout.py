"""Lays out a graph from top to bottom, with no line behind a box.

A box takes several narrow columns of a row. A box whose readers are more than a row away gets a
lane, which is one column that runs straight down to the last of them. So a long edge costs no more
than a short one, and a tensor with many readers is still one line.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

BOX_COLUMNS = 15
_BOXES_IN_A_ROW = 10
_LEEWAY = 3 * BOX_COLUMNS  # from the middle, before boxes lean back to it


@dataclass
class Place:
    row: int
    column: int = 0  # of the box's middle
    lane: int | None = None  # its column
    last_reader_row: int = 0


def lay_out(parents: Sequence[Sequence[int]]) -> list[Place]:
    """`parents` has the boxes that each box reads, which come before it."""
    places = list(map(Place, _rows(parents)))
    by_row, lanes_ending = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for box, place in enumerate(places):
        by_row[place.row].append(box)
        for parent in parents[box]:
            places[parent].last_reader_row = max(places[parent].last_reader_row, place.row)

    def source(parent: int, row: int) -> int:
        place = places[parent]
        return place.column if place.lane is None or place.row == row - 1 else place.lane

    # Wide enough for everything to lie on one side of the middle.
    middle = (len(places) + 1) * (BOX_COLUMNS + 1)
    columns = bytearray(2 * middle)
    for row in range(max(by_row, default=0) + 1):
        for lane in lanes_ending[row]:
            columns[lane] = 0
        wishes = {
            box: sum(source(x, row) for x in parents[box]) // len(parents[box])
            for box in by_row[row]
            if parents[box]
        }
        beside = max(wishes.values(), default=middle)
        for box in sorted(by_row[row], key=lambda box: (box not in wishes, -len(parents[box]))):
            places[box].column = _take(columns, wishes.get(box, beside), BOX_COLUMNS, middle)
        for place in (places[box] for box in by_row[row - 1]):
            if place.last_reader_row > row:
                place.lane = _take(columns, place.column, 1, middle)
                lanes_ending[place.last_reader_row].append(place.lane)
        for box in by_row[row]:
            start = places[box].column - BOX_COLUMNS // 2
            columns[start : start + BOX_COLUMNS] = bytes(BOX_COLUMNS)
    return places


def _take(columns: bytearray, wish: int, width: int, middle: int) -> int:
    """The middle of the nearest free columns. Leaning to the middle keeps the picture narrow."""
    free, start = bytes(width), wish - width // 2
    if width > 1 and abs(wish - middle) > _LEEWAY:
        start += 2 if wish < middle else -2
    found = [columns.find(free, start), columns.rfind(free, 0, start + width)]
    start = min((x for x in found if x >= 0), key=lambda x: (abs(x - start), abs(x - middle)))
    columns[start : start + width] = b"\1" * width
    return start + width // 2


def _rows(parents: Sequence[Sequence[int]]) -> list[int]:
    """As high as there is room; but what only feeds in from the side stays near its reader."""
    rows = [0] * len(parents)
    boxes_in, open_row = Counter[int](), dict[int, int]()  # by row; by the row that was wanted
    for box in _branch_by_branch(parents):
        wanted = max((rows[x] + 1 for x in parents[box]), default=0)
        row = open_row.get(wanted, wanted)
        while boxes_in[row] == _BOXES_IN_A_ROW:
            row += 1
        open_row[wanted] = row
        boxes_in[row] += 1
        rows[box] = row
    is_side: list[bool] = []
    for sources in parents:
        is_side.append(len(sources) <= 1 and all(is_side[x] for x in sources))
    lowest: dict[int, int] = {}
    for box in reversed(range(len(parents))):
        target = lowest.get(box, rows[box])
        if is_side[box] and boxes_in[target] < _BOXES_IN_A_ROW:
            boxes_in.update({rows[box]: -1})
            boxes_in[target] += 1
            rows[box] = target
        for parent in parents[box]:
            lowest[parent] = min(lowest.get(parent, rows[box]), rows[box] - 1)
    top = min(rows, default=0)
    return [row - top for row in rows]


def _branch_by_branch(parents: Sequence[Sequence[int]]) -> Iterator[int]:
    """Each box after its parents. In the file's order, all of many branches may be open at once."""
    read = {parent for sources in parents for parent in sources}
    pending = [(box, False) for box in reversed(range(len(parents))) if box not in read]
    seen = set()
    while pending:
        box, is_ready = pending.pop()
        if is_ready:
            yield box
        elif box not in seen:
            seen.add(box)
            pending += [(box, True), *((parent, False) for parent in reversed(parents[box]))]
