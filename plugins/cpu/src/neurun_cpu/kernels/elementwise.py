"""Kernels that visit each element once: chains of elementwise ops, and strided copies."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from neurun.plugin import merge_axes
from neurun_cpu.codegen.index import unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.epilogue import Epilogue, Lanes
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.view import View

_UNIT = 1024  # elements
# A long formula waits on itself, so several vectors go through it side by side.
_LONG_FORMULA, _WAYS = 20, 4
_MOST_VECTORS = 7  # in a group of rows; each has code of its own


def elementwise(target: Target, source: View, epilogue: Epilogue) -> Kernel:
    source, *views = merge_axes([source, *epilogue.views])
    epilogue = epilogue.with_views(views)
    ways = _WAYS if epilogue.instructions > _LONG_FORMULA else 1
    ways = ways if source.shape[-1] >= ways * target.lanes else 1
    target = replace(target, lanes=target.lanes * ways)
    for k, lanes in each_vector(target, source, ways * epilogue.instructions / 2):
        epilogue.finish(k, lanes.real(k, source), epilogue.rounding.per_unit, lanes)
    return k


def mapped(
    target: Target, sources: Sequence[View], destination: View, function: Callable[..., Value]
) -> Kernel:
    """`function(kernel, *values)` takes and gives levels, or other numbers as they are."""
    destination, *sources = merge_axes([destination, *sources])
    for k, lanes in each_vector(target, destination, cycles_per_vector=12):
        # The spare lanes repeat the last element, so that a check sees only real data.
        picks = [min(lane, lanes.used - 1) for lane in range(k.lanes)]
        loaded = (lanes.load(k, view) for view in sources)
        values = (x if lanes.used == k.lanes else x.shuffle(picks) for x in loaded)
        result = function(k, *map(numbers.from_memory, values))
        lanes.store(k, destination, numbers.to_memory(result, destination.dtype))
    return k


def copy(target: Target, source: View, destination: View) -> Kernel:
    """Moves levels or other numbers as they are, whatever types they are stored in."""
    source, destination = merge_axes([source, destination])
    width = target.lanes * 4 // max(source.dtype.itemsize, destination.dtype.itemsize)
    is_plain = source.strides[-1] in (0, 1) and destination.strides[-1] == 1
    if is_plain and source.shape[-1] > 1:
        width = min(width, 1 << (source.shape[-1] - 1).bit_length())
    target, cycles = replace(target, lanes=width if is_plain else 8), 2 if is_plain else 8
    for k, lanes in each_vector(target, source, cycles, may_wrap=not is_plain):
        moved = numbers.from_memory(lanes.load(k, source))
        lanes.store(k, destination, numbers.to_memory(moved, destination.dtype))
    return k


def rows_to_group(length: int, rows: int, lanes: int) -> int:
    """How many short rows fill whole vectors, or 1 if they are better left apart."""
    group = lanes // math.gcd(length, lanes)
    return group if group <= rows and group * length <= _MOST_VECTORS * lanes else 1


def each_vector(
    target: Target, view: View, cycles_per_vector: float, may_wrap: bool = True
) -> Iterator[tuple[Kernel, Lanes]]:
    """Starts a kernel that goes over the view's shape."""
    *grid, length = view.shape
    group = rows_to_group(length, grid[-1], target.lanes) if grid and may_wrap else 1
    wraps = group > 1
    size, unit_size = (grid.pop(), _UNIT // length // group * group) if wraps else (length, _UNIT)
    grid.append(ceil_div(size, unit_size))
    vectors = (
        view.size / target.lanes if wraps else view.size / length * ceil_div(length, target.lanes)
    )
    k = Kernel(target, math.prod(grid), vectors * cycles_per_vector)
    for unit in k.each_unit():
        *outer, part = unravel(unit, grid)
        for part_size in k.block_sizes(part, size, unit_size):
            for start, count in k.blocks(part_size, group if wraps else k.lanes):
                place = [*outer, part * unit_size + start]
                if not wraps:
                    yield k, Lanes(place, count)
                    continue
                for skip, used in k.vectors(count * length):
                    yield k, Lanes(place, used, skip)
