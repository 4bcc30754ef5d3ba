"""Maxima and averages over windows that may span any axes but the last."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from neurun.ir import Sweep
from neurun_cpu.codegen.index import Index, Int, maximum, minimum, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import View

_VECTORS = 4  # enough independent sums to hide the latency of an addition
MAX_QUANTIZED_WINDOW = 2**31 // 256  # so that the levels add up within an int32

Sweeps: TypeAlias = Mapping[int, Sweep]  # by axis


def max_pool(target: Target, source: View, sweeps: Sweeps, epilogue: Epilogue) -> Kernel:
    def larger(best: Value, value: Value) -> Value:
        best = value.where(value > best, best)
        return best if source.coding else best.where(value.equals(value), value)  # keeps NaN

    def conclude(best: Value, _: Value) -> Value:
        return best.astype(np.float32) - source.coding.zero if source.coding else best

    return _pool(
        target, source, sweeps, epilogue, 0 if source.coding else -math.inf, larger, conclude
    )


def average_pool(
    target: Target, source: View, sweeps: Sweeps, epilogue: Epilogue, signed: bool
) -> Kernel:
    """Halves, which small windows often give, go away from the file's integer 0, as in LiteRT."""

    def conclude(total: Value, count: Value) -> Value:
        if not source.coding:
            return total / count.astype(np.float32)
        origin = 128 if signed else 0
        average = (total - count * origin).astype(np.float32) / count.astype(np.float32)
        rounded = (average + average.like(0.5).where(average > 0, -0.5)).astype(np.int32)
        return (rounded + (origin - source.coding.zero)).astype(np.float32)

    return _pool(target, source, sweeps, epilogue, 0, Value.__add__, conclude)


def mean(target: Target, source: View, sweeps: Sweeps, epilogue: Epilogue) -> Kernel:
    def conclude(total: Value, count: Value) -> Value:
        if not source.coding:
            return total / count.astype(np.float32)
        steps = (total - count * source.coding.zero).astype(np.float32) / count.astype(np.float32)
        return steps * (source.coding.scale * epilogue.rounding.per_unit)

    return _pool(target, source, sweeps, epilogue, 0, Value.__add__, conclude)


def _pool(
    target: Target,
    source: View,
    sweeps: Sweeps,
    epilogue: Epilogue,
    initial: float,
    combine: Callable[[Value, Value], Value],
    conclude: Callable[[Value, Value], Value],
) -> Kernel:
    """`conclude(combined, count)` gives what the epilogue takes. Levels are combined as int32."""
    *grid, channels = epilogue.destination.shape
    width = _VECTORS * target.lanes
    shape = (*grid, ceil_div(channels, width))
    window = math.prod(min(sweep.kernel, sweep.size) for sweep in sweeps.values())
    k = Kernel(target, math.prod(shape), math.prod(shape) * _VECTORS * (window + 3))
    dtype = np.int32 if source.coding else np.float32

    for unit in k.each_unit():
        *place, block = unravel(unit, shape)
        spans = [_span(position, sweeps.get(axis)) for axis, position in enumerate(place)]
        size: Int = 1
        for _, first, last in spans:
            size = size * (last - first)
        count = Index.of(k, size).value.astype(np.int32).broadcast(k.lanes)
        for used_channels in k.block_sizes(block, channels, width):
            vectors = [(block * width + start, used) for start, used in k.vectors(used_channels)]
            totals = [k.splat(initial, dtype)] * len(vectors)
            for point in _each_point(k, spans, totals):
                for i, (channel, used) in enumerate(vectors):
                    stored = k.at(source, [*point, channel]).load(used).resized(k.lanes)
                    totals[i] = combine(totals[i], numbers.from_memory(stored).astype(dtype))
            for total, (channel, used) in zip(totals, vectors, strict=True):
                epilogue.finish(k, conclude(total, count), 1.0, [*place, channel], used)
    return k


def _span(position: Int, sweep: Sweep | None) -> tuple[Int, Int, Int]:
    """Where the window starts on an axis, and the range of its taps that lie in the input."""
    if sweep is None:
        return position, 0, 1
    start = position * sweep.stride - sweep.before
    first = maximum(start * -1, 0) if sweep.before else 0
    return start, first, minimum(sweep.size - start, sweep.kernel) if sweep.after else sweep.kernel


def _each_point(
    k: Kernel, spans: Sequence[tuple[Int, Int, Int]], carry: list[Value]
) -> Iterator[list[Int]]:
    if not spans:
        yield []
        return
    start, first, last = spans[0]
    for tap in k.range(first, last, carry):
        for rest in _each_point(k, spans[1:], carry):
            yield [start + tap, *rest]
