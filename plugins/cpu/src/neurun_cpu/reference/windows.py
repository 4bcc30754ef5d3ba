"""Sliding windows, as one shifted image for each tap of the kernel."""

from collections.abc import Iterator

import numpy as np

from neurun.ir import Array, Sweep


def taps(
    image: Array, rows: Sweep, columns: Sweep, fill: float = 0
) -> Iterator[tuple[int, int, Array]]:
    """For each (y, x) of the kernel, the value under that tap at every output position."""
    amounts = [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)]
    padded = np.pad(image, amounts, constant_values=fill)
    for y in range(rows.kernel):
        for x in range(columns.kernel):
            yield y, x, padded[:, _positions(rows, y), _positions(columns, x)]


def _positions(sweep: Sweep, tap: int) -> slice:
    start = tap * sweep.dilation
    return slice(start, start + (sweep.output - 1) * sweep.stride + 1, sweep.stride)
