"""Softmax along the last axis, in floats for every type."""

import math
from operator import add

import numpy as np

from neurun_cpu.codegen.index import Int, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import View

_LN2_HIGH = 0.693359375  # few enough bits that its multiples are exact
_UNDERFLOW = -87.0


def softmax(target: Target, source: View, beta: float, epilogue: Epilogue) -> Kernel:
    """`beta` must be positive."""
    *grid, length = source.shape
    rows = math.prod(grid)
    k = Kernel(target, rows, rows * (20 * ceil_div(length, target.lanes) + 50))
    rate = beta * source.coding.scale if source.coding else beta

    def logits(row: list[Int], start: Int, count: int) -> Value:
        loaded = numbers.load(k.at(source, [*row, start]), count, k.lanes)
        return loaded.shuffle((i if i < count else k.lanes for i in range(k.lanes)), -math.inf)

    for unit in k.each_unit():
        row = unravel(unit, grid)
        peaks = [k.splat(-math.inf)]
        for start, count in k.blocks(length, k.lanes, peaks):
            peaks[0] = _larger(peaks[0], logits(row, start, count))
        peak = peaks[0].reduce(_larger)
        sums = [k.splat(0)]
        for start, count in k.blocks(length, k.lanes, sums):
            sums[0] += _exp((logits(row, start, count) - peak) * rate)
        # The format fixes the scale of a quantised softmax at 1/256.
        factor = k.splat(256 if source.coding else 1) / sums[0].reduce(add)
        for start, count in k.blocks(length, k.lanes):
            power = _exp((logits(row, start, count) - peak) * rate)
            epilogue.finish(k, power, factor, [*row, start], count)
    return k


def _larger(a: Value, b: Value) -> Value:
    return a.where(a > b, b)


def _exp(x: Value) -> Value:
    """For x of 0 or less: 2**n times a series in what is left, which is within ln(2) / 2 of 0."""
    rounded = x.fused_multiply_add(1 / math.log(2), numbers.ROUNDER)
    n = rounded - numbers.ROUNDER
    rest = n.fused_multiply_add(_LN2_HIGH - math.log(2), n.fused_multiply_add(-_LN2_HIGH, x))
    series = x.like(1 / math.factorial(7))
    for power in reversed(range(7)):
        series = series.fused_multiply_add(rest, 1 / math.factorial(power))
    two_to_n = ((rounded.view(np.int32) + 127) << 23).view(np.float32)
    return x.like(0).where(x < _UNDERFLOW, series * two_to_n)
