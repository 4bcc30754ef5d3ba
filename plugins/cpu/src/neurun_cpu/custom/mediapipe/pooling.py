"""Max pooling that remembers where each maximum was, and its inverse."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np

from neurun import InputError
from neurun.ir import Activation, Array, Operand, Padding, Shape, Sweep, Window, ops
from neurun.plugin import CustomNode
from neurun_cpu.custom.definition import CustomOp, require_shape
from neurun_cpu.custom.options import Positive, Within, from_options, struct_options
from neurun_cpu.reference.windows import taps

PaddingCode: TypeAlias = Annotated[int, Within(1, 2)]
PADDINGS = {1: Padding.SAME, 2: Padding.VALID}
_ACTIVATIONS = (Activation.NONE, Activation.RELU, Activation.RELU_N1_TO_1, Activation.RELU6)


@dataclass(frozen=True)
class _Pooling(CustomOp):
    """An index is a float: a place in the window, counted row by row, plus 0.1."""

    padding: PaddingCode
    stride_width: Positive
    stride_height: Positive
    filter_width: Positive
    filter_height: Positive
    activation: Annotated[int, Within(0, len(_ACTIVATIONS) - 1)]

    @classmethod
    def parse(cls, op: ops.Custom) -> CustomOp:
        return from_options(cls, struct_options(op.userdata, *cls.__match_args__))


class MaxPoolingWithArgmax(_Pooling):
    signatures = ("float32 -> float32 float32",)

    def output_shapes(self, image: Operand) -> list[Shape]:
        batch, _, _, channels = require_shape(image, None, None, None, None)
        rows, columns = self._sweeps(image.shape)
        return [(batch, rows.output, columns.output, channels)] * 2

    def compute(self, node: CustomNode, image: Array) -> tuple[Array, Array]:
        first, *others = (tap for _, _, tap in taps(image, *self._sweeps(image.shape), -np.inf))
        best, places = first.copy(), np.zeros(first.shape, np.float32)
        for place, tap in enumerate(others, 1):
            np.maximum(places, (tap > best) * np.float32(place), out=places)
            np.maximum(best, tap, out=best)
        return best.clip(*_ACTIVATIONS[self.activation].value), places + 0.1

    def _sweeps(self, image: Shape) -> tuple[Sweep, Sweep]:
        window = Window((self.stride_height, self.stride_width), padding=PADDINGS[self.padding])
        return window.sweeps(image, (self.filter_height, self.filter_width))


class MaxUnpooling(_Pooling):
    """The filter's size alone decides the output's. Padding and activation have no effect."""

    signatures = ("float32 float32 -> float32",)

    def output_shapes(self, values: Operand, indices: Operand) -> list[Shape]:
        batch, height, width, channels = require_shape(values, None, None, None, None)
        require_shape(indices, *values.shape)
        return [(batch, height * self.filter_height, width * self.filter_width, channels)]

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
