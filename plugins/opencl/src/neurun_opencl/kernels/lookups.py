"""Kernels that find their input through tables of indices: resizing and gathering."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from neurun.ir import Array
from neurun_opencl.codegen.grid import each_vector
from neurun_opencl.codegen.kernel import Kernel, unravel
from neurun_opencl.codegen.tuning import Tuning
from neurun_opencl.codegen.value import Int, Value
from neurun_opencl.codegen.view import Flat, Place, View
from neurun_opencl.kernels.epilogue import Epilogue


def _entry(k: Kernel, table: Array, index: Int) -> Value:
    dtype = np.float32 if table.dtype.kind == "f" else np.int32
    return k.let(k.load(View.of_constant(table.astype(dtype)), [index]))


def rearranged(
    tuning: Tuning, source: View, tables: Mapping[int, Array], destination: View
) -> Kernel:
    """Along some axes, a table has the source's coordinate for each of the destination's."""
    k, (*rows, length) = Kernel(tuning), destination.shape
    width = 1 if len(rows) in tables else tuning.width_for(length)
    for row, column in each_vector(k, math.prod(rows), length, width):
        place = [*map(k.let, unravel(row, rows)), column]
        found: Place = [_entry(k, tables[i], x) if i in tables else x for i, x in enumerate(place)]
        k.store(destination, list(place), k.load(source, found, width))
    return k


def bilinear(
    tuning: Tuning, image: View, neighbours: Sequence[Sequence[Array]], epilogue: Epilogue
) -> Kernel:
    """`neighbours` are those of `ResizeBilinear`, for the rows and for the columns."""
    k, (*grid, channels) = Kernel(tuning), epilogue.destination.shape
    width = tuning.width_for(channels)
    for pixel, channel in each_vector(k, math.prod(grid), channels, width, steps=4):
        n, y, x = map(k.let, unravel(pixel, grid))
        top, bottom, down = (_entry(k, table, y) for table in neighbours[0])
        left, right, across = (_entry(k, table, x) for table in neighbours[1])
        above, below = (
            k.load(image, [n, row, left, channel], width) * (1 - across)
            + k.load(image, [n, row, right, channel], width) * across
            for row in (top, bottom)
        )
        blend = above * (1 - down) + below * down
        if coding := image.coding:  # halves go away from the file's 0
            blend = ((blend + coding.zero_point).call("round") - coding.zero_point) * coding.scale
        epilogue.finish(k, [n, y, x, channel], blend)
    return k


def gather(tuning: Tuning, source: View, points: View, destination: View, complaint: str) -> Kernel:
    """From [batch, outer, *indexed, inner] to [batch, outer, point, inner].

    The points are [batch, point, coordinate].
    """
    k, (*grid, length) = Kernel(tuning), destination.shape
    width = tuning.width_for(length)
    for row, column in each_vector(k, math.prod(grid), length, width):
        batch, outer, point = map(k.let, unravel(row, grid))
        place: Place = [batch, outer]
        wrong = Value("0")
        for axis, size in enumerate(source.shape[2:-1]):
            index = k.let(k.load(points, [batch, point, axis]))
            outside = k.let((index < 0) | (index >= size))
            place.append(k.let(index.astype("int").where(~outside, 0)))
            wrong |= outside
        k.complain(wrong, complaint)
        k.store(destination, [Flat(row, 3), column], k.load(source, [*place, column], width))
    return k
