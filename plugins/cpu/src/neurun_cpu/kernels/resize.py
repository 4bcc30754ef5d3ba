"""Bilinear resizing, one axis at a time."""

import math
from collections.abc import Sequence

import numpy as np

from neurun.ir import Array
from neurun.plugin import merge_axes
from neurun_cpu.codegen.index import Index, Int, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.epilogue import Epilogue, Lanes
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import View


def interpolate(
    target: Target,
    source: View,
    axis: int,
    neighbours: Sequence[Array],
    epilogue: Epilogue,
    origin: int = 0,
) -> Kernel:
    """Blends levels or real numbers. If it rounds, halves go away from level `origin`."""
    views = [source, *epilogue.views]
    tails = merge_axes([x.restrided(x.shape[axis + 1 :], x.strides[axis + 1 :]) for x in views])
    source, *views = (
        x.restrided(x.shape[: axis + 1] + tail.shape, x.strides[: axis + 1] + tail.strides)
        for x, tail in zip(views, tails, strict=True)
    )
    epilogue, coding = epilogue.with_views(views), epilogue.rounding.coding
    *grid, length = epilogue.destination.shape
    k = Kernel(target, math.prod(grid[:2]), 4 * math.prod(grid) * ceil_div(length, target.lanes))
    for unit in k.each_unit():
        for inner in k.range(0, math.prod(grid[2:])):
            place = [*unravel(unit, grid[:2]), *unravel(inner, grid[2:])]
            *ends, share = _entries(k, neighbours, place[axis])
            rows = [k.at(source, [*place[:axis], end, *place[axis + 1 :]]) for end in ends]
            rest = -share + 1
            for start, count in k.blocks(length, k.lanes):
                first, second = (numbers.load(row + start, count, k.lanes) for row in rows)
                blend = second.fused_multiply_add(share, first * rest)
                if coding:
                    blend = _nudged(blend - origin) + (origin - coding.zero)
                epilogue.finish(k, blend, 1.0, Lanes([*place, start], count))
    return k


def _nudged(x: Value) -> Value:
    """Away from zero, by just enough that no half is left to round to even."""
    return x + x.like(2**-16).intrinsic("copysign", x)


def _entries(k: Kernel, tables: Sequence[Array], position: Int) -> tuple[Int, Int, Value]:
    lower, upper, share = (
        k.at(View.of_constant(table.astype(dtype)), [position]).load()
        for table, dtype in zip(tables, (np.int64, np.int64, np.float32), strict=True)
    )
    return Index(k, lower.name), Index(k, upper.name), share.broadcast(k.lanes)
