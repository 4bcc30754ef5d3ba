"""TensorFlow ops that come down to built-in ones."""

from dataclasses import dataclass

import numpy as np

from neurun import ModelError
from neurun.ir import GraphBuilder, Operand, ops
from neurun_cpu.custom.definition import PLAIN, Composition, require_shape


class AddV2(Composition):
    signatures = tuple(f"{name} {name} -> {name}" for name in ("float32", "int32", "int64"))

    def compose(self, graph: GraphBuilder, a: Operand, b: Operand) -> Operand:
        return graph.apply(ops.Add(), a, b)


@dataclass(frozen=True)
class All(Composition):
    signatures = ("bool int32 -> bool",)

    keep_dims: bool = False

    def compose(self, graph: GraphBuilder, data: Operand, axes: Operand) -> Operand:
        return graph.apply(ops.ReduceAll(self.keep_dims), data, axes)


class BroadcastTo(Composition):
    signatures = tuple(f"{name} int32|int64 -> {name}" for name in PLAIN)

    def compose(self, graph: GraphBuilder, data: Operand, shape: Operand) -> Operand:
        return graph.apply(ops.BroadcastTo(), data, shape)


@dataclass(frozen=True)
class BatchMatMul(Composition):
    signatures = ("float32 float32 -> float32",)

    adj_x: bool = False
    adj_y: bool = False

    def compose(self, graph: GraphBuilder, a: Operand, b: Operand) -> Operand:
        return graph.apply(ops.BatchMatMul(adj_x=self.adj_x, adj_y=self.adj_y), a, b)


@dataclass(frozen=True)
class MatMul(Composition):
    signatures = ("float32 float32 -> float32",)

    transpose_a: bool = False
    transpose_b: bool = False

    def compose(self, graph: GraphBuilder, a: Operand, b: Operand) -> Operand:
        require_shape(a, None, None)
        require_shape(b, None, None)
        return BatchMatMul(self.transpose_a, self.transpose_b).compose(graph, a, b)


@dataclass(frozen=True)
class FusedBatchNorm(Composition):
    """In training it takes the mean and variance from the batch. It gives only the result."""

    signatures = ("float32 float32 float32 float32 float32 -> float32",)

    epsilon: float = 1e-4
    data_format: str = "NHWC"
    is_training: bool = True

    def compose(self, graph: GraphBuilder, x: Operand, *parameters: Operand) -> Operand:
        if self.data_format not in ("NHWC", "NCHW"):
            raise ModelError(f"data_format must be 'NHWC' or 'NCHW', not {self.data_format!r}")
        channels = require_shape(x, None, None, None, None)[self.data_format.index("C")]

        def spread(vector: Operand) -> Operand:
            require_shape(vector, channels)
            shape = tuple(channels if name == "C" else 1 for name in self.data_format)
            return graph.apply(ops.Reshape(shape), vector)

        scale, offset = map(spread, parameters[:2])
        if self.is_training:
            axes = graph.constant([self.data_format.index(name) for name in "NHW"], np.int32)
            mean = graph.apply(ops.Mean(keep_dims=True), x, axes)
            squares = graph.apply(ops.SquaredDifference(), x, mean)
            variance = graph.apply(ops.Mean(keep_dims=True), squares, axes)
        else:
            mean, variance = map(spread, parameters[2:])
        variance = graph.apply(ops.Add(), variance, graph.constant(self.epsilon, np.float32))
        gain = graph.apply(ops.Mul(), graph.apply(ops.Rsqrt(), variance), scale)
        scaled = graph.apply(ops.Mul(), graph.apply(ops.Sub(), x, mean), gain)
        return graph.apply(ops.Add(), scaled, offset)
