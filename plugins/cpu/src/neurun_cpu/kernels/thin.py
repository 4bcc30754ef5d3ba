"""Layers with too few output channels to fill a vector. Their vectors run along the depth.

A tile is a few pixels of one row by all the channels, and its sums are added up lane by lane at
the end.
"""

import math
from functools import reduce
from operator import add

import numpy as np

from neurun.ir import Array
from neurun.plugin import aligned_empty, merge_axes
from neurun_cpu.codegen.index import unravel
from neurun_cpu.codegen.lanes import reduce_each
from neurun_cpu.codegen.targets import Dot, Target
from neurun_cpu.kernels.epilogue import Lanes
from neurun_cpu.kernels.kernel import Kernel, ceil_div, tile_start
from neurun_cpu.kernels.matmul import BUSY_SUMS, Patches
from neurun_cpu.kernels.scaling import Results, Scaling
from neurun_cpu.kernels.view import View

_OPERATIONS_TO_ADD_UP = 3  # for each output


def suits_thin(target: Target, dot: Dot, patches: Patches, channels: int) -> bool:
    """Whether it clearly takes fewer operations than the matrix kernel."""
    length = patches.first_runs.shape[-1]
    steps = patches.runs * ceil_div(length, target.lanes * dot.group)
    usual = patches.runs * ceil_div(length, dot.group)
    return 2 * channels <= target.lanes and channels * (steps + _OPERATIONS_TO_ADD_UP) < usual


def pack_thin(weights: Array, dot: Dot, lanes: int) -> View:
    """From [channel, run, position], with each run in whole vectors."""
    padded = np.pad(weights, [(0, 0), (0, 0), (0, -weights.shape[2] % (lanes * dot.group))])
    packed = aligned_empty(padded.shape, dot.weights)
    packed[...] = padded
    return View.of_constant(packed)


def thin(target: Target, dot: Dot, patches: Patches, weights: View, results: Results) -> Kernel:
    source, *views = merge_axes([patches.first_runs, *results.views], keep_last=True)
    (*rows, columns, channels), length = views[0].shape, source.shape[-1]
    width = target.lanes * dot.group
    tile = min(min(target.lanes, BUSY_SUMS + 2) // channels, columns)
    size, steps = tile * channels, ceil_div(length, width)
    ways, grid = min(max(BUSY_SUMS // size, 1), steps), (*rows, ceil_div(columns, tile))
    k = Kernel(target, math.prod(grid), math.prod(grid) * size * (patches.runs * steps + 3) / 2)
    assert weights.buffer.constant is not None
    weight_sums = weights.buffer.constant.sum((1, 2), np.int64) if source.coding else np.zeros(1)
    scaling = Scaling(k, results.with_views(views), source, weight_sums, repeats=tile)
    for unit in k.each_unit():
        *row, column = unravel(unit, grid)
        column = tile_start(column, columns, tile)
        sums = [k.splat(0, dot.sums)] * (size * ways)
        for run, offset in patches.each_run(k, sums):
            for first, count in k.blocks(length, width * ways, sums):
                for way, start in enumerate(range(0, count, width)):
                    position, used = first + start, min(width, count - start)
                    filters = [
                        k.at(weights, [c, run, position]).load(width) for c in range(channels)
                    ]
                    for pixel in range(tile):
                        pointer = k.at(source, [*row, column + pixel, position]) + offset
                        data = pointer.load(used).resized(width)
                        for i, part in enumerate(filters, way * size + pixel * channels):
                            sums[i] = dot.accumulate(sums[i], data, part)
        totals = reduce_each([reduce(add, sums[i::size]) for i in range(size)], add)
        scaling.finish([(totals + scaling.initial(0), Lanes([*row, column], size, skip=0))], 0)
    return k
