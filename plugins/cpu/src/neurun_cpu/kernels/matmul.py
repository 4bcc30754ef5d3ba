"""The matrix kernel, behind every dense convolution and fully connected layer.

Each output pixel multiplies a few contiguous runs of the input by the weights. A tile of pixels
by vectors of channels stays in registers from the bias to the end of the epilogue.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from neurun.plugin import merge_axes
from neurun_cpu.codegen.index import Int, minimum, unravel
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.targets import FLOAT_DOT, Dot, Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.epilogue import Lanes
from neurun_cpu.kernels.kernel import Kernel, ceil_div, tile_start
from neurun_cpu.kernels.scaling import Results, Scaling
from neurun_cpu.kernels.tiling import choose_tile
from neurun_cpu.kernels.view import View
from neurun_cpu.kernels.weights import PackedWeights

# A band of channels has weights that stay in the L2 cache while all the pixels pass.
_BAND_BYTES = 128 * 1024
_WEIGHT_BYTES_PER_CYCLE = 24  # they come from beyond the L1 cache
_PIXELS_PER_PART = 80  # with fewer, a thread would wait for the weights
BUSY_SUMS = 8  # independent additions that keep the multipliers busy


@dataclass(frozen=True)
class Patches:
    """The input that each output pixel reads. An integer run may be read up to 3 bytes too far."""

    first_runs: View  # [*pixel, position in the run]
    taps: tuple[tuple[int, int], ...] = ()  # nested (count, stride) loops over a pixel's runs

    @property
    def runs(self) -> int:
        return math.prod(count for count, _ in self.taps)

    def each_run(self, k: Kernel, carry: list[Value]) -> Iterator[tuple[Int, Int]]:
        """Each run's number, and its offset from the pixel's first."""
        if not self.taps:
            yield 0, 0
            return
        (count, stride), inner = self.taps[0], Patches(self.first_runs, self.taps[1:])
        for tap in k.range(0, count, carry):
            for run, offset in inner.each_run(k, carry):
                yield tap * inner.runs + run, tap * stride + offset


def dot_for(target: Target, quantized: bool) -> Dot:
    return target.integer_dot if quantized else FLOAT_DOT


def broadcast_group(k: Kernel, dot: Dot, pointer: Pointer) -> Value:
    """One group of neighbours, in every lane."""
    if dot.group == 1:
        return pointer.load().broadcast(k.lanes)
    return pointer.view(np.int32).load().broadcast(k.lanes).view(dot.data)


class Matmul:
    """If the weights are a batch, the first axis of the other views runs along it."""

    def __init__(
        self,
        target: Target,
        patches: Patches,
        weights: PackedWeights,
        results: Results,
        threads: int = 1,
    ) -> None:
        self.patches, self.weights, self.dot = patches, weights, weights.dot
        self.streams, views = weights.streams, [patches.first_runs, *results.views]
        if len(self.streams.shape) == 2:
            self.streams, *views = (view.with_new_axes([0]) for view in (self.streams, *views))
        self.source, *views = _merge_inner_axes(views)
        self.batch, *self.grid, self.channels = views[0].shape
        self.pixels = math.prod(self.grid)

        vectors = ceil_div(self.channels, target.lanes)
        self.tile = choose_tile(target, self.dot, self.pixels, self.grid[-1], vectors)
        self.tiles = ceil_div(self.pixels, self.tile.pixels)
        self.blocks = ceil_div(vectors, self.tile.vectors)
        self.weight_bytes = self.streams.size * self.streams.dtype.itemsize // self.batch
        self.band = self._blocks_per_band()
        self.bands = ceil_div(self.blocks, self.band)
        # A thread that keeps to its own pixels finds them in its cache, and so does the next layer.
        has_many = self.bands > 1 and self.batch == 1 and self.pixels >= threads * _PIXELS_PER_PART
        parts = threads if has_many else 1
        self.units = self.batch, parts, self.bands, ceil_div(self.tiles, parts)

        steps = patches.runs * weights.steps_per_run
        cycles = self.tile.cycles * steps + 2 * self.pixels * vectors
        cycles = max(cycles, self.weight_bytes / _WEIGHT_BYTES_PER_CYCLE)
        self.k = Kernel(target, math.prod(self.units), self.batch * cycles)
        self.scaling = Scaling(self.k, results.with_views(views), self.source, weights.sums)

    def _blocks_per_band(self) -> int:
        total = self.weight_bytes
        if self.tiles == 1:
            return 1  # nothing is reused, and threads need units to share
        if total <= _BAND_BYTES:
            return self.blocks
        return max(_BAND_BYTES * self.blocks // total // 2, 1)

    def generate(self) -> Kernel:
        k = self.k
        for unit in k.each_unit():
            item, part, band, tile = unravel(unit, self.units)
            tile += part * self.units[3]
            for exists in k.branches(self.tiles % self.units[1] == 0 or tile < self.tiles):
                if exists:
                    self._tile(item, band, tile)
        return k

    def _tile(self, item: Int, band: Int, tile: Int) -> None:
        k, width = self.k, self.tile.vectors * self.k.lanes
        first = tile_start(tile, self.pixels, self.tile.pixels)
        places = [[item, *place] for place in self._places(first)]
        inputs = [k.at(self.source, place) for place in places]
        corrections = self._corrections(inputs)
        for block in self._blocks_of(band):
            for count in k.block_sizes(block, self.channels, width):
                sums = self._multiply(inputs, corrections, item, block, count)
                self._finish(sums, places, block * width, count)

    def _blocks_of(self, band: Int) -> Iterator[Int]:
        if self.band == 1:
            return iter([band])
        return self.k.range(band * self.band, minimum((band + 1) * self.band, self.blocks))

    def _places(self, first: Int) -> list[list[Int]]:
        if len(self.grid) > 1 and self.grid[-1] % self.tile.pixels:  # tiles run across rows
            return [unravel(first + i, self.grid) for i in range(self.tile.pixels)]
        *row, column = unravel(first, self.grid)
        return [[*row, column + i] for i in range(self.tile.pixels)]

    def _corrections(self, inputs: Sequence[Pointer]) -> list[Value]:
        """For each pixel, the products that the weights' excess leaves out of every channel."""
        if not self.weights.excess:
            return []
        k, width = self.k, self.k.lanes * self.dot.group
        ones = Value.constant(k, self.dot.weights, width, 1)
        sums = [k.splat(0, np.int32)] * len(inputs)
        for _, offset in self.patches.each_run(k, sums):
            for start, count in k.blocks(self.source.shape[-1], width, sums):
                for i, pointer in enumerate(inputs):
                    data = (pointer + offset + start).load(count).resized(width)
                    sums[i] = self.dot.accumulate(sums[i], data, ones)
        return [(total * self.weights.excess).reduce(add) for total in sums]

    def _multiply(
        self,
        inputs: Sequence[Pointer],
        corrections: Sequence[Value],
        item: Int,
        block: Int,
        count: int,
    ) -> list[Value]:
        """The sums of one tile, as [pixel][vector] in a flat list."""
        k, dot, steps = self.k, self.dot, self.weights.steps_per_run
        vectors = [block * self.tile.vectors + i for i in range(ceil_div(count, k.lanes))]
        streams = [k.at(self.streams, [item, vector]) for vector in vectors]
        biases = [self.scaling.initial(vector * k.lanes) for vector in vectors]
        sums = [bias + extra for extra in corrections for bias in biases] or biases * len(inputs)
        # A small tile would wait on its own additions, so successive steps go to separate sums.
        size, width = len(sums), k.lanes * dot.group
        ways = min(max(BUSY_SUMS // size, 1), steps)
        sums += [sums[0].like(0)] * (size * (ways - 1))
        for run, offset in self.patches.each_run(k, sums):
            for first, length in k.blocks(steps, ways, sums):
                for way in range(length):
                    position = (run * steps + first + way) * width
                    columns = [(x + position).load(width).astype(dot.weights) for x in streams]
                    for i, pointer in enumerate(inputs):
                        group = pointer + (offset + (first + way) * dot.group)
                        data = broadcast_group(k, dot, group)
                        for j, column in enumerate(columns, way * size + i * len(columns)):
                            sums[j] = dot.accumulate(sums[j], data, column)
        return [reduce(add, sums[i::size]) for i in range(size)]

    def _finish(self, sums: list[Value], places: list[list[Int]], channel: Int, count: int) -> None:
        vectors = self.k.vectors(count)
        for i, (start, used) in enumerate(vectors):
            lanes = (Lanes([*place, channel + start], used) for place in places)
            totals = zip(sums[i :: len(vectors)], lanes, strict=True)
            self.scaling.finish(list(totals), channel + start)


def _merge_inner_axes(views: Sequence[View]) -> list[View]:
    """Keeps the first axis and the last."""
    inner = merge_axes([x.restrided(x.shape[1:], x.strides[1:]) for x in views], keep_last=True)
    return [
        x.restrided(x.shape[:1] + y.shape, x.strides[:1] + y.strides)
        for x, y in zip(views, inner, strict=True)
    ]
