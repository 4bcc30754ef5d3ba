"""Reading an image between its pixels."""

from collections.abc import Callable

import numpy as np

from neurun.ir import Array


def interpolated(read: Callable[[Array, Array], Array], y: Array, x: Array) -> Array:
    """Blends the four pixels round each point. `read(rows, columns)` adds an axis of channels."""
    top, left = np.floor(y), np.floor(x)
    down, right = (y - top)[..., None], (x - left)[..., None]
    rows, columns = top.astype(np.intp), left.astype(np.intp)
    upper, lower = (
        (1 - right) * read(row, columns) + right * read(row, columns + 1)
        for row in (rows, rows + 1)
    )
    return np.asarray((1 - down) * upper + down * lower)
