"""Ops that combine all the values along some axes."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import (
    integers,
    require_an_axis,
    require_dtype,
    require_same_dtype,
    require_size,
    resolve_axis,
)
from neurun.ir.ops.reduction.reducer import Reducer


@dataclass(frozen=True)
class Reduce(Op):
    """Inputs are (data, axes). Integers that are not quantised wrap round."""

    reducer: ClassVar[Reducer]
    required_inputs = 2

    keep_dims: bool = False

    def axes(self, node: Node) -> tuple[int, ...]:
        """Sorted, without repeats or negative numbers."""
        data, axes = node.inputs
        if not data.shape:
            return ()  # the format ignores the axes of a scalar
        return tuple(sorted({resolve_axis(axis, len(data.shape)) for axis in integers(axes)}))

    def count(self, node: Node) -> int:
        """How many values go into each result."""
        return math.prod(node.data.shape[axis] for axis in self.axes(node))

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        shape, axes = node.data.shape, self.axes(node)
        if self.keep_dims:
            return [tuple(1 if axis in axes else size for axis, size in enumerate(shape))]
        return [tuple(size for axis, size in enumerate(shape) if axis not in axes)]

    def can_evaluate(self, node: Node) -> bool:
        data, output = node.data, node.output
        if self.reducer in (Reducer.ALL, Reducer.ANY):
            return data.dtype.kind == "b"
        if self.reducer in (Reducer.MINIMUM, Reducer.MAXIMUM) and data.is_quantized:
            return data.is_coded_like(output) and not data.quantization.per_channel
        return data.dtype.kind in "biuf" and not (data.is_quantized or output.is_quantized)

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        data = inputs[0]
        if data.size == 0:
            return np.full(node.output.shape, self.reducer.of_nothing(data.dtype))
        wide = np.float64 if data.dtype.kind == "f" and self.reducer is Reducer.ADD else None
        results = self.reducer.ufunc.reduce(data, self.axes(node), wide, keepdims=self.keep_dims)
        return np.asarray(results).astype(data.dtype, copy=False)


class Mean(Reduce):
    """The mean of integers that are not quantised is rounded towards zero."""

    builtin = "MEAN"
    reducer = Reducer.ADD

    def can_evaluate(self, node: Node) -> bool:
        return False


class Sum(Reduce):
    builtin = "SUM"
    reducer = Reducer.ADD


class ReduceProd(Reduce):
    builtin = "REDUCE_PROD"
    reducer = Reducer.MUL


class ReduceMax(Reduce):
    builtin = "REDUCE_MAX"
    reducer = Reducer.MAXIMUM


class ReduceMin(Reduce):
    builtin = "REDUCE_MIN"
    reducer = Reducer.MINIMUM


class ReduceAny(Reduce):
    builtin = "REDUCE_ANY"
    reducer = Reducer.ANY


class ReduceAll(Reduce):
    builtin = "REDUCE_ALL"
    reducer = Reducer.ALL


@dataclass(frozen=True)
class CumSum(Op):
    """Inputs are (data, axis). An exclusive sum leaves out the value at its own position."""

    builtin = "CUMSUM"
    required_inputs = 2

    exclusive: bool = False
    reverse: bool = False

    def output_shapes(self, node: Node) -> list[Shape]:
        data, axis = node.inputs
        require_same_dtype(data, node.output)
        require_an_axis(data)
        require_dtype(axis, "int32", "int64")
        require_size(axis, 1)
        if axis.is_constant:
            resolve_axis(axis.constant.item(), len(data.shape))
        return [data.shape]
