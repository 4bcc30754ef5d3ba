"""Copies the slices that a list of indices picks."""

import math

import numpy as np

from neurun_cpu.codegen.index import Index, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import Buffer, View


def gather(
    target: Target, source: View, indices: View, destination: View, complaint: str
) -> Kernel:
    """From [batch, outer, row, inner], by [batch, index], to [batch, outer, index, inner]."""
    *grid, length = destination.shape
    k = Kernel(target, math.prod(grid), math.prod(grid) * (4 + 2 * ceil_div(length, target.lanes)))
    word = View.dense(Buffer(8, complaint=complaint), np.dtype(np.int64), ())
    for unit in k.each_unit():
        batch, outer, position = unravel(unit, grid)
        index = k.at(indices, [batch, position]).load().astype(np.int64)
        outside = (index < 0) | (index >= source.shape[2])
        with k.when(outside):
            k.at(word).store(index.like(1))
        row = Index(k, index.where(~outside, 0).name)
        for start, count in k.blocks(length, k.lanes):
            values = numbers.from_memory(k.at(source, [batch, outer, row, start]).load(count))
            k.at(destination, [batch, outer, position, start]).store(
                numbers.to_memory(values, destination.dtype)
            )
    return k
