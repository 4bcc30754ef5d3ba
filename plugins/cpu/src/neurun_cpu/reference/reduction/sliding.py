"""Combines the values under a sliding window, one axis at a time."""

from collections.abc import Mapping

import numpy as np

from neurun.ir import Array, Sweep, ops


def slide(reducer: ops.Reducer, values: Array, sweeps: Mapping[int, Sweep]) -> Array:
    """`sweeps` is by axis. Padding takes no part in the result."""
    for axis, sweep in sweeps.items():
        shape = (*values.shape[:axis], sweep.output, *values.shape[axis + 1 :])
        results = np.full(shape, reducer.identity(values.dtype))
        combine = _by_position if sweep.output < sweep.kernel else _by_tap  # the shorter loop
        combine(reducer.ufunc, values.swapaxes(0, axis), sweep, results.swapaxes(0, axis))
        values = results
    return values


def _by_position(ufunc: np.ufunc, values: Array, sweep: Sweep, results: Array) -> None:
    for position in range(sweep.output):
        _, window = _run(
            values, position * sweep.stride - sweep.before, sweep.dilation, sweep.kernel
        )
        if len(window):
            results[position] = np.asarray(ufunc.reduce(window, 0)).astype(results.dtype)


def _by_tap(ufunc: np.ufunc, values: Array, sweep: Sweep, results: Array) -> None:
    for tap in range(sweep.kernel):
        first, under = _run(values, tap * sweep.dilation - sweep.before, sweep.stride, sweep.output)
        reached = results[first : first + len(under)]
        ufunc(reached, under, out=reached)


def _run(values: Array, start: int, step: int, count: int) -> tuple[int, Array]:
    """Of `count` places from `start`: how many lie before the values, and those that lie within."""
    skipped = min(max(-(start // step), 0), count)
    return skipped, values[start + skipped * step :: step][: count - skipped]
