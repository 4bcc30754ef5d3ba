"""The ways to make one value of many, which reductions, segments and windows share."""

from enum import Enum
from typing import Any

import numpy as np

from neurun.ir.operand import Array


class Combiner(Enum):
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
            return np.array(highest if self is Combiner.MINIMUM else lowest, dtype)
        if dtype.kind == "b":
            return np.array(self is Combiner.MINIMUM)
        return np.array(np.inf if self is Combiner.MINIMUM else -np.inf, dtype)

    def of_nothing(self, dtype: np.dtype[Any]) -> Array:
        """The result for no values, which the format keeps finite."""
        return np.asarray(np.nan_to_num(self.identity(dtype)))


_UFUNCS: dict[Combiner, np.ufunc] = {
    Combiner.ADD: np.add,
    Combiner.MUL: np.multiply,
    Combiner.MINIMUM: np.minimum,
    Combiner.MAXIMUM: np.maximum,
    Combiner.ALL: np.logical_and,
    Combiner.ANY: np.logical_or,
}
