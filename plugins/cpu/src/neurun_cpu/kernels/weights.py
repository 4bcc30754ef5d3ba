"""A layer's constants, and their order in memory for the matrix kernel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neurun.ir import Array
from neurun.plugin import aligned_empty
from neurun_cpu.codegen.targets import Dot
from neurun_cpu.kernels.kernel import ceil_div
from neurun_cpu.kernels.view import CACHE_LINE, View


@dataclass(frozen=True)
class PackedWeights:
    """For each vector of output channels, one stream of [step][lane][neighbour].

    That order suits tiles of any size, so all input shapes share one copy.
    """

    dot: Dot
    streams: View  # [vector, element], or a batch of those
    steps_per_run: int
    sums: Array  # of each channel's integer weights, to cancel the input's zero
    excess: int  # what each stored weight lacks, if the true ones do not fit the instruction

    @staticmethod
    def pack(weights: Array, dot: Dot, lanes: int) -> PackedWeights:
        """`weights` are [channel, run, position in the run]: floats, or steps from zero."""
        dtype, excess = _storage(weights, dot)
        streams = _streams((weights - excess if excess else weights)[None], dtype, dot, lanes)
        sums = np.zeros(len(weights)) if dtype.kind == "f" else weights.sum((1, 2), np.int64)
        steps = ceil_div(weights.shape[2], dot.group)
        return PackedWeights(dot, View.of_constant(streams[0]), steps, sums, excess)

    @staticmethod
    def pack_batch(weights: Array, dot: Dot, lanes: int) -> PackedWeights:
        """`weights` are [item, channel, position], for data that has no zero to cancel."""
        streams = View.of_constant(_streams(weights[:, :, None], dot.weights, dot, lanes))
        return PackedWeights(dot, streams, ceil_div(weights.shape[2], dot.group), np.zeros(1), 0)


def _streams(weights: Array, dtype: np.dtype[np.generic], dot: Dot, lanes: int) -> Array:
    items, channels, runs, length = weights.shape
    vectors, steps = ceil_div(channels, lanes), runs * ceil_div(length, dot.group)
    missing = (0, -channels % lanes, 0, -length % dot.group)
    if any(missing):
        weights = np.pad(weights, [(0, amount) for amount in missing])
    # An odd number of cache lines keeps the streams out of each other's cache sets.
    size = steps * lanes * dot.group
    stride = (ceil_div(size * dtype.itemsize, CACHE_LINE) | 1) * CACHE_LINE // dtype.itemsize
    streams = aligned_empty((items, vectors, stride), dtype)
    streams[..., size:] = 0
    groups = np.ascontiguousarray(weights, dtype).view(f"u{dot.group * dtype.itemsize}")
    ordered = streams[..., :size].view(groups.dtype).reshape(items, vectors, steps, lanes)
    ordered[...] = groups.reshape(items, vectors, lanes, steps).swapaxes(2, 3)
    return streams


def fits(dot: Dot, weights: Array) -> bool:
    """Whether the instruction takes these weights as they are."""
    return bool(dot.weights.kind == "f" or (weights.astype(dot.weights) == weights).all())


def _storage(weights: Array, dot: Dot) -> tuple[np.dtype[np.generic], int]:
    if weights.dtype.kind == "f":
        return dot.weights, 0
    low, high = int(weights.min()), int(weights.max())
    if low >= -128 and high <= 127:
        return np.dtype(np.int8), 0  # widened on loading, if the instruction takes int16
    return dot.weights, (low + 128 if dot.weights == np.int8 else 0)
