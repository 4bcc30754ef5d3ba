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

from neurun.ir import Array
from neurun.plugin import merge_axes
from neurun_cpu.codegen.index import Int, minimum, unravel
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.targets import FLOAT_DOT, Dot, Target
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.dynamic_range import Ranges
from neurun_cpu.kernels.epilogue import Epilogue, Lanes
from neurun_cpu.kernels.kernel import Kernel, ceil_div, tile_start
from neurun_cpu.kernels.tiling import choose_tile
from neurun_cpu.kernels.view import View
from neurun_cpu.kernels.weights import PackedWeights

# A band of channels has weights that stay in the L2 cache while all the pixels pass.
_BAND_BYTES = 128 * 1024
_WEIGHT_BYTES_PER_CYCLE = 24  # they come from beyond the L1 cache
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
    """`scales` turn each channel's sum into real numbers.

    So do `ranges`, for data in dynamic range. They have the output's shape, and the bias is real.
    Without scales, the epilogue gets the sums as they are.
    """

    def __init__(
        self,
        target: Target,
        patches: Patches,
        weights: PackedWeights,
        bias: Array,
        scales: Array | None,
        epilogue: Epilogue,
        ranges: Ranges | None = None,
    ) -> None:
        views = [patches.first_runs, *epilogue.views, *(ranges or ())]
        self.source, *views = merge_axes(views, keep_last=True)
        self.epilogue = epilogue.with_views(views[: len(epilogue.views)])
        self.ranges = ranges and Ranges(*views[-2:])
        self.patches = patches
        self.weights = weights
        self.dot = weights.dot
        *self.grid, self.channels = self.epilogue.destination.shape
        self.pixels = math.prod(self.grid)

        vectors = ceil_div(self.channels, target.lanes)
        self.tile = choose_tile(target, self.dot, self.pixels, self.grid[-1], vectors)
        self.tiles = ceil_div(self.pixels, self.tile.pixels)
        self.blocks = ceil_div(vectors, self.tile.vectors)
        self.band = self._blocks_per_band()
        self.bands = ceil_div(self.blocks, self.band)

        steps = patches.runs * weights.steps_per_run
        cycles = self.tile.cycles * steps + 2 * self.pixels * vectors
        cycles = max(cycles, weights.streams.buffer.nbytes / _WEIGHT_BYTES_PER_CYCLE)
        self.k = k = Kernel(target, self.bands * self.tiles, cycles)
        initial = bias - self.source.stored_zero * weights.sums
        if ranges:
            initial = np.zeros_like(weights.sums)
            self.real_bias = k.per_channel(bias, self.channels, np.float32)
            self.weight_sums = k.per_channel(weights.sums, self.channels, np.int32)
        self.bias = k.per_channel(initial, self.channels, self.dot.sums)
        self.factors = None
        if scales is not None and self.source.coding:
            factors = scales * epilogue.rounding.per_unit
            self.factors = k.per_channel(factors, self.channels, np.float32)

    def _blocks_per_band(self) -> int:
        total = self.weights.streams.buffer.nbytes
        if self.tiles == 1:
            return 1  # nothing is reused, and threads need units to share
        if total <= _BAND_BYTES:
            return self.blocks
        return max(_BAND_BYTES * self.blocks // total // 2, 1)

    def generate(self) -> Kernel:
        k, width = self.k, self.tile.vectors * self.k.lanes
        for unit in k.each_unit():
            band, tile = unravel(unit, (self.bands, self.tiles))
            places = self._places(tile_start(tile, self.pixels, self.tile.pixels))
            inputs = [k.at(self.source, place) for place in places]
            corrections = self._corrections(inputs)
            for block in self._blocks_of(band):
                for count in k.block_sizes(block, self.channels, width):
                    sums = self._multiply(inputs, corrections, block, count)
                    self._finish(sums, places, block * width, count)
        return k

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
        self, inputs: Sequence[Pointer], corrections: Sequence[Value], block: Int, count: int
    ) -> list[Value]:
        """The sums of one tile, as [pixel][vector] in a flat list."""
        k, dot, steps = self.k, self.dot, self.weights.steps_per_run
        vectors = [block * self.tile.vectors + i for i in range(ceil_div(count, k.lanes))]
        streams = [k.at(self.weights.streams, [vector]) for vector in vectors]
        biases = [(self.bias + vector * k.lanes).load(k.lanes) for vector in vectors]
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
        k, vectors = self.k, self.k.vectors(count)
        factors: list[Value | float] = [1.0] * len(vectors)
        if self.factors:
            factors = [(self.factors + channel + start).load(k.lanes) for start, _ in vectors]
        results = iter(sums)
        for place in places:
            for (start, used), factor in zip(vectors, factors, strict=True):
                total, first = next(results), channel + start
                if self.ranges:
                    scale, zero = (k.at(x, place).load().broadcast(k.lanes) for x in self.ranges)
                    total = total - zero * (self.weight_sums + first).load(k.lanes)
                    bias = (self.real_bias + first).load(k.lanes)
                    total, factor = total.astype(np.float32).multiply_add(scale * factor, bias), 1.0
                total = total.astype(np.float32) if self.factors else total
                self.epilogue.finish(k, total, factor, Lanes([*place, first], used))
