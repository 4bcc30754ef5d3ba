"""Bilinear resizing."""

import math
from collections.abc import Sequence

import numpy as np

from neurun.ir import Array
from neurun_cpu.codegen.index import Index, Int, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.functions import round_half_away
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import View


def bilinear(
    target: Target,
    image: View,
    neighbours: Sequence[Sequence[Array]],
    origin: int,
    epilogue: Epilogue,
) -> Kernel:
    """`neighbours` are the op's, for rows and columns. Halves go away from level `origin`."""
    *grid, width, channels = epilogue.destination.shape
    k = Kernel(
        target, math.prod(grid), 6 * math.prod(grid) * width * ceil_div(channels, target.lanes)
    )
    for unit in k.each_unit():
        n, y = unravel(unit, grid)
        top, bottom, down = _entries(k, neighbours[0], y)
        for x in k.range(0, width):
            left, right, across = _entries(k, neighbours[1], x)
            for start, count in k.blocks(channels, k.lanes):
                corners = [
                    numbers.load(k.at(image, [n, row, column, start]), count, k.lanes)
                    for row in (top, bottom)
                    for column in (left, right)
                ]
                blend = _between(
                    [_between(corners[:2], across), _between(corners[2:], across)], down
                )
                if image.coding:
                    blend = round_half_away(blend - origin) + (origin - image.coding.zero)
                epilogue.finish(k, blend, 1.0, [n, y, x, start], count)
    return k


def _entries(k: Kernel, tables: Sequence[Array], position: Int) -> tuple[Int, Int, Value]:
    lower, upper, share = (
        k.at(View.of_constant(table.astype(dtype)), [position]).load()
        for table, dtype in zip(tables, (np.int64, np.int64, np.float32), strict=True)
    )
    return Index(k, lower.name), Index(k, upper.name), share.broadcast(k.lanes)


def _between(ends: Sequence[Value], share: Value) -> Value:
    return ends[1].fused_multiply_add(share, ends[0] * (-share + 1))
