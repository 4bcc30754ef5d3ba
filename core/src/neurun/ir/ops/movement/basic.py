"""Ops that move values without computing new ones. The compiler can evaluate them all."""

import math
from dataclasses import dataclass
from types import EllipsisType

import numpy as np

from neurun.errors import ModelError
from neurun.ir.activation import Activation
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Operand, Shape
from neurun.ir.ops.checks import integers, require_same_dtype, resolve_axis
from neurun.ir.quantization import round_half_away
from neurun.ir.window import Pair


class Movement(Op):
    def can_evaluate(self, node: Node) -> bool:
        return True


@dataclass(frozen=True)
class Reshape(Movement):
    """The new shape is the second input if that is an integer vector, or else `new_shape`."""

    builtin = "RESHAPE"
    optional_inputs = 1

    new_shape: Shape = ()

    def output_shapes(self, node: Node) -> list[Shape]:
        data, given = node.inputs[0], node.optional_input(1)
        require_same_dtype(data, node.output)
        if given and len(given.shape) == 1 and given.dtype.kind == "i":
            wanted = tuple(integers(given))
        else:
            wanted = () if self.new_shape == (0,) else self.new_shape  # old files' scalar
        known = math.prod(size for size in wanted if size != -1)
        shape = tuple(data.info.size // max(known, 1) if size == -1 else size for size in wanted)
        if wanted.count(-1) > 1 or min(shape, default=0) < 0 or math.prod(shape) != data.info.size:
            raise ModelError(f"shape {list(data.shape)} cannot become {list(wanted)}")
        return [shape]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return inputs[0].reshape(node.output.shape)


@dataclass(frozen=True)
class Concat(Movement):
    """Inputs that are quantised differently from the output are rescaled."""

    builtin = "CONCATENATION"
    optional_inputs = None

    axis: int = 0
    activation: Activation = Activation.NONE

    def output_shapes(self, node: Node) -> list[Shape]:
        first = node.inputs[0]
        require_same_dtype(node.output, *node.inputs)
        axis = resolve_axis(self.axis, len(first.shape))
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for part in node.inputs:
            if part.shape != (*before, *part.shape[axis : axis + 1], *after) or (
                len(part.shape) != len(first.shape)
            ):
                raise ModelError(f"tensors {first} and {part} may differ only along axis {axis}")
        return [(*before, sum(part.shape[axis] for part in node.inputs), *after)]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        parts = [_rescaled(*part, node.output) for part in zip(inputs, node.inputs, strict=True)]
        joined: Array = np.concatenate(parts, self.axis)
        if self.activation is Activation.NONE:
            return joined
        return np.clip(joined, *self.activation.bounds(node.output))


def _rescaled(values: Array, source: Operand, target: Operand) -> Array:
    old, new = source.info.quantization, target.info.quantization
    if not old or not new or old == new or old.per_channel or new.per_channel:
        return values
    # Each step is in float32, in LiteRT's order, so that the results are the same to the bit.
    ratio = np.float32(old.scale) * (np.float32(1) / np.float32(new.scale))
    steps = round_half_away(values.astype(np.float32) * ratio - np.float32(old.zero_point) * ratio)
    return np.clip(steps + new.zero_point, *Activation.NONE.bounds(target)).astype(target.dtype)


@dataclass(frozen=True)
class Pack(Movement):
    """Stacks its inputs along a new axis."""

    builtin = "PACK"
    optional_inputs = None

    axis: int = 0

    def output_shapes(self, node: Node) -> list[Shape]:
        first = node.inputs[0]
        require_same_dtype(node.output, *node.inputs)
        for part in node.inputs:
            if part.shape != first.shape:
                raise ModelError(f"tensors {first} and {part} must have the same shape")
        axis = resolve_axis(self.axis, len(first.shape) + 1)
        return [(*first.shape[:axis], len(node.inputs), *first.shape[axis:])]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.stack(inputs, self.axis)


class Pad(Movement):
    """Surrounds the data with the value that stands for zero. Inputs are (data, amounts)."""

    builtin = "PAD"
    required_inputs = 2

    def amounts(self, node: Node) -> list[Pair]:
        """(before, after) for each axis."""
        data, amounts = node.inputs
        values = integers(amounts)
        if len(values) != 2 * len(data.shape) or min(values, default=0) < 0:
            raise ModelError(f"{values} is not two amounts, of 0 or more, for each axis of {data}")
        return list(zip(values[::2], values[1::2], strict=True))

    def output_shapes(self, node: Node) -> list[Shape]:
        data = node.inputs[0]
        require_same_dtype(data, node.output)
        amounts = zip(data.shape, self.amounts(node), strict=True)
        return [tuple(before + size + after for size, (before, after) in amounts)]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        zero = node.output.quantization.zero_points[0] if node.output.is_quantized else 0
        return np.pad(inputs[0], self.amounts(node) or 0, constant_values=zero)


@dataclass(frozen=True)
class StridedSlice(Movement):
    """Python's slicing. Inputs are (data, begin, end, strides); bit i of a mask is for entry i."""

    builtin = "STRIDED_SLICE"
    required_inputs = 4

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    end_is_length: bool = False

    def subscript(self, node: Node) -> tuple[slice | int | EllipsisType | None, ...]:
        """The slice, as NumPy takes it."""
        begins, ends, strides = map(integers, node.inputs[1:])
        if not len(begins) == len(ends) == len(strides):
            raise ModelError("begin, end and strides must have the same length")
        entries: list[slice | int | EllipsisType | None] = []
        for i, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
            if self.ellipsis_mask >> i & 1:
                entries.append(...)
            elif self.new_axis_mask >> i & 1:
                entries.append(None)
            elif self.shrink_axis_mask >> i & 1:
                entries.append(0 if self.begin_mask >> i & 1 else begin)
            else:
                start = None if self.begin_mask >> i & 1 else begin
                stop = None if self.end_mask >> i & 1 else end + begin * self.end_is_length
                entries.append(slice(start, stop, stride))
        return tuple(entries)

    def output_shapes(self, node: Node) -> list[Shape]:
        data = node.inputs[0]
        require_same_dtype(data, node.output)
        try:
            return [np.broadcast_to(0, data.shape)[self.subscript(node)].shape]
        except (IndexError, ValueError) as error:
            raise ModelError(f"tensor {data} cannot be sliced so: {error}") from None

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.asarray(inputs[0][self.subscript(node)])


class ShapeOf(Movement):
    """Reads no values, so the compiler always folds it."""

    builtin = "SHAPE"

    def output_shapes(self, node: Node) -> list[Shape]:
        if node.output.dtype not in (np.int32, np.int64):
            raise ModelError(f"its output {node.output} must be int32 or int64")
        return [(len(node.inputs[0].shape),)]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.array(node.inputs[0].shape, node.output.dtype)
