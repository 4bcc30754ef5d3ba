"""Holds what a plain Python function returns to what the model expects of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neurun.errors import BackendError
from neurun.ir import Array, OperandInfo


def checked_results(op: object, results: Any, expected: Sequence[OperandInfo]) -> list[Array]:
    arrays = [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])]
    if len(arrays) != len(expected):
        raise BackendError(f"{op} returned {len(arrays)} arrays for {len(expected)} outputs")
    for array, info in zip(arrays, expected, strict=True):
        if array.dtype != info.dtype or (array.shape != info.shape and not info.dynamic):
            raise BackendError(f"{op} returned {array.dtype} {list(array.shape)} for {info}")
    return arrays
