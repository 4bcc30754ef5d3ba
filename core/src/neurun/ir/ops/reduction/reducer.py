"""The ways to make one value of many, which reductions, segments and windows share."""

from enum import Enum
from typing import Any

import numpy as np

from neurun.ir.operand import Array


class Reducer(Enum):
    ADD = 1
    MUL = 2
    MINIMUM = 3
    MAXIMUM = 4
    ALL = 5
    ANY = 6

    @property
    def ufunc(self) -> np.ufunc:
        return _UFUNCS[self]

    def identity(self, dtype: np.dtype[Any]) -> Array:
        """The value that leaves any other as it is."""
        if self.ufunc.identity is not None:
            return np.array(self.ufunc.identity, dtype)
        if dtype.kind in "iu":
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
            return np.array(highest if self is Reducer.MINIMUM else lowest, dtype)
        if dtype.kind == "b":
            return np.array(self is Reducer.MINIMUM)
        return np.array(np.inf if self is Reducer.MINIMUM else -np.inf, dtype)

    def of_nothing(self, dtype: np.dtype[Any]) -> Array:
        """The result for no values, which the format keeps finite."""
        return np.asarray(np.nan_to_num(self.identity(dtype)))


_UFUNCS: dict[Reducer, np.ufunc] = {
    Reducer.ADD: np.add,
    Reducer.MUL: np.multiply,
    Reducer.MINIMUM: np.minimum,
    Reducer.MAXIMUM: np.maximum,
    Reducer.ALL: np.logical_and,
    Reducer.ANY: np.logical_or,
}
