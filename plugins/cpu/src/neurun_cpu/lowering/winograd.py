"""Chooses whether and how a convolution goes by minimal filtering, and adds its steps."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product

import numpy as np

from neurun.ir import Array, NodeOf, Sweep, ops
from neurun_cpu.codegen.targets import FLOAT_DOT, Dot, Target
from neurun_cpu.kernels.epilogue import Epilogue
from neurun_cpu.kernels.kernel import ceil_div
from neurun_cpu.kernels.matmul import Matmul, Patches, dot_for
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.scaling import Results
from neurun_cpu.kernels.steps import Bands
from neurun_cpu.kernels.toom_cook import Filtering, most_points
from neurun_cpu.kernels.view import CACHE_LINE, Buffer, View
from neurun_cpu.kernels.weights import PackedWeights
from neurun_cpu.kernels.winograd import CYCLES_PER_POINT, Tiling, collect_outputs, spread_inputs
from neurun_cpu.lowering.layer_operands import centered
from neurun_cpu.lowering.schedule import Schedule

_WORTH = 0.85  # of the usual kernel's time
_MOST_POINTS = 36  # with more, float32 is too coarse
_MOST_TAPS = 1024  # transforming the weights takes time and memory in their square
_PLACEHOLDER_PIXELS = 1  # what a file records where any size will do
_LEAST_CYCLES = 20_000  # a smaller layer is not worth the compiler's time
_WEIGHT_BYTES_PER_CYCLE = 6  # from main memory
# Transformed weights are several times larger, and that memory has a price.
_FREE_BYTES, _CYCLES_PER_EXTRA_BYTE = 512 * 1024, 0.8
_BAND_BYTES = 192 * 1024
_CACHED_BYTES = 512 * 1024
_LEAST_TILES, _TILES_TO_HIDE_WEIGHTS = 4, 24
_BAND_TILES = (12, 16, 18, 24, 30, 36, 48, 60)


def choose_tiling(schedule: Schedule, node: NodeOf[ops.Convolution]) -> Tiling | None:
    weights, sweeps = node.inputs[1], node.op.sweeps(node)
    if any(x.dilation > 1 for x in sweeps) or not (
        weights.is_quantized or schedule.job.may_spread_nan
    ):
        return None
    if math.prod(x.output for x in sweeps) <= _PLACEHOLDER_PIXELS:
        return None
    if math.prod(x.kernel for x in sweeps) > _MOST_TAPS:
        return None
    images = node.data.shape[0]

    def best() -> Tiling | None:
        shape = (images, weights.shape[3], weights.shape[0])
        for tiling in _quickest(schedule.target, sweeps, *shape, weights.is_quantized):
            if not weights.is_quantized or _is_exact(tiling, centered(node, weights.constant)):
                return tiling
        return None

    # The first input shape decides for all, so that they share one packed copy.
    first = schedule.weights.get(weights, (node.type, *(x.stride for x in sweeps)), best)
    return first and Tiling(
        images, replace(first.rows, sweep=sweeps[0]), replace(first.columns, sweep=sweeps[1])
    )


def _is_exact(tiling: Tiling, weights: Array) -> bool:
    sizes = np.abs(weights, dtype=np.int32)
    growth = (np.abs(x.weight_matrix).sum(2).max() for x in (tiling.rows, tiling.columns))
    fit = next(growth) * next(growth) * sizes.max() < 2**15
    return bool(fit and 128 * int(sizes.sum((1, 2, 3)).max()) < 2 ** (31 - tiling.lost_bits))


@lru_cache(maxsize=64)
def _quickest(
    target: Target,
    sweeps: tuple[Sweep, Sweep],
    images: int,
    channels: int,
    units: int,
    is_integer: bool,
) -> list[Tiling]:
    """Those that are worth it, best first."""
    dot, vectors = _dot(target, is_integer), ceil_div(units, target.lanes)

    def products(dot: Dot, pixels: int, depth: int) -> float:
        """With their loads and stores."""
        return pixels * vectors * (depth / dot.group * (0.5 if dot.accumulates else 0.65) + 1.5)

    def cycles(tiling: Tiling) -> float:
        depth = tiling.chunks * channels
        weight_bytes = tiling.points * depth * units * dot.weights.itemsize
        if tiling.points > _MOST_POINTS:
            return np.inf
        parts = (
            tiling.points * products(dot, tiling.tiles, depth),
            weight_bytes / _WEIGHT_BYTES_PER_CYCLE,
        )
        moved = tiling.chunks * ceil_div(channels, target.lanes * dot.group) + vectors
        transforms = tiling.points * tiling.tiles * moved * CYCLES_PER_POINT
        price = max(weight_bytes - usual_bytes - _FREE_BYTES, 0) * _CYCLES_PER_EXTRA_BYTE
        return max(parts) + min(parts) / 4 + transforms + price

    rows, columns = sweeps
    pixels, depth = images * rows.output * columns.output, rows.kernel * columns.kernel * channels
    usual = products(dot_for(target, is_integer), pixels, depth)
    usual_bytes = depth * units * (1 if is_integer else 4)
    if usual < _LEAST_CYCLES or depth == channels or 2 * units <= target.lanes:
        return []
    tilings = (Tiling(images, *pair) for pair in product(*(_ways(x, is_integer) for x in sweeps)))
    return sorted((x for x in tilings if cycles(x) < _WORTH * usual), key=cycles)


def _ways(sweep: Sweep, is_integer: bool) -> Iterator[Filtering]:
    yield Filtering(sweep, 1, 1, is_integer)
    most = most_points(is_integer)
    for taps in range(2, min(ceil_div(sweep.kernel, sweep.stride) + 1, most)):
        for outputs in range(2, min(most + 1 - taps, sweep.output) + 1):
            yield Filtering(sweep, outputs, taps, is_integer)


def _dot(target: Target, is_integer: bool) -> Dot:
    return target.pair_dot if is_integer else FLOAT_DOT


def lower_winograd(
    schedule: Schedule,
    node: NodeOf[ops.Convolution],
    tiling: Tiling,
    padded: View,
    results: Results,
) -> None:
    target, weights = schedule.target, node.inputs[1]
    dot, channels = _dot(target, weights.is_quantized), padded.shape[3]
    units, depth = ceil_div(weights.shape[0], target.lanes) * target.lanes, tiling.chunks * channels
    form = (
        node.type,
        *((x.outputs, x.taps, x.sweep.stride) for x in (tiling.rows, tiling.columns)),
    )
    packed = schedule.weights.get(weights, form, partial(_packed, node, tiling, dot, target.lanes))

    tile_bytes = tiling.points * (depth * dot.data.itemsize + units * 4)
    size = _band_size(tiling.tiles, tile_bytes, packed.streams.buffer.nbytes, schedule.job.threads)
    is_banded = size < tiling.tiles
    spread = _by_point((tiling.points, size, depth), dot.data, is_banded)
    products = _by_point((tiling.points, size, units), dot.sums, is_banded)
    raw = Results(Epilogue(products, Rounding(None)), np.zeros(1))
    sums = np.zeros(1)
    if weights.is_quantized:
        sums = centered(node, weights.constant).sum((1, 2, 3), np.int64)
    kernels = [
        spread_inputs(target, tiling, padded, spread.split(2, tiling.chunks)),
        Matmul(target, Patches(spread), packed, raw).generate(),
        collect_outputs(target, tiling, products, padded, sums, results),
    ]
    if is_banded:
        schedule.steps.append(Bands(kernels, ceil_div(tiling.tiles, size)))
        schedule.write()
    else:
        schedule.steps += [[kernel] for kernel in kernels[:2]]
        schedule.write(kernels[2])


def _packed(node: NodeOf[ops.Convolution], tiling: Tiling, dot: Dot, lanes: int) -> PackedWeights:
    values = tiling.transformed(centered(node, node.inputs[1].constant))
    return PackedWeights.pack_batch(values.reshape(*values.shape[:2], -1), dot, lanes)


def _band_size(tiles: int, tile_bytes: int, weight_bytes: int, threads: int) -> int:
    """In tiles. Each band reads all the weights, so a few tiles had better stay together."""
    most = max(_BAND_BYTES // tile_bytes, _TILES_TO_HIDE_WEIGHTS)
    sizes = [size for size in _BAND_TILES if size <= most]
    if tiles <= 2 * sizes[-1] + 1:
        share = ceil_div(tiles, threads)  # as a band, its data stays with one core
        return share if share >= _LEAST_TILES and weight_bytes <= _CACHED_BYTES else tiles
    return min(sizes, key=lambda size: ceil_div(ceil_div(tiles, size), threads) * (size + 2))


def _by_point(shape: tuple[int, int, int], dtype: np.dtype[np.generic], private: bool) -> View:
    """An odd number of cache lines keeps the points out of each other's cache sets."""
    stride = (ceil_div(shape[1] * shape[2] * dtype.itemsize + 1, CACHE_LINE) | 1) * CACHE_LINE
    view = View.dense(Buffer(shape[0] * stride, private=private), dtype, shape)
    return view.restrided(shape, (stride // dtype.itemsize, *view.strides[1:]))
