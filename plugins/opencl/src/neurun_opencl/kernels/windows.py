"""Windows that slide over each channel by itself: depthwise convolution and pooling."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import and_

from neurun.ir import Op, Sweep, ops
from neurun_opencl.codegen.grid import each_vector, vector_start
from neurun_opencl.codegen.kernel import Kernel, unravel
from neurun_opencl.codegen.tuning import Tuning, ceil_div
from neurun_opencl.codegen.value import PRIMITIVES, Value
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels.epilogue import Epilogue
from neurun_opencl.kernels.product import is_inside

_WIDEST_UNROLLED = 7


def depthwise(
    tuning: Tuning, image: View, sweeps: Sequence[Sweep], weights: View, epilogue: Epilogue
) -> Kernel:
    """A tile of neighbouring pixels shares its weights, and the input under its windows."""
    k, (rows, columns) = Kernel(tuning), sweeps
    batch, height, length, channels = epilogue.destination.shape
    unrolled = columns.kernel <= _WIDEST_UNROLLED
    tile, width = min(2 if tuning.has_groups else 4, length), tuning.width_for(channels)
    grid = [batch, height, ceil_div(length, tile)]
    for job, channel in each_vector(
        k, math.prod(grid), channels, width, tile * rows.kernel * columns.kernel
    ):
        n, y, index = map(k.let, unravel(job, grid))
        x = k.let(vector_start(index, length, tile))
        sums = [k.let(Value.of(0, "float", width)) for _ in range(tile)]
        for dy in k.loop(0, rows.kernel):
            row = k.let(y * rows.stride + (dy * rows.dilation - rows.before))
            pixels: dict[str, Value] = {}
            for dx in range(columns.kernel) if unrolled else k.loop(0, columns.kernel):
                weight = k.let(k.load(weights, [dy, dx, channel], width))
                for i, total in enumerate(sums):
                    column = x * columns.stride + (
                        dx * columns.dilation + (i * columns.stride - columns.before)
                    )
                    if str(column) not in pixels:
                        value = k.load(image, [n, row, column, channel], width)
                        conditions = is_inside(row, rows) + is_inside(column, columns)
                        pixels[str(column)] = k.let(
                            value.where(reduce(and_, conditions), 0) if conditions else value
                        )
                    k.assign(total, total + pixels[str(column)] * weight)
        for i, total in enumerate(sums):
            epilogue.finish(k, [n, y, x + i, channel], total)
    return k


def pool(
    tuning: Tuning, op: Op, image: View, sweeps: Sequence[Sweep], epilogue: Epilogue
) -> Kernel:
    k, (*grid, channels) = Kernel(tuning), epilogue.destination.shape
    width, is_max = tuning.width_for(channels), isinstance(op, ops.MaxPool2D)
    window = math.prod(min(sweep.kernel, sweep.size) for sweep in sweeps)
    for pixel, channel in each_vector(k, math.prod(grid), channels, width, window):
        n, *position = map(k.let, unravel(pixel, grid))
        rows, columns = (_span(k, x, sweep) for x, sweep in zip(position, sweeps, strict=True))
        total = k.let(Value.of(-math.inf if is_max else 0, "float", width))
        for y in k.loop(*rows):
            for x in k.loop(*columns):
                value = k.let(k.load(image, [n, y, x, channel], width))
                term = value * value if isinstance(op, ops.L2Pool2D) else value
                k.assign(total, PRIMITIVES.maximum(total, term) if is_max else total + term)
        if not is_max:
            total = total / ((rows[1] - rows[0]) * (columns[1] - columns[0])).astype("float")
        if isinstance(op, ops.L2Pool2D):
            total = total.call("sqrt")
        if (
            coding := image.coding
        ):  # halves, which small windows often give, go away from the file's 0
            total = ((total + coding.zero_point).call("round") - coding.zero_point) * coding.scale
        epilogue.finish(k, [n, *position, channel], total)
    return k


def _span(k: Kernel, position: Value, sweep: Sweep) -> tuple[Value, Value]:
    """The part of a window that lies in the input."""
    start = position * sweep.stride - sweep.before
    return k.let(start.call("max", 0)), k.let((start + sweep.kernel).call("min", sweep.size))
