"""Writes boxes as SVG, or as source for Graphviz."""

from collections.abc import Callable, Iterator
from html import escape

from rich.cells import cell_len, set_cell_size

from neurun_cli.inspecting.boxes import Box, colours
from neurun_cli.inspecting.layout import BOX_COLUMNS, Place, lay_out
from neurun_cli.terminal import plain

_COLUMN, _ROW, _HEIGHT, _MARGIN, _KEY_ROW = 13, 66, 36, 16, 20  # in pixels
_WIDTH = (BOX_COLUMNS - 1) * _COLUMN
_STYLE = (
    "text{font:10px monospace;fill:#222}.title{font-size:11px;font-weight:bold}"
    "svg{background:#fff}g text{text-anchor:middle}rect{stroke:#555}path{fill:none;stroke:#777}"
)


def svg(boxes: list[Box]) -> str:
    places, fills = lay_out([box.parents for box in boxes]), colours(boxes)
    columns = [x.column + side * BOX_COLUMNS / 2 for x in places for side in (-1, 1)]
    columns += [x.lane for x in places if x.lane is not None]
    left, right = min(columns, default=0), max(columns, default=0)
    top = 2 * _MARGIN + _KEY_ROW * len(fills)
    width = max(round((right - left) * _COLUMN), 2 * _WIDTH) + 2 * _MARGIN
    height = top + _ROW * (max((x.row for x in places), default=0) + 1)

    def x_of(column: int) -> int:
        return round((column - left) * _COLUMN) + _MARGIN

    def edges(box: Box, place: Place) -> Iterator[str]:
        """Those that bend do so between two rows."""

        def bend(start: int, end: int, row: int) -> str:
            y, gap = top + row * _ROW, _ROW - _HEIGHT
            x0, x1, halfway = x_of(start), x_of(end), y - gap // 2
            return f"M{x0} {y - gap}C{x0} {halfway} {x1} {halfway} {x1} {y}"

        for parent in (places[x] for x in box.parents):
            is_near = parent.lane is None or parent.row == place.row - 1
            yield bend(parent.column if is_near else parent.lane or 0, place.column, place.row)
        if place.lane is not None:
            end = top + (place.last_reader_row - 1) * _ROW + _HEIGHT
            yield f"{bend(place.column, place.lane, place.row + 1)}V{end}"

    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}">',
        f"<style>{_STYLE}</style>",
    ]
    for number, (group, fill) in enumerate(fills.items()):
        y = _MARGIN + number * _KEY_ROW
        lines.append(f'<rect x="{_MARGIN}" y="{y}" width="24" height="14" fill="{fill}"/>')
        lines.append(f'<text x="{_MARGIN + 32}" y="{y + 11}">{escape(plain(group))}</text>')
    for box, place in zip(boxes, places, strict=True):
        if path := "".join(edges(box, place)):
            lines.append(f'<path d="{path}"/>')
        tooltip = escape("\n".join(box.details))
        lines.append(
            f'<g transform="translate({x_of(place.column)} {top + place.row * _ROW})">'
            f'<title>{tooltip}</title><rect x="{-_WIDTH // 2}" width="{_WIDTH}" height="{_HEIGHT}" '
            f'rx="5" fill="{fills[box.group]}"/><text class="title" y="15">{_fitted(box.title, 26)}'
            f'</text><text y="29">{_fitted(box.subtitle, 29)}</text></g>'
        )
    return "\n".join([*lines, "</svg>\n"])


def _fitted(text: str, cells: int) -> str:
    return escape(text if cell_len(text) <= cells else f"{set_cell_size(text, cells - 1)}…")


def dot(boxes: list[Box]) -> str:
    fills = colours(boxes)
    lines = ["digraph model {", 'node [shape=box, style="rounded,filled", fontname=monospace]']
    for number, box in enumerate(boxes):
        label, fill = _quoted(box.title, box.subtitle, box.group), fills[box.group]
        lines.append(f'{number} [label={label}, fillcolor="{fill}"]')
        lines += [f"{parent} -> {number}" for parent in box.parents]
    return "\n".join([*lines, "}\n"])


def _quoted(*lines: str) -> str:
    """Graphviz reads both backslashes and HTML's entities in a label."""
    return '"' + "\\n".join(escape(plain(x)[:200]).replace("\\", "\\\\") for x in lines) + '"'


FORMATS: dict[str, Callable[[list[Box]], str]] = {".svg": svg, ".dot": dot}
