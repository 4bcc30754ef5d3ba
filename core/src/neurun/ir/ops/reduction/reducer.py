"""The ways to make one value of many, which reductions, segments and windows share."""

from enum import Enum
from typing import Any

import numpy as np

from neurun.errors import UnsupportedError
from neurun.ir.graph import Graph
from neurun.ir.operand import Array


class Reducer(Enum):
    ADD = 1
    MUL = 2
    MINIMUM = 3
    MAXIMUM = 4
    ALL = 5
    ANY = 6

    @staticmethod
    def of(body: Graph) -> "Reducer":
        """What a graph of one op does with its two inputs."""
        names = [node.op.builtin or node.op.name for node in body.nodes]
        if len(names) != 1 or names[0] not in _BODIES:
            raise UnsupportedError(f"its body is {names}, but must be one of {', '.join(_BODIES)}")
        return _BODIES[names[0]]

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
_BODIES = {
    "ADD": Reducer.ADD,
    "MUL": Reducer.MUL,
    "MINIMUM": Reducer.MINIMUM,
    "MAXIMUM": Reducer.MAXIMUM,
    "LOGICAL_AND": Reducer.ALL,
    "LOGICAL_OR": Reducer.ANY,
    "STABLEHLO_ADD": Reducer.ADD,
    "STABLEHLO_MULTIPLY": Reducer.MUL,
    "STABLEHLO_MINIMUM": Reducer.MINIMUM,
    "STABLEHLO_MAXIMUM": Reducer.MAXIMUM,
    "STABLEHLO_AND": Reducer.ALL,
    "STABLEHLO_OR": Reducer.ANY,
}
