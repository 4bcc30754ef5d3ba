"""Depthwise convolution, in floats for every type: sums of 8-bit products are exact in them.

A tile is a few pixels of one row by one vector of channels. Each input vector is loaded once for
all the pixels of the tile that use it.
"""

import math

import numpy as np

from neurun.ir import Array, Sweep
from neurun.plugin import aligned_empty
from neurun_cpu.codegen.index import Int, unravel
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import Kernel, ceil_div, tile_start
from neurun_cpu.kernels.view import View

_MAX_TILE = 14


def pack_depthwise(weights: Array, lanes: int) -> View:
    """[height, width, channel] to [vector of channels, height, width, lane]."""
    height, width, channels = weights.shape
    padded = np.pad(weights, [(0, 0), (0, 0), (0, -channels % lanes)])
    packed = aligned_empty((ceil_div(channels, lanes), height, width, lanes), np.float32)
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
    """`bias` must cancel the input's zero level, and `scales` turn the sums into real numbers."""
    rows, columns = sweeps
    batch, height, width, channels = epilogue.destination.shape
    tile = _tile_width(target, columns)
    vectors = math.prod((batch, height, width, ceil_div(channels, target.lanes)))
    k = Kernel(target, batch * height, vectors * (rows.kernel * columns.kernel / 2 + 2))
    biases = k.per_channel(bias, channels, np.float32)
    factors = k.per_channel(scales * epilogue.rounding.per_unit, channels, np.float32)

    for unit in k.each_unit():
        image, y = unravel(unit, (batch, height))
        for tile_number in k.range(0, ceil_div(width, tile)):
            x = tile_start(tile_number, width, tile)
            for channel, count in k.blocks(channels, k.lanes):
                sums = [(biases + channel).load(k.lanes)] * tile
                for tap_y in k.range(0, rows.kernel, sums):
                    row: Int = y * rows.stride + tap_y * rows.dilation
                    inputs = k.at(padded, [image, row, x * columns.stride, channel])
                    taps = k.at(weights, [channel // k.lanes, tap_y])
                    _accumulate_row(k, sums, inputs, padded.strides[2], count, taps, columns)
                factor = (factors + channel).load(k.lanes) if padded.coding else 1.0
                for i, total in enumerate(sums):
                    epilogue.finish(k, total, factor, [image, y, x + i, channel], count)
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
                loaded[column] = numbers.load(pointer, count, k.lanes)
            sums[i] = loaded[column].multiply_add(weights[tap], sums[i])


def _piece(target: Target, columns: Sweep) -> int:
    return min(columns.kernel, target.registers // 3)


def _tile_width(target: Target, columns: Sweep) -> int:
    widest = min(columns.output, _MAX_TILE, target.registers - _piece(target, columns) - 2)
    # Besides its pixels, a tile loads weights and the inputs beyond its edge.
    return min(range(1, widest + 1), key=lambda tile: ceil_div(columns.output, tile) * (tile + 2))
