"""Copies between places that indices pick at run time."""

import math
from collections.abc import Sequence

import numpy as np

from neurun_cpu.codegen.index import Index, Int, maximum, minimum, unravel
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.targets import Target
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import View


def gather(
    target: Target, source: View, points: View, destination: View, complaints: Sequence[str]
) -> Kernel:
    """From [batch, outer, *axes, inner], by [batch, point, axis], to [batch, outer, point, inner].

    There is a complaint for each axis, or none if the points are known to be good.
    """
    *grid, length = destination.shape
    k = Kernel(target, math.prod(grid[:2]), math.prod(grid) * (2 + ceil_div(length, target.lanes)))
    split = k.units < grid[2]  # so that threads have enough to share
    k.units *= grid[2] if split else 1
    for unit in k.each_unit():
        batch, outer, first = unravel(unit, (*grid[:2], grid[2] if split else 1))
        for point in [first] if split else k.range(0, grid[2]):
            place = [batch, outer]
            for axis, size in enumerate(source.shape[2:-1]):
                index = k.at(points, [batch, point, axis]).load().astype(np.int64)
                if complaints:
                    outside = index.astype(np.uint64) >= size
                    k.complain(outside, complaints[axis])
                    index = index.where(~outside, 0)
                place.append(Index(k, index.name))
            _copy_row(k, k.at(source, place), k.at(destination, [batch, outer, point]), length)
    return k


def update_box(target: Target, box: View, start: View, destination: View) -> Kernel:
    """Writes the box from `start`, which is moved to where it fits."""
    *grid, length = box.shape
    k = Kernel(target, math.prod(grid), math.prod(grid) * (4 + ceil_div(length, target.lanes)))
    corner: list[Int] = []
    for axis, room in enumerate(np.subtract(destination.shape, box.shape).tolist()):
        wanted = Index(k, k.at(start, [axis]).load().astype(np.int64).name)
        corner.append(room and minimum(maximum(wanted, 0), room))
    for unit in k.each_unit():
        row = unravel(unit, grid)
        place = [first + offset for first, offset in zip(corner, [*row, 0], strict=True)]
        _copy_row(k, k.at(box, row), k.at(destination, place), length)
    return k


def _copy_row(k: Kernel, source: Pointer, destination: Pointer, length: int) -> None:
    width = k.lanes * 4 // max(source.dtype.itemsize, destination.dtype.itemsize)
    for start, count in k.blocks(length, width):
        values = numbers.from_memory((source + start).load(count))
        (destination + start).store(numbers.to_memory(values, destination.dtype))
