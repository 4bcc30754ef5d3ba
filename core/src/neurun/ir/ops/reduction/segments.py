"""Ops that combine the slices of a tensor that have the same id."""

from typing import ClassVar

import numpy as np

from neurun.errors import InputError, ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import known, require_dtype, require_rank, require_same_dtype, sizes
from neurun.ir.ops.reduction.reducer import Reducer


class SegmentReduce(Op):
    """Inputs are (data, ids, number of segments). Slices with a negative id are left out."""

    reducer: ClassVar[Reducer]
    required_inputs = 3

    def segment_count(self, node: Node) -> int:
        return sizes(node.inputs[2], 1)[0]

    def output_shapes(self, node: Node) -> list[Shape]:
        data, ids = node.inputs[:2]
        require_same_dtype(data, node.output)
        require_dtype(ids, "int32", "int64")
        if data.shape[: len(ids.shape)] != ids.shape:
            raise ModelError(f"the shape of tensor {data} must begin with that of tensor {ids}")
        return [(self.segment_count(node), *data.shape[len(ids.shape) :])]

    def can_evaluate(self, node: Node) -> bool:
        """The converter computes the shapes for an einsum with these ops."""
        return node.data.dtype.kind in "iuf" and not (
            node.data.is_quantized or node.output.is_quantized
        )

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        (data, ids), shape = inputs[:2], node.output.shape
        if (highest := ids.max(initial=-1)) >= shape[0]:
            raise InputError(f"segment id {highest} is outside its {shape[0]} segments")
        results = np.full(shape, self.reducer.of_nothing(data.dtype))
        kept = ids >= 0
        self.reducer.ufunc.at(results, ids[kept], data[kept])
        return results


class UnsortedSegmentSum(SegmentReduce):
    builtin = "UNSORTED_SEGMENT_SUM"
    reducer = Reducer.ADD


class UnsortedSegmentProd(SegmentReduce):
    builtin = "UNSORTED_SEGMENT_PROD"
    reducer = Reducer.MUL


class UnsortedSegmentMax(SegmentReduce):
    builtin = "UNSORTED_SEGMENT_MAX"
    reducer = Reducer.MAXIMUM


class UnsortedSegmentMin(SegmentReduce):
    builtin = "UNSORTED_SEGMENT_MIN"
    reducer = Reducer.MINIMUM


class SegmentSum(SegmentReduce):
    """Inputs are (data, ids). The ids are sorted, and the last tells the number of segments."""

    builtin = "SEGMENT_SUM"
    reducer = Reducer.ADD
    required_inputs = 2

    def segment_count(self, node: Node) -> int:
        require_rank(node.inputs[1], 1)
        ids = known(node.inputs[1])
        if (np.diff(ids, prepend=0) < 0).any():
            raise ModelError(f"the ids in tensor {node.inputs[1]} must be sorted and not negative")
        return int(ids.max(initial=-1)) + 1
