"""Reductions over the slices that have the same id."""

import numpy as np

from neurun import InputError
from neurun.ir import Array, NodeOf, ops
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.reduction.types import NUMBERS
from neurun_cpu.reference.registry import implements


@implements(
    ops.SegmentSum,
    ops.UnsortedSegmentSum,
    ops.UnsortedSegmentProd,
    ops.UnsortedSegmentMax,
    ops.UnsortedSegmentMin,
    types=NUMBERS,
    reject=output_like_data,
)
def segment_reduce(node: NodeOf[ops.SegmentReduce], data: Array, ids: Array, *_: Array) -> Array:
    reducer, shape = node.op.reducer, node.output.shape
    if (highest := ids.max(initial=-1)) >= shape[0]:
        raise InputError(f"segment id {highest} is outside its {shape[0]} segments")
    results = np.full(shape, reducer.of_nothing(data.dtype))
    kept = ids >= 0
    reducer.ufunc.at(results, ids[kept], data[kept])
    return results
