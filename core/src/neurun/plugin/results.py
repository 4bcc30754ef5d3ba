"""Holds what a plain Python function returns to what the model expects of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neurun.ir import Array, OperandInfo


def checked_results(results: Any, expected: Sequence[OperandInfo]) -> list[Array]:
    """The caller adds the op's name to the errors."""
    is_list = isinstance(results, list) and all(isinstance(x, np.ndarray) for x in results)
    several = is_list or isinstance(results, tuple)
    arrays = list(map(np.asarray, results if several else [] if results is None else [results]))
    if len(arrays) != len(expected):
        raise ValueError(f"it returned {len(arrays)} arrays for {len(expected)} outputs")
    for array, info in zip(arrays, expected, strict=True):
        if array.dtype != info.dtype or (array.shape != info.shape and not info.dynamic):
            raise ValueError(f"it returned {array.dtype} {list(array.shape)} for output {info}")
    return arrays
