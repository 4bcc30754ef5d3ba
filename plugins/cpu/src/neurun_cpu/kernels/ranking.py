"""Finds where the extreme values are, by integer keys that have the values' order."""

import math
from operator import add

import numpy as np

from neurun_cpu.codegen.index import Index, Int, unravel
from neurun_cpu.codegen.lanes import reduce_each
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.functions import larger
from neurun_cpu.kernels.kernel import Kernel, ceil_div, tile_start
from neurun_cpu.kernels.view import View

_LOWEST, _HIGHEST = -(2**31), 2**31 - 1
_LEVEL_POSITION_BITS = 22  # that a level leaves free in an int32


def _keys(k: Kernel, pointer: Pointer, count: int, smallest: bool = False) -> Value:
    """The most extreme value has the highest key, and NaN is the most extreme."""
    values = numbers.from_memory(pointer.load(count)).resized(k.lanes)
    if not values.is_float:
        return ~values.astype(np.int32) if smallest else values.astype(np.int32)
    bits = ((-values if smallest else values) + 0.0).view(np.int32)  # the two zeros are equal
    return (bits ^ ((bits >> 31) & _HIGHEST)).where(values.equals(values), _HIGHEST)


def _lane_numbers(k: Kernel) -> Value:
    return k.per_channel(np.arange(k.lanes), k.lanes, np.int32).load(k.lanes)


def _splat(k: Kernel, number: Int) -> Value:
    return Index.of(k, number).value.astype(np.int32).broadcast(k.lanes)


def arg_extreme(target: Target, source: View, smallest: bool, destination: View) -> Kernel:
    """From [outer, choice, inner] to [outer, inner]. A key's low bits hold its position."""
    outer, length, inner = source.shape
    is_narrow = source.coding is not None and length < 1 << _LEVEL_POSITION_BITS
    dtype, bits = (np.int32, _LEVEL_POSITION_BITS) if is_narrow else (np.int64, 32)
    tile = min(inner if inner > 1 else outer, target.lanes)
    grid = (outer, ceil_div(inner, tile)) if inner > 1 else (ceil_div(outer, tile), 1)
    k = Kernel(target, math.prod(grid), 4 * source.size / min(tile * length, target.lanes))
    mask, lanes = (1 << bits) - 1, _lane_numbers(k)

    def ranked(place: list[Int], count: int, positions: Value) -> Value:
        keys = _keys(k, k.at(source, place), count, smallest).astype(dtype)
        return (keys << bits) | (positions.astype(dtype) ^ mask)

    for unit in k.each_unit():
        row, column = unravel(unit, grid)
        if inner > 1:
            column = tile_start(column, inner, tile)
            best = [k.splat(np.iinfo(dtype).min, dtype)]
            for i in k.range(0, length, best):
                best[0] = larger(best[0], ranked([row, i, column], tile, _splat(k, i)))
            winners = best[0]
        else:
            row, width = tile_start(row, outer, tile), min(length, k.lanes)
            best = [k.splat(np.iinfo(dtype).min, dtype)] * tile
            for block in k.range(0, ceil_div(length, width), best):
                start = tile_start(block, length, width)
                for i in range(tile):
                    keys = ranked([row + i, start], width, lanes + _splat(k, start))
                    keys = keys.resized(width).resized(k.lanes, np.iinfo(dtype).min)
                    best[i] = larger(best[i], keys)
            winners = reduce_each(best, larger)
        positions = (~winners & mask).astype(destination.dtype)
        k.at(destination, [row, column]).store(positions.resized(tile))
    return k


def top_k(target: Target, source: View, values: View, indices: View) -> Kernel:
    """The views are [row, position]. It costs a pass for each bit, and then k squared."""
    (rows, length), wanted = source.shape, values.shape[1]
    k = Kernel(target, rows, rows * (20 * length + wanted**2) / target.lanes)
    keys = k.at(k.private(np.int32, length + k.lanes))
    chosen, places = (k.at(k.private(np.int32, wanted + k.lanes)) for _ in range(2))
    for row in k.each_unit():
        for start, count in k.blocks(length, k.lanes):
            (keys + start).store(_keys(k, k.at(source, [row, start]), count).resized(count))
        for padded, size in ((keys, length), (chosen, wanted)):
            (padded + size).store(k.splat(_LOWEST, np.int32))
        _choose(k, keys, length, wanted, chosen, places)
        for i in k.range(0, wanted):
            key, tally = (chosen + i).load().broadcast(k.lanes), [k.splat(0, np.int32)]
            for start, _ in k.blocks(ceil_div(wanted, k.lanes) * k.lanes, k.lanes, tally):
                others = (chosen + start).load(k.lanes)
                is_earlier = _lane_numbers(k) < _splat(k, i - start)
                tally[0] += ((others > key) | (others.equals(key) & is_earlier)).astype(np.int32)
            rank, place = _index(tally[0].reduce(add).lane()), _index((places + i).load())
            value = numbers.from_memory(k.at(source, [row, place]).load())
            k.at(values, [row, rank]).store(numbers.to_memory(value, values.dtype))
            k.at(indices, [row, rank]).store(place.value.astype(indices.dtype))
    return k


def _index(scalar: Value) -> Index:
    return Index(scalar.f, scalar.astype(np.int64).name)


def _count_above(k: Kernel, keys: Pointer, length: int, bar: Value) -> Value:
    width = 4 * k.lanes  # several sums, so as not to wait for each addition
    tallies, bar = [Value.constant(k, np.int32, width, 0)], bar.broadcast(width)
    for start, count in k.blocks(ceil_div(length, k.lanes) * k.lanes, width, tallies):
        above = (keys + start).load(count).resized(width, _LOWEST) > bar
        tallies[0] -= tallies[0].like(-1).where(above, 0)
    return tallies[0].reduce(add).lane()


def _choose(
    k: Kernel, keys: Pointer, length: int, wanted: int, chosen: Pointer, places: Pointer
) -> None:
    """Lists the highest keys in their own order. Bisection finds a bar that no more are above."""
    bar, above, filled = (k.scratch(np.int32, 1) for _ in range(3))
    number = Value.constant(k, np.int32, 0, 0).like
    for place, first in ((bar, _HIGHEST), (above, 0), (filled, 0)):
        place.store(number(first))
    for turn in k.range(0, 32):
        with k.when(above.load() < wanted):
            trial = bar.load() ^ (number(1) << Index.of(k, 31 - turn).value.astype(np.int32))
            with k.when((count := _count_above(k, keys, length, trial)) <= wanted):
                bar.store(trial)
                above.store(count)
    limit = bar.load()
    for start, used in k.blocks(length, k.lanes):
        reaching = [((keys + start).load(used) >= limit.broadcast(used)).bits()]
        for _ in k.range(0, _index(reaching[0].intrinsic("ctpop")), reaching):
            lane = _index(((reaching[0] - 1) & ~reaching[0]).intrinsic("ctpop"))
            key, position = (keys + start + lane).load(), _index(filled.load())
            is_tie = key.equals(limit)
            with k.when(~is_tie | (above.load() < wanted)):
                (chosen + position).store(key)
                (places + position).store((lane + start).value.astype(np.int32))
                filled.store(filled.load() + 1)
                above.store(above.load() + is_tie.astype(np.int32))
            reaching[0] &= reaching[0] - 1
