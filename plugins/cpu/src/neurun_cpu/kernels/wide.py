"""Requantisation and softmax with more than 8 bits, bit for bit as in LiteRT."""

import math
from operator import add

import numpy as np

from neurun.ir import Node, fixed_tables
from neurun.ir.fixed_functions import fixed
from neurun.ir.fixed_point import Multiplier
from neurun_cpu.codegen.index import Int, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.elementwise import mapped
from neurun_cpu.kernels.functions import larger
from neurun_cpu.kernels.integers import clamped, looked_up, product, saturated, shift_right, times
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import View

MAX_SOFTMAX_LENGTH = 2**fixed_tables.SUM_BITS - 1  # so that its sum fits an int32


def requantize(target: Target, node: Node, source: View, destination: View) -> Kernel:
    old, new, limits = node.data.quantization, node.output.quantization, np.iinfo(node.output.dtype)
    factor = old.scale / new.scale
    mantissa, exponent = map(int, Multiplier.nearest(factor))

    def convert(k: Kernel, value: Value) -> Value:
        steps = value.astype(np.int32) - (source.coding.zero if source.coding else old.zero_point)
        if limits.bits == 32 and exponent > 0:  # `times` would saturate early
            steps = (steps.astype(np.int64) * mantissa + (1 << 30 - exponent)) >> 31 - exponent
        else:
            steps = times(steps, factor).astype(np.int64)
        stored = clamped(steps + new.zero_point, int(limits.min), int(limits.max))
        return stored - int(limits.min) if destination.coding else stored

    return mapped(target, [source], destination, convert)


def softmax(target: Target, source: View, rate: float, destination: View) -> Kernel:
    """From 8 bits to 16. `rate` is beta times the scale of the data."""
    *grid, length = source.shape
    rows = math.prod(grid)
    k = Kernel(target, rows, rows * (50 * ceil_div(length, target.lanes) + 150))
    table = k.at(View.of_constant(fixed_tables.softmax_tables(rate).powers.astype(np.int32)))

    def levels(place: list[Int], count: int) -> Value:
        loaded = numbers.from_memory(k.at(source, place).load(count))
        return loaded.resized(k.lanes).astype(np.int32)

    for unit in k.each_unit():
        row, peaks, sums = unravel(unit, grid), [k.splat(0, np.int32)], [k.splat(0, np.int32)]
        for start, count in k.blocks(length, k.lanes, peaks):
            peaks[0] = larger(peaks[0], levels([*row, start], count))
        peak = peaks[0].reduce(larger)
        for start, count in k.blocks(length, k.lanes, sums):
            powers = looked_up(table, peak - levels([*row, start], count))
            sums[0] += shift_right(powers, fixed_tables.SUM_BITS).resized(count).resized(k.lanes)
        mantissa, bits = (x.broadcast(k.lanes) for x in _reciprocal(sums[0].reduce(add).resized(1)))
        excess = bits + (fixed_tables.SUM_BITS - 16)
        for start, count in k.blocks(length, k.lanes):
            powers = looked_up(table, peak - levels([*row, start], count))
            steps = ((product(powers, mantissa) >> excess - 1) + 1) >> 1
            stored = saturated(steps - 2**15, 16).astype(np.int16)
            k.at(destination, [*row, start]).store(stored.resized(count))
    return k


def softmax_of_words(target: Target, source: View, rate: float, destination: View) -> Kernel:
    """From 16 bits to 16."""
    *grid, length = source.shape
    k = Kernel(target, math.prod(grid), source.size * 5 + 100 * math.prod(grid))
    every = np.arange(2**16)
    tables = fixed_tables.wide_powers(rate, every), fixed_tables.wide_reciprocals(every - 2**15)
    powers, reciprocals = (k.at(View.of_constant(x.astype(np.int32))) for x in tables)

    def words(place: list[Int], count: int) -> Value:
        return k.at(source, place).load(count).resized(k.lanes, -(2**15)).astype(np.int32)

    for unit in k.each_unit():
        row, peaks = unravel(unit, grid), [k.splat(-(2**15), np.int32)]
        for start, count in k.blocks(length, k.lanes, peaks):
            peaks[0] = larger(peaks[0], words([*row, start], count))
        peak, sums = peaks[0].reduce(larger), [k.splat(0, np.int32)]
        for start, count in k.blocks(length, k.lanes, sums):
            terms = looked_up(powers, peak - words([*row, start], count))
            sums[0] += terms.resized(count).resized(k.lanes)
        total = sums[0].reduce(add)
        bits = total.like(32) - _leading_zeros(total.resized(1)).broadcast(k.lanes)
        leading = (((total << total.like(31) - bits) >> 13) + 1) >> 1
        factor = looked_up(reciprocals, saturated(leading - 3 * 2**15, 16) + 2**15)
        for start, count in k.blocks(length, k.lanes):
            scaled = looked_up(powers, peak - words([*row, start], count)) * factor
            stored = saturated(((scaled >> bits - 2) + 1) >> 1, 16).astype(np.int16)
            k.at(destination, [*row, start]).store(stored.resized(count))
    return k


def _leading_zeros(x: Value) -> Value:
    arguments = (x.type, x.name), ("i1", "true")
    return x.named(x.f.intrinsic(f"llvm.ctlz.v{x.lanes}i32", x.type, *arguments))


def _reciprocal(x: Value) -> tuple[Value, Value]:
    """As `fixed_functions.reciprocal`: the mantissa, and the shift to the right."""
    zeros = _leading_zeros(x)
    half = x << zeros - 1
    estimate = product(half, fixed(-32 / 17, 2)) + fixed(48 / 17, 2)
    for _ in range(3):
        estimate += product(estimate, x.like(fixed(1, 2)) - product(half, estimate)) << 2
    return estimate.intrinsic("sadd.sat", estimate), x.like(31) - zeros
