"""The two ends of a convolution by minimal filtering. The matrix kernel does the middle.

Integer results are exact: the sums wrap round, and the gain is then divided out.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from neurun.ir import Array
from neurun_cpu.codegen.index import Index, Int, minimum, unravel
from neurun_cpu.codegen.targets import Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.epilogue import Lanes
from neurun_cpu.kernels.kernel import Kernel, ceil_div
from neurun_cpu.kernels.scaling import Results, Scaling
from neurun_cpu.kernels.toom_cook import Filtering
from neurun_cpu.kernels.view import View

CYCLES_PER_POINT = 2.5  # to transform one vector, either way
_SPREAD = "NaN or infinity would reach a whole tile"


@dataclass(frozen=True)
class Tiling:
    images: int
    rows: Filtering
    columns: Filtering

    @property
    def points(self) -> int:
        return self.rows.points * self.columns.points

    @property
    def chunks(self) -> int:
        return len(self.rows.chunks) * len(self.columns.chunks)

    @property
    def tiles(self) -> int:
        return self.images * self.rows.tiles * self.columns.tiles

    @property
    def gain(self) -> int:
        return self.rows.gain * self.columns.gain

    @property
    def lost_bits(self) -> int:
        """Of an int32. The gain's odd factor costs none, as it has an inverse."""
        return (self.gain & -self.gain).bit_length() - 1

    def transformed(self, weights: Array) -> Array:
        """From [unit, row, column, channel] to [point, unit, chunk, channel], as floats."""
        matrix = np.einsum("pcy,qdx->pqcdyx", self.rows.weight_matrix, self.columns.weight_matrix)
        units, channels = weights.shape[0], weights.shape[3]
        matrix = matrix.reshape(self.points * self.chunks, -1).astype(np.float32)
        taps = weights.reshape(units, -1, channels).astype(np.float32, copy=False)
        points = np.asarray(matrix @ taps).reshape(units, self.points, self.chunks, channels)
        return points.swapaxes(0, 1)

    def each_tile(self, k: Kernel) -> Iterator[tuple[Int, Int, Int, Int]]:
        """The unit, the image, and the tile's first output. A unit is a tile of the band."""
        for unit in k.each_unit():
            tile = unit if k.units == self.tiles else k.band * k.units + unit
            if self.tiles % k.units:  # the last band is filled up with the last tile
                tile = minimum(tile, self.tiles - 1)
            image, y, x = unravel(tile, (self.images, self.rows.tiles, self.columns.tiles))
            yield unit, image, y * self.rows.outputs, x * self.columns.outputs


def _both_ways(
    grid: Iterable[Sequence[Value]],
    down: Callable[[Sequence[Value]], list[Value]],
    across: Callable[[Sequence[Value]], list[Value]],
) -> Iterator[list[Value]]:
    """From columns to rows."""
    return map(across, zip(*map(down, grid), strict=True))


def spread_inputs(target: Target, tiling: Tiling, padded: View, spread: View) -> Kernel:
    """`spread` is [point, tile, chunk, channel]."""
    rows, columns, channels = tiling.rows, tiling.columns, padded.shape[3]
    target = replace(target, lanes=target.lanes * 4 // spread.dtype.itemsize)
    vectors = math.prod(spread.shape[:3]) * ceil_div(channels, target.lanes)
    k = Kernel(target, spread.shape[1], vectors * CYCLES_PER_POINT)
    firsts = View.of_constant(np.array([(y, x) for y in rows.chunks for x in columns.chunks]))

    def places(axis: int, along: Filtering, output: Int, chunk: Int) -> list[Int]:
        """Past the edge, any input will do: it meets a zero, or goes to an unwanted output."""
        first = Index(k, k.at(firsts, [chunk, axis - 1]).load().name) if tiling.chunks > 1 else 0
        stride, last = along.sweep.stride, padded.shape[axis] - 1
        room = (last - along.chunks[-1]) // stride - (along.tiles - 1) * along.outputs
        wanted = ((output + i) * stride + first for i in range(along.points))
        return [minimum(x, last) if i > room else x for i, x in enumerate(wanted)]

    for tile, image, y, x in tiling.each_tile(k):
        for chunk in k.range(0, tiling.chunks):
            ys, xs = places(1, rows, y, chunk), places(2, columns, x, chunk)
            for start, count in k.blocks(channels, k.lanes):
                pointers = ([k.at(padded, [image, y, x, start]) for y in ys] for x in xs)
                grid = (
                    [x.load(count).resized(k.lanes).astype(spread.dtype) for x in column]
                    for column in pointers
                )
                results = _both_ways(grid, rows.spread, columns.spread)
                for point, value in enumerate(value for row in results for value in row):
                    k.at(spread, [point, tile, chunk, start]).store(value.resized(count))
    return k


def collect_outputs(
    target: Target,
    tiling: Tiling,
    products: View,
    source: View,
    weight_sums: Array,
    results: Results,
) -> Kernel:
    """`products` is [point, tile, channel], in whole vectors."""
    rows, columns, channels = tiling.rows, tiling.columns, results.epilogue.destination.shape[3]
    k = Kernel(target, products.shape[1], products.size / target.lanes * CYCLES_PER_POINT)
    scaling = Scaling(k, results, source, weight_sums)
    middles = k.table(weight_sums * (0 if source.dtype == np.int8 else 128), np.int32)

    def exact(total: Value, channel: Int) -> Value:
        """Less what mid-range data would give, the sum fits the bits that are left."""
        middle, bits = k.at(middles, [channel]).load(k.lanes), tiling.lost_bits
        inverse = np.uint32(pow(tiling.gain >> bits, -1, 2**32)).view(np.int32)
        return ((total * int(inverse) - (middle << bits)) >> bits) + middle

    def wanted(along: Filtering, first: Int, i: int) -> AbstractContextManager[None]:
        is_sure = (along.tiles - 1) * along.outputs + i < along.sweep.output
        return nullcontext() if is_sure else k.when(Index.of(k, first + i) < along.sweep.output)

    for tile, image, y, x in tiling.each_tile(k):
        check = [k.splat(0, products.dtype)]
        for start, count in k.blocks(channels, k.lanes, check):
            grid = (
                [
                    k.at(products, [i * columns.points + j, tile, start]).load(k.lanes)
                    for i in range(rows.points)
                ]
                for j in range(columns.points)
            )
            for i, totals in enumerate(_both_ways(grid, rows.collect, columns.collect)):
                if source.coding:
                    totals = [exact(total, start) for total in totals]
                else:
                    check[0] += reduce(add, totals)
                with wanted(rows, y, i):
                    initial = scaling.initial(start)
                    for j, total in enumerate(totals):
                        with wanted(columns, x, j):
                            lanes = Lanes([image, y + i, x + j, start], count)
                            scaling.finish([(total + initial, lanes)], start)
        if not source.coding:
            k.complain(~(check[0] * 0).equals(0), _SPREAD)
    return k
