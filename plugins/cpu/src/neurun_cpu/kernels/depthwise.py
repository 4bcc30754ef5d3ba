"""Depthwise convolution, in floats for every type: sums of 8-bit products are exact in them.

A tile is a few pixels of one row by one vector of channels. Each input vector is loaded once for
all the pixels of the tile that use it.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from neurun.ir import Array, Sweep
from neurun.plugin import aligned_empty
from neurun_cpu.codegen.index import Int, unravel
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.elementwise import rows_to_group
from neurun_cpu.kernels.epilogue import Epilogue, Lanes
from neurun_cpu.kernels.kernel import Kernel, ceil_div, tile_start
from neurun_cpu.kernels.view import View

_MAX_TILE = 14


def pixels_to_group(padded: View, columns: Sweep, lanes: int) -> int:
    """With few channels, the vectors run on through this many pixels."""
    is_flat = columns.stride == 1 and padded.strides[2] == padded.shape[3]
    return rows_to_group(padded.shape[3], columns.output, lanes) if is_flat else 1


def pack_depthwise(weights: Array, lanes: int, group: int, dtype: DTypeLike) -> View:
    """[height, width, channel] to [vector of channels, height, width, lane]."""
    weights = np.tile(weights, group)
    height, width, channels = weights.shape
    padded = np.pad(weights, [(0, 0), (0, 0), (0, -channels % lanes)])
    packed = aligned_empty((ceil_div(channels, lanes), height, width, lanes), dtype)
    packed[...] = padded.reshape(height, width, -1, lanes).transpose(2, 0, 1, 3)
    return View.of_constant(packed)


def depthwise(
    target: Target,
    padded: View,
    sweeps: tuple[Sweep, Sweep],
    weights: View,
    bias: Array,
    scales: Array,
    epilogue: Epilogue,
) -> Kernel:
    """`bias` must cancel the input's zero level, and `scales` turn the sums into real numbers.

    Weights of int32 are for wider data, whose sums go to the epilogue as they are.
    """
    rows, columns = sweeps
    batch, height, width, channels = epilogue.destination.shape
    group = pixels_to_group(padded, columns, target.lanes)
    steps = columns._replace(stride=columns.stride * group, output=width // group)
    tile, depth = _tile_width(target, steps), channels * group
    vectors = math.prod((batch, height, steps.output, ceil_div(depth, target.lanes)))
    k = Kernel(target, batch * height, vectors * (rows.kernel * columns.kernel / 2 + 2))
    biases = k.per_channel(np.tile(bias, group), depth, weights.dtype)
    factors = k.per_channel(np.tile(scales * epilogue.rounding.per_unit, group), depth, np.float32)

    for unit in k.each_unit():
        image, y = unravel(unit, (batch, height))
        for tile_number in k.range(0, ceil_div(width, tile * group)):
            x = tile_start(tile_number, width, tile * group)
            for channel, count in k.vectors(depth) if group > 1 else k.blocks(depth, k.lanes):
                sums = [(biases + channel).load(k.lanes)] * tile
                for tap_y in k.range(0, rows.kernel, sums):
                    row: Int = y * rows.stride + tap_y * rows.dilation
                    inputs = k.at(padded, [image, row, x * columns.stride, channel])
                    taps = k.at(weights, [channel // k.lanes, tap_y])
                    _accumulate_row(k, sums, inputs, padded.strides[2], count, taps, steps)
                factor = (factors + channel).load(k.lanes) if padded.coding else 1.0
                for i, total in enumerate(sums):
                    lanes = Lanes([image, y, x + i, channel], count)
                    if isinstance(channel, int) and group > 1:
                        lanes = Lanes([image, y, x + i * group], count, skip=channel)
                    epilogue.finish(k, total, factor, lanes)
    return k


def _accumulate_row(
    k: Kernel,
    sums: list[Value],
    inputs: Pointer,
    pitch: int,
    count: int,
    taps: Pointer,
    columns: Sweep,
) -> None:
    # A long kernel goes in pieces whose weights fit the registers.
    for first, length in k.blocks(columns.kernel, _piece(k.target, columns), sums):
        weights = [(taps + (first + tap) * k.lanes).load(k.lanes) for tap in range(length)]
        uses = sorted(
            (i * columns.stride + tap * columns.dilation, i, tap)
            for i in range(len(sums))
            for tap in range(length)
        )
        loaded: dict[int, Value] = {}
        for column, i, tap in uses:
            if column not in loaded:
                pointer = inputs + (first * columns.dilation + column) * pitch
                stored = pointer.load(count).resized(k.lanes)
                loaded[column] = numbers.from_memory(stored).astype(taps.dtype)
            sums[i] = loaded[column].multiply_add(weights[tap], sums[i])


def _piece(target: Target, columns: Sweep) -> int:
    return min(columns.kernel, target.registers // 3)


def _tile_width(target: Target, columns: Sweep) -> int:
    widest = min(columns.output, _MAX_TILE, target.registers - _piece(target, columns) - 2)
    # Besides its pixels, a tile loads weights and the inputs beyond its edge.
    return min(range(1, widest + 1), key=lambda tile: ceil_div(columns.output, tile) * (tile + 2))
