"""Ops that reorder or repeat along whole axes."""

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import integers, require_same_dtype, require_size, resolve_axis
from neurun.ir.ops.movement.base import View
from neurun.ir.ops.movement.operands import require_integers, require_one_per_axis, sizes_in


class Transpose(View):
    """Inputs are (data, permutation)."""

    builtin = "TRANSPOSE"
    required_inputs = 2

    def permutation(self, node: Node) -> tuple[int, ...]:
        """The axis of the data that each axis of the output is."""
        given, rank = integers(node.inputs[1]), len(node.data.shape)
        axes = tuple(resolve_axis(axis, rank) for axis in given)
        if sorted(axes) != list(range(rank)):
            raise ModelError(f"{given} does not name each axis of tensor {node.data} once")
        return axes

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        return [tuple(node.data.shape[axis] for axis in self.permutation(node))]

    def views(self, node: Node, data: Array) -> list[Array]:
        return [data.transpose(self.permutation(node))]


class ReverseV2(View):
    """Inputs are (data, axes)."""

    builtin = "REVERSE_V2"
    required_inputs = 2

    def axes(self, node: Node) -> set[int]:
        given = integers(node.inputs[1])
        axes = {resolve_axis(axis, len(node.data.shape)) for axis in given}
        if len(axes) != len(given):
            raise ModelError(f"{given} names an axis of tensor {node.data} twice")
        return axes

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        require_integers(node.inputs[1])
        if node.inputs[1].is_constant:
            self.axes(node)
        return [node.data.shape]

    def views(self, node: Node, data: Array) -> list[Array]:
        axes = self.axes(node)
        return [np.flip(data, tuple(axes)) if axes else data]


class BroadcastTo(View):
    """Inputs are (data, shape)."""

    builtin = "BROADCAST_TO"
    required_inputs = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        data, shape = node.data, sizes_in(node.inputs[1])
        require_same_dtype(data, node.output)
        pairs = zip(reversed(data.shape), reversed(shape), strict=False)
        if len(data.shape) > len(shape) or any(old not in (1, new) for old, new in pairs):
            raise ModelError(f"tensor {data} cannot be broadcast to {list(shape)}")
        return [shape]

    def views(self, node: Node, data: Array) -> list[Array]:
        return [np.broadcast_to(data, node.output.shape)]


class Fill(View):
    """Inputs are (shape, value)."""

    builtin = "FILL"
    required_inputs = 2
    data_input = 1

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        require_size(node.data, 1)
        return [sizes_in(node.inputs[0])]

    def views(self, node: Node, data: Array) -> list[Array]:
        return [np.broadcast_to(data.reshape(()), node.output.shape)]


class Tile(View):
    """Inputs are (data, the number of copies along each axis)."""

    builtin = "TILE"
    required_inputs = 2

    def _copies_and_sizes(self, node: Node) -> list[tuple[int, int]]:
        return list(zip(sizes_in(node.inputs[1]), node.data.shape, strict=True))

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        require_one_per_axis(node.inputs[1], node.data)
        return [tuple(copies * size for copies, size in self._copies_and_sizes(node))]

    def views(self, node: Node, data: Array) -> list[Array]:
        spaced = data.reshape([n for size in data.shape for n in (1, size)])
        return [np.broadcast_to(spaced, [n for pair in self._copies_and_sizes(node) for n in pair])]
