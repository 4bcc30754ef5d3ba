"""Ops that change the shape, and leave the values in their order."""

import math
from dataclasses import dataclass

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import integers, require_same_dtype, resolve_axis
from neurun.ir.ops.movement.base import View
from neurun.ir.ops.movement.operands import single_integer


class Reshaping(View):
    def views(self, node: Node, data: Array) -> list[Array]:
        return [data]


@dataclass(frozen=True)
class Reshape(Reshaping):
    """The new shape is the second input if that is an integer vector, or else `new_shape`."""

    builtin = "RESHAPE"
    optional_inputs = 1

    new_shape: Shape = ()

    def output_shapes(self, node: Node) -> list[Shape]:
        data, given = node.data, node.optional_input(1)
        require_same_dtype(data, node.output)
        if given and len(given.shape) == 1 and given.dtype.kind == "i":
            wanted = tuple(integers(given))
        else:
            wanted = () if self.new_shape == (0,) else self.new_shape  # old files' scalar
        # Beside a 0, any size would do for a -1: take the one that suits the other axes.
        total = math.prod(filter(None, data.shape)) if 0 in wanted else data.info.size
        missing = total // math.prod(size for size in wanted if size > 0)
        shape = tuple(missing if size == -1 else size for size in wanted)
        if wanted.count(-1) > 1 or min(shape, default=0) < 0 or math.prod(shape) != data.info.size:
            raise ModelError(f"shape {list(data.shape)} cannot become {list(wanted)}")
        return [shape]


@dataclass(frozen=True)
class Squeeze(Reshaping):
    """Removes the given axes of size 1, or all of them if none is given."""

    builtin = "SQUEEZE"

    squeeze_dims: tuple[int, ...] = ()

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        shape = node.data.shape
        removable = {axis for axis, size in enumerate(shape) if size == 1}
        removed = {resolve_axis(axis, len(shape)) for axis in self.squeeze_dims} or removable
        if wrong := removed - removable:
            raise ModelError(f"axis {min(wrong)} of tensor {node.data} must have size 1")
        return [tuple(size for axis, size in enumerate(shape) if axis not in removed)]


class ExpandDims(Reshaping):
    """Inserts an axis of size 1. Inputs are (data, axis)."""

    builtin = "EXPAND_DIMS"
    required_inputs = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        shape = node.data.shape
        axis = resolve_axis(single_integer(node.inputs[1]), len(shape) + 1)
        return [(*shape[:axis], 1, *shape[axis:])]
