"""Quantises float data afresh at each run, by LiteRT's own operations, for 8-bit weights."""

from typing import NamedTuple

import numpy as np

from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.functions import VectorPrimitives, round_half_away
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.view import View

_M = VectorPrimitives()


class Ranges(NamedTuple):
    """For each row: real = scale * (the number in memory - zero)."""

    scales: View
    zeros: View  # int32


def quantize_rows(
    target: Target, source: View, asymmetric: bool, destination: View, ranges: Ranges | None
) -> Kernel:
    """The views are [row, position]. Without `ranges`, it stores the real numbers that are left."""
    rows, length = source.shape
    k = Kernel(target, rows, 5 * source.size / target.lanes + 40 * rows)
    for row in k.each_unit():
        extremes = [k.splat(0), k.splat(0)]
        for start, count in k.blocks(length, k.lanes, extremes):
            value = numbers.load(k.at(source, [row, start]), count, k.lanes)
            extremes[:] = _M.minimum(extremes[0], value), _M.maximum(extremes[1], value)
        low, high = extremes[0].reduce(_M.minimum), extremes[1].reduce(_M.maximum)
        scale, factor, zero = _asymmetric(low, high) if asymmetric else _symmetric(low, high)
        scale += scale * 0  # an infinite one becomes NaN, as no step has a value then
        for start, count in k.blocks(length, k.lanes):
            value = numbers.load(k.at(source, [row, start]), count, k.lanes)
            level = round_half_away(value * factor) + zero
            level = level.where(level > 0, 0)  # which NaN is not; its scale is NaN instead
            level = level.where(level < 255, 255)
            stored = (
                numbers.to_memory(level.astype(np.int32), destination.dtype)
                if ranges
                else (level - zero) * scale
            )
            k.at(destination, [row, start]).store(stored.resized(count))
        if ranges:
            in_memory = zero.where(zero >= 0, 0).astype(np.int32) - 128 * (
                destination.dtype == np.int8
            )
            k.at(ranges.scales, [row]).store(scale.resized(1))
            k.at(ranges.zeros, [row]).store(in_memory.resized(1))
    return k


def _symmetric(low: Value, high: Value) -> tuple[Value, Value, Value]:
    """The scale, what to multiply by, and the level of 0."""
    reach = _M.maximum(-low, high)
    reach = reach.like(127).where(reach.equals(0), reach)
    return reach / 127, 127 / reach, reach.like(128)


def _asymmetric(low: Value, high: Value) -> tuple[Value, Value, Value]:
    scale = low.like(1).where(low.equals(high), (high - low) / 255)
    below, above = -low / scale, high / scale
    zero = (below - 128).where(below + 128 < above + 127, -above + 127)
    return scale, 1 / scale, round_half_away(zero) + 128
