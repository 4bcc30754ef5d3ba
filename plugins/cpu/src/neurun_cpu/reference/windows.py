"""Sliding windows over the axes between the batch and the channels."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from neurun.ir import Array, Sweep


def taps(
    image: Array, rows: Sweep, columns: Sweep, fill: float = 0
) -> Iterator[tuple[int, int, Array]]:
    """For each (y, x) of the kernel, the value under that tap at every output position."""
    padded = _padded(image, (rows, columns), fill)
    for y in range(rows.kernel):
        for x in range(columns.kernel):
            yield y, x, padded[:, positions(rows, y), positions(columns, x)]


def patches(data: Array, sweeps: Sequence[Sweep]) -> Array:
    """A view of [batch, *output positions, channels, *kernel], with zeros for padding."""
    spans = tuple((sweep.kernel - 1) * sweep.dilation + 1 for sweep in sweeps)
    windows = sliding_window_view(_padded(data, sweeps), spans, tuple(range(1, 1 + len(sweeps))))
    strided = [slice(None, None, sweep.stride) for sweep in sweeps]
    dilated = [slice(None, None, sweep.dilation) for sweep in sweeps]
    return windows[(slice(None), *strided, slice(None), *dilated)]


def positions(sweep: Sweep, tap: int) -> slice:
    """Where one tap of the kernel falls on the padded axis."""
    start = tap * sweep.dilation
    return slice(start, start + (sweep.output - 1) * sweep.stride + 1, sweep.stride)


def _padded(data: Array, sweeps: Sequence[Sweep], fill: float = 0) -> Array:
    amounts = [(0, 0), *((sweep.before, sweep.after) for sweep in sweeps), (0, 0)]
    return np.pad(data, amounts, constant_values=fill) if any(map(any, amounts)) else data
