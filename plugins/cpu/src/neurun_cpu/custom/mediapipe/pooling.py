"""Max pooling that remembers where each maximum was, and its inverse."""

import math
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np

from neurun import InputError
from neurun.ir import (
    Activation,
    Array,
    Graph,
    GraphBuilder,
    Operand,
    Padding,
    Shape,
    Sweep,
    Window,
    ops,
)
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import CustomOp, require_shape
from neurun_cpu.custom.options import Positive, Within, from_options, struct_options
from neurun_cpu.reference.windows import taps

PaddingCode: TypeAlias = Annotated[int, Within(1, 2)]
_Side: TypeAlias = Annotated[int, Within(1, 256)]  # each place in a window is a pass
PADDINGS = {1: Padding.SAME, 2: Padding.VALID}
_MOST_TAPS = 16  # in an expansion
_ACTIVATIONS = (Activation.NONE, Activation.RELU, Activation.RELU_N1_TO_1, Activation.RELU6)


@dataclass(frozen=True)
class _Pooling(CustomOp):
    """An index is a float: a place in the window, counted row by row, plus 0.1."""

    padding: PaddingCode
    stride_width: Positive
    stride_height: Positive
    filter_width: _Side
    filter_height: _Side
    activation: Annotated[int, Within(0, len(_ACTIVATIONS) - 1)]

    @classmethod
    def parse(cls, op: ops.Custom) -> CustomOp:
        return from_options(cls, struct_options(op.userdata, *cls.__match_args__))


class MaxPoolingWithArgmax(_Pooling):
    signatures = ("float32 -> float32 float32",)

    def output_shapes(self, image: Operand) -> list[Shape]:
        rows, columns = self._sweeps(image)
        return [(image.shape[0], rows.output, columns.output, image.shape[3])] * 2

    def compute(self, node: CustomNode, image: Array) -> tuple[Array, Array]:
        first, *others = (tap for _, _, tap in taps(image, *self._sweeps(node.data), -np.inf))
        best, places = first.copy(), np.zeros(first.shape, np.float32)
        for place, tap in enumerate(others, 1):
            np.maximum(places, (tap > best) * np.float32(place), out=places)
            np.maximum(best, tap, out=best)
        return best.clip(*_ACTIVATIONS[self.activation].value), places + 0.1

    def expand(self, node: CustomNode) -> Graph | None:
        (image,), graph = node.inputs, GraphBuilder(node.inputs)
        rows, columns = self._sweeps(image)
        count = rows.kernel * columns.kernel
        if rows.after or columns.after or not 1 < count <= _MOST_TAPS or not image.info.size:
            return None
        strides, kernel = (rows.stride, columns.stride), (rows.kernel, columns.kernel)
        best = graph.apply(ops.MaxPool2D(window=Window(strides), kernel=kernel), image)
        places = graph.constant(count - 0.9)
        for place in reversed(range(count - 1)):
            y, x = divmod(place, columns.kernel)
            ends = [s.size - s.kernel + 1 + start for s, start in ((rows, y), (columns, x))]
            box = [0, y, x, 0], [image.shape[0], *ends, image.shape[3]], [1, *strides, 1]
            tap = graph.apply(ops.StridedSlice(), image, *box)
            loses = graph.apply(ops.Less(), tap, best, like=graph.tensor((), bool))
            places = graph.apply(ops.SelectV2(), loses, places, place + 0.1)
        if self.activation:
            best = graph.apply(ops.Add(_ACTIVATIONS[self.activation]), best, 0.0)
        return graph.finish(best, places)

    def _sweeps(self, image: Operand) -> tuple[Sweep, Sweep]:
        window = Window((self.stride_height, self.stride_width), padding=PADDINGS[self.padding])
        shape = require_shape(image, None, None, None, None)
        return window.sweeps(shape, (self.filter_height, self.filter_width))


class MaxUnpooling(_Pooling):
    """The filter's size alone decides the output's. Padding and activation have no effect."""

    signatures = ("float32 float32 -> float32",)

    def output_shapes(self, values: Operand, indices: Operand) -> list[Shape]:
        batch, height, width, channels = require_shape(values, None, None, None, None)
        require_shape(indices, *values.shape)
        return [(batch, height * self.filter_height, width * self.filter_width, channels)]

    def expand(self, node: CustomNode) -> Graph | None:
        """Where the windows tile the output."""
        (values, indices), graph = node.inputs, GraphBuilder(node.inputs)
        sides, shape = (self.filter_height, self.filter_width), self.output_shapes(*node.inputs)[0]
        if sides != (self.stride_height, self.stride_width) or not values.info.size:
            return None
        # The zeros are looked up by the extreme indices, so that a bad index is an error.
        integers, every_axis = graph.tensor((), np.int32, name="index"), list(range(4))
        extremes = (graph.apply(op(), indices, every_axis) for op in (ops.ReduceMin, ops.ReduceMax))
        ends = graph.apply(ops.Cast(), graph.apply(ops.Pack(), *extremes), like=integers)
        zeros = graph.apply(ops.Gather(), np.zeros(math.prod(sides), np.float32), ends)
        zero = graph.apply(ops.Sum(), zeros, [0])
        spread = ops.Reshape((*values.shape[:2], 1, values.shape[2], 1, values.shape[3]))
        places = graph.apply(ops.Cast(), graph.apply(spread, indices), like=integers)
        window = np.arange(math.prod(sides), dtype=np.int32).reshape(sides[0], 1, sides[1], 1)
        is_here = graph.apply(ops.Equal(), places, window, like=graph.tensor((), bool))
        result = graph.apply(ops.SelectV2(), is_here, graph.apply(spread, values), zero)
        return graph.finish(graph.apply(ops.Reshape(shape), result))

    def compute(self, node: CustomNode, values: Array, indices: Array) -> Array:
        count = self.filter_height * self.filter_width
        if not (valid := (indices > -1) & (indices < count)).all():
            raise InputError(f"index {indices[~valid][0]:g} is outside a window of {count}")
        places, result = indices.astype(np.int32), np.zeros(node.output.shape, np.float32)
        for place in reversed(range(count)):  # where windows overlap, the later one wins
            y, x = divmod(place, self.filter_width)
            rows, to_rows = _scatter(values.shape[1], self.filter_height, self.stride_height, y)
            columns, to_columns = _scatter(values.shape[2], self.filter_width, self.stride_width, x)
            target, source = result[:, to_rows, to_columns], np.s_[:, rows, columns]
            target[...] = np.where(places[source] == place, values[source], target)
        return result


def _scatter(size: int, kernel: int, stride: int, tap: int) -> tuple[slice, slice]:
    """Along one axis, the inputs whose tap lies within the output, and where it lies."""
    offset = tap - max((size - 1) * (stride - kernel), 0) // 2
    first = max(-(offset // stride), 0)
    end = max(min(size, -((offset - size * kernel) // stride)), first)
    return slice(first, end), slice(first * stride + offset, end * stride + offset, stride)
