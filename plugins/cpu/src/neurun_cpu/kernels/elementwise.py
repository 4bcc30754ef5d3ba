"""Kernels that visit each element once: chains of elementwise ops, and strided copies."""

import math
from collections.abc import Callable, Iterator, Sequence

from neurun.plugin import merge_axes
from neurun_cpu.codegen.index import Int, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.epilogue import Epilogue, load_real
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import View

_UNIT = 1024  # elements of a row


def elementwise(target: Target, source: View, epilogue: Epilogue) -> Kernel:
    source, *views = _as_rows([source, *epilogue.views])
    epilogue = epilogue.with_views(views)
    k = _kernel(target, source, cycles_per_vector=epilogue.instructions / 2)
    for place, count in _each_vector(k, source, k.lanes):
        value = load_real(k, source, place, count)
        epilogue.finish(k, value, epilogue.rounding.per_unit, place, count)
    return k


def mapped(
    target: Target, source: View, destination: View, function: Callable[[Value], Value]
) -> Kernel:
    """`function` takes and gives levels, or wider integers as they are."""
    source, destination = _as_rows([source, destination])
    k = _kernel(target, source, cycles_per_vector=12)
    for place, count in _each_vector(k, source, k.lanes):
        stored = k.at(source, place).load_strided(count, source.strides[-1]).resized(k.lanes)
        result = numbers.to_memory(function(numbers.from_memory(stored)), destination.dtype)
        k.at(destination, place).store(result.resized(count))
    return k


def copy(target: Target, source: View, destination: View) -> Kernel:
    """Moves levels or real numbers as they are, whatever types they are stored in."""
    source, destination = merge_axes([source, destination])
    if destination.strides[-1] != 1:
        source, destination = _as_rows([source, destination])
    stride = source.strides[-1]
    lanes = target.lanes * 4 // max(source.dtype.itemsize, destination.dtype.itemsize)
    lanes, cycles = (lanes, 2 * target.lanes / lanes) if stride in (0, 1) else (8, target.lanes)
    k = _kernel(target, source, cycles)
    for place, count in _each_vector(k, source, lanes):
        stored = k.at(source, place).load_strided(count, stride)
        moved = numbers.to_memory(numbers.from_memory(stored.resized(lanes)), destination.dtype)
        k.at(destination, place).store(moved.resized(count))
    return k


def _as_rows(views: Sequence[View]) -> list[View]:
    """With a last axis that each view holds contiguously or repeats."""
    views = merge_axes(views)
    if all(view.strides[-1] in (0, 1) for view in views):
        return views
    return [view.with_new_axes([len(view.shape)]) for view in views]


def _kernel(target: Target, view: View, cycles_per_vector: float) -> Kernel:
    rows, length = math.prod(view.shape[:-1]), view.shape[-1]
    cycles = rows * ceil_div(length, target.lanes) * cycles_per_vector
    return Kernel(target, rows * ceil_div(length, _UNIT), cycles)


def _each_vector(k: Kernel, view: View, lanes: int) -> Iterator[tuple[list[Int], int]]:
    *rows, length = view.shape
    for unit in k.each_unit():
        *row, part = unravel(unit, [*rows, ceil_div(length, _UNIT)])
        for size in k.block_sizes(part, length, _UNIT):
            for start, count in k.blocks(size, lanes):
                yield [*row, part * _UNIT + start], count
