"""Ops that find where the extreme values are. Of equal values, the first wins."""

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import (
    integers,
    require_an_axis,
    require_dtype,
    require_same_dtype,
    require_size,
    resolve_axis,
)


class ArgReduce(Op):
    """Inputs are (data, axis). The output lacks that axis."""

    required_inputs = 2

    def axis(self, node: Node) -> int:
        data, axis = node.inputs
        require_size(axis, 1)
        return resolve_axis(integers(axis)[0], len(data.shape))

    def output_shapes(self, node: Node) -> list[Shape]:
        require_dtype(node.output, "int32", "int64")
        shape, axis = node.data.shape, self.axis(node)
        if shape[axis] == 0:
            raise ModelError(f"axis {axis} of tensor {node.data} has no values to choose from")
        return [shape[:axis] + shape[axis + 1 :]]


class ArgMax(ArgReduce):
    builtin = "ARG_MAX"


class ArgMin(ArgReduce):
    builtin = "ARG_MIN"


class TopKV2(Op):
    """From (data, k) to the (values, indices) of the k largest along the last axis, descending."""

    builtin = "TOPK_V2"
    required_inputs = 2
    output_count = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        (data, count), (values, indices) = node.inputs, node.outputs
        require_an_axis(data)
        require_same_dtype(data, values)
        require_dtype(indices, "int16", "int32", "int64")
        require_size(count, 1)
        *rows, length = data.shape
        if length - 1 > np.iinfo(indices.dtype).max:
            raise ModelError(f"tensor {indices} cannot hold the positions in tensor {data}")
        k = max(integers(count)[0], 0)
        if k > length:
            raise ModelError(f"k is {k}, but the rows of tensor {data} have {length} values")
        return [(*rows, k)] * 2
