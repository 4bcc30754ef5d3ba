"""Ops that combine the slices of a tensor that have the same id."""

from typing import ClassVar

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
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
