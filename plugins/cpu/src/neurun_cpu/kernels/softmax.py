"""Softmax along the last axis, in floats for every type."""

import math
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from neurun.plugin import merge_axes
from neurun_cpu.codegen.index import Int, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.epilogue import Epilogue, Lanes
from neurun_cpu.kernels.functions import exp_of_negative, larger
from neurun_cpu.kernels.kernel import Kernel, ceil_div, tile_start
from neurun_cpu.kernels.view import View

_LANES = 16  # on every target, so that sums are taken in the same order and round alike
_SHORT_ROW = 8


def softmax(target: Target, source: View, beta: float, epilogue: Epilogue) -> Kernel:
    """`beta` must be positive."""
    target = replace(target, lanes=_LANES)
    # A rate of 0 or infinity in float32 would give NaN. Within these, no level changes.
    rate = min(max(beta * source.coding.scale, 1e-30), 1e30) if source.coding else beta
    whole = 256 if source.coding else 1  # the format fixes a quantised softmax's scale at 1/256
    length = source.shape[-1]
    flat, *views = merge_axes([source, *epilogue.views])
    is_flat = all(view.strides == (1,) for view in (flat, *views))
    if is_flat and length <= _SHORT_ROW and source.size >= length * _LANES:
        return _short_rows(target, flat, length, rate, whole, epilogue.with_views(views))
    return _long_rows(target, source, rate, whole, epilogue)


def _long_rows(target: Target, source: View, rate: float, whole: int, epilogue: Epilogue) -> Kernel:
    """Vectors run along a row, in three passes."""
    *grid, length = source.shape
    rows = math.prod(grid)
    k = Kernel(target, rows, rows * (15 * ceil_div(length, _LANES) + 50))
    powers = k.at(k.private(np.float32, length + _LANES))

    def logits(row: list[Int], start: Int, count: int) -> Value:
        loaded = numbers.load(k.at(source, [*row, start]), count, _LANES)
        return loaded.shuffle((i if i < count else _LANES for i in range(_LANES)), -math.inf)

    for unit in k.each_unit():
        row = unravel(unit, grid)
        peaks = [k.splat(-math.inf)]
        for start, count in k.blocks(length, _LANES, peaks):
            peaks[0] = larger(peaks[0], logits(row, start, count))
        peak = peaks[0].reduce(larger)
        sums = [k.splat(0)]
        for start, count in k.blocks(length, _LANES, sums):
            gaps = logits(row, start, count) - peak
            power = exp_of_negative(gaps if rate == 1 else gaps * rate)
            (powers + start).store(power)
            sums[0] += power
        factor = k.splat(whole) / sums[0].reduce(add)
        for start, count in k.blocks(length, _LANES):
            power = (powers + start).load(_LANES)
            epilogue.finish(k, power * factor, 1.0, Lanes([*row, start], count))
    return k


def _short_rows(
    target: Target, flat: View, length: int, rate: float, whole: int, epilogue: Epilogue
) -> Kernel:
    """Each lane takes a row. The sums have the order of `_long_rows`, to give the same bits."""
    rows, size = flat.size // length, length * _LANES
    tiles = ceil_div(rows, _LANES)
    k = Kernel(target, tiles, tiles * 20 * length)
    for unit in k.each_unit():
        start = tile_start(unit, rows, _LANES) * length
        logits = numbers.load(k.at(flat, [start]), size, size)
        columns = [logits.shuffle(range(i, size, length)) for i in range(length)]
        peak = reduce(larger, columns)
        powers = [exp_of_negative((column - peak) * rate) for column in columns]
        factor = k.splat(whole) / _sum_by_halves(powers)
        results = reduce(Value.joined, (power * factor for power in powers))
        for offset in range(0, size, _LANES):
            picks = (i % length * _LANES + i // length for i in range(offset, offset + _LANES))
            epilogue.finish(k, results.shuffle(picks), 1.0, Lanes([start + offset], _LANES))
    return k


def _sum_by_halves(values: list[Value]) -> Value:
    return (
        values[0]
        if len(values) == 1
        else _sum_by_halves(values[::2]) + _sum_by_halves(values[1::2])
    )
