"""Ops whose outputs are as long as the data's values make them."""

import numpy as np

from neurun.ir.graph import Node, Op, ShapeUnknown
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import known, require_dtype, require_rank, require_same_dtype
from neurun.ir.ops.movement.base import Movement


class Where(Movement):
    """One row of coordinates for each element that is not stored as 0."""

    builtin = "WHERE"

    def output_shapes(self, node: Node) -> list[Shape]:
        require_dtype(node.output, "int32", "int64")
        return [(int(np.count_nonzero(known(node.data))), len(node.data.shape))]

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.argwhere(inputs[0]).astype(node.output.dtype, "C")


class Unique(Op):
    """The distinct values in the order of their first use, and each element's place among them."""

    builtin = "UNIQUE"
    output_count = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        require_rank(node.data, 1)
        require_same_dtype(node.data, node.outputs[0])
        require_dtype(node.outputs[1], "int32", "int64")
        raise ShapeUnknown
