"""Ops that cut a tensor into consecutive parts along one axis."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import integers, require_same_dtype, require_size, resolve_axis
from neurun.ir.ops.movement.base import View
from neurun.ir.ops.movement.operands import replaced, single_integer


class Splitting(View):
    """There are as many parts as outputs."""

    output_count = None

    @abstractmethod
    def split_axis(self, node: Node) -> int: ...

    def part_sizes(self, node: Node, total: int) -> list[int]:
        count = len(node.outputs)
        if not count or total % count:
            raise ModelError(f"tensor {node.data} has no {count} equal parts along that axis")
        return [total // count] * count

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, *node.outputs)
        shape, axis = node.data.shape, self.split_axis(node)
        return [replaced(shape, axis, size) for size in self.part_sizes(node, shape[axis])]

    def views(self, node: Node, data: Array) -> list[Array]:
        axis = self.split_axis(node)
        return np.split(data, list(accumulate(self.part_sizes(node, data.shape[axis])[:-1])), axis)


class Split(Splitting):
    """Equal parts. Inputs are (axis, data)."""

    builtin = "SPLIT"
    required_inputs = 2
    data_input = 1

    def split_axis(self, node: Node) -> int:
        return resolve_axis(single_integer(node.inputs[0]), len(node.data.shape))


class SplitV(Splitting):
    """Inputs are (data, sizes, axis). One size may be -1, for all that the others leave."""

    builtin = "SPLIT_V"
    required_inputs = 3

    def split_axis(self, node: Node) -> int:
        return resolve_axis(single_integer(node.inputs[2]), len(node.data.shape))

    def part_sizes(self, node: Node, total: int) -> list[int]:
        require_size(node.inputs[1], len(node.outputs))
        given = integers(node.inputs[1])
        rest = total - sum(size for size in given if size != -1)
        sizes = [rest if size == -1 else size for size in given]
        if given.count(-1) > 1 or min(sizes, default=-1) < 0 or sum(sizes) != total:
            raise ModelError(f"an axis of size {total} in {node.data} cannot be split into {given}")
        return sizes


@dataclass(frozen=True)
class Unpack(Splitting):
    """One output for each index along an axis, which the outputs lack."""

    builtin = "UNPACK"

    axis: int = 0

    def split_axis(self, node: Node) -> int:
        return resolve_axis(self.axis, len(node.data.shape))

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, *node.outputs)
        shape, axis, count = node.data.shape, self.split_axis(node), len(node.outputs)
        if shape[axis] != count or not count:
            raise ModelError(f"axis {axis} of tensor {node.data} does not make {count} outputs")
        return [replaced(shape, axis)] * count
