"""Extremes, sums and averages over windows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import add
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from neurun.ir import Sweep
from neurun_cpu.codegen.index import Index, Int, maximum, minimum, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.epilogue import Epilogue, Lanes
from neurun_cpu.kernels.functions import VectorPrimitives, larger
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import Coding, View

_VECTORS = 4  # enough independent sums to hide the latency of an addition
MAX_WINDOW = 2**31 // 256  # so that the levels add up within an int32

Sweeps: TypeAlias = Mapping[int, Sweep]  # by axis
_Span: TypeAlias = tuple[Int, Int, Int]


@dataclass(frozen=True)
class Reducer:
    """Levels or real numbers are combined as `dtype`, starting from `initial`."""

    dtype: DTypeLike
    initial: float
    combine: Callable[[Value, Value], Value]
    conclude: Callable[[Value, Value], Value]  # from the total and the count, for the epilogue

    def take(
        self, total: Value, k: Kernel, source: View, place: Sequence[Int], count: int
    ) -> Value:
        stored = numbers.from_memory(k.at(source, place).load(count))
        return self.combine(total, stored.resized(total.lanes, self.initial).astype(self.dtype))


def maximum_of(source: View) -> Reducer:
    if coding := source.coding:  # levels compare well in the narrow type that they are stored in
        dtype = np.uint8 if source.dtype == np.int8 else source.dtype
        return Reducer(dtype, 0, larger, lambda best, _: best.astype(np.float32) - coding.zero)
    return Reducer(np.float32, -math.inf, VectorPrimitives().maximum, lambda best, _: best)


def minimum_of_floats() -> Reducer:
    return Reducer(np.float32, math.inf, VectorPrimitives().minimum, lambda best, _: best)


def average_of(coding: Coding | None, signed: bool) -> Reducer:
    """Halves, which small windows often give, go away from the file's integer 0, as in LiteRT."""
    if coding is None:
        return sum_of(None, 1.0, mean=True)
    origin = 128 if signed else 0

    def conclude(total: Value, count: Value) -> Value:
        average = (total - count * origin).astype(np.float32) / count.astype(np.float32)
        rounded = (average + average.like(0.5).where(average > 0, -0.5)).astype(np.int32)
        return (rounded + (origin - coding.zero)).astype(np.float32)

    return Reducer(np.int32, 0, add, conclude)


def sum_of(coding: Coding | None, per_unit: float, mean: bool = False) -> Reducer:
    def conclude(total: Value, count: Value) -> Value:
        if coding:
            total = (total - count * coding.zero).astype(np.float32)
        total = total / count.astype(np.float32) if mean else total
        return total * (coding.scale * per_unit) if coding else total

    return Reducer(np.int32 if coding else np.float32, 0, add, conclude)


def rounded_average(dtype: DTypeLike) -> Reducer:
    """Of integers that have no coding, with halves away from zero."""

    def conclude(total: Value, count: Value) -> Value:
        half = count >> 1
        return ((total + half.where(total > 0, -half)) / count).astype(dtype)

    return Reducer(np.int32, 0, add, conclude)


def pool(
    target: Target, source: View, sweeps: Sweeps, reducer: Reducer, epilogue: Epilogue
) -> Kernel:
    """For windows on any axes but the last, along which the vectors run."""
    *grid, channels = epilogue.destination.shape
    width = _VECTORS * target.lanes
    shape = (*grid, ceil_div(channels, width))
    k = Kernel(target, math.prod(shape), math.prod(shape) * _VECTORS * (_window(sweeps) + 3))
    for unit in k.each_unit():
        *place, block = unravel(unit, shape)
        spans = [_span(position, sweeps.get(axis)) for axis, position in enumerate(place)]
        size: Int = 1
        for _, first, last in spans:
            size = size * (last - first)
        count = Index.of(k, size).value.astype(np.int32).broadcast(k.lanes)
        for used in k.block_sizes(block, channels, width):
            vectors = k.vectors(used)
            totals = [Value.constant(k, reducer.dtype, len(vectors) * k.lanes, reducer.initial)]
            for point in _each_point(k, spans, totals):
                totals[0] = reducer.take(totals[0], k, source, [*point, block * width], used)
            for start, lanes in vectors:
                result = reducer.conclude(totals[0].shuffle(range(start, start + k.lanes)), count)
                epilogue.finish(k, result, 1.0, Lanes([*place, block * width + start], lanes))
    return k


def reduce_rows(
    target: Target, source: View, sweeps: Sweeps, reducer: Reducer, epilogue: Epilogue
) -> Kernel:
    """For windows that cover whole axes, the last among them."""
    *grid, _ = epilogue.destination.shape
    length = source.shape[-1]
    width = target.lanes * (_VECTORS if length >= _VECTORS * target.lanes else 1)
    k = Kernel(target, math.prod(grid), source.size / target.lanes + 10 * math.prod(grid))
    for unit in k.each_unit():
        place = unravel(unit, grid)
        spans = [_span(position, sweeps.get(axis)) for axis, position in enumerate(place)]
        totals = [Value.constant(k, reducer.dtype, width, reducer.initial)]
        for point in _each_point(k, spans, totals):
            for start, used in k.blocks(length, width, totals):
                totals[0] = reducer.take(totals[0], k, source, [*point, start], used)
        total = totals[0].reduce(reducer.combine).resized(k.lanes)
        result = reducer.conclude(total, k.splat(_window(sweeps), np.int32))
        epilogue.finish(k, result, 1.0, Lanes([*place, 0], 1))
    return k


def _window(sweeps: Sweeps) -> int:
    return math.prod(min(sweep.kernel, sweep.size) for sweep in sweeps.values())


def _span(position: Int, sweep: Sweep | None) -> _Span:
    """Where the window starts on an axis, and the range of its taps that lie in the input."""
    if sweep is None:
        return position, 0, 1
    start = position * sweep.stride - sweep.before
    first = maximum(start * -1, 0) if sweep.before else 0
    return start, first, minimum(sweep.size - start, sweep.kernel) if sweep.after else sweep.kernel


def _each_point(k: Kernel, spans: Sequence[_Span], carry: list[Value]) -> Iterator[list[Int]]:
    if not spans:
        yield []
        return
    start, first, last = spans[0]
    for tap in k.range(first, last, carry):
        for rest in _each_point(k, spans[1:], carry):
            yield [start + tap, *rest]
