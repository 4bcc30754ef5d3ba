"""Matrix products that widen their weights a tile at a time, and so never copy them whole."""

import numpy as np

from neurun.ir import Array

_TILE = 1 << 17  # weights, few enough to stay in the cache once widened
_EXACT_DEPTH = 256  # float32 holds any sum of this many products of 8-bit steps


def product(rows: Array, weights: Array) -> Array:
    """[..., m, depth] by [..., units, depth] gives [..., m, units], as floats.

    It is exact for integers. Those of float32 `rows`, and their weights, must be within 255 of 0.
    """
    if weights.dtype == rows.dtype:
        return np.asarray(rows @ weights.mT)
    units, depth = weights.shape[-2:]
    batch = np.broadcast_shapes(rows.shape[:-2], weights.shape[:-2])
    sums = np.zeros((*batch, rows.shape[-2], units))
    run = _EXACT_DEPTH if rows.dtype == np.float32 else max(depth, 1)
    count = max(_TILE // run, rows.shape[-2])
    for first in range(0, units, count):
        for start in range(0, depth, run):
            tile = weights[..., first : first + count, start : start + run].astype(rows.dtype)
            sums[..., first : first + count] += rows[..., start : start + run] @ tile.mT
    return sums
