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
    streams: View  # [vector, element]
    steps_per_run: int
    sums: Array  # of each channel's integer weights, to cancel the input's zero
    excess: int  # what each stored weight lacks, if the true ones do not fit the instruction

    @staticmethod
    def pack(weights: Array, dot: Dot, lanes: int) -> PackedWeights:
        """`weights` are [channel, run, position in the run]: floats, or int16 steps from zero."""
        channels, runs, length = weights.shape
        dtype, excess = _storage(weights, dot)
        vectors, steps = ceil_div(channels, lanes), ceil_div(length, dot.group)
        padded = weights - excess if excess else weights
        missing = (vectors * lanes - channels, 0, steps * dot.group - length)
        if any(missing):
            padded = np.pad(padded, [(0, amount) for amount in missing])

        # An odd number of cache lines keeps the streams out of each other's cache sets.
        size = runs * steps * lanes * dot.group
        stride = (ceil_div(size * dtype.itemsize, CACHE_LINE) | 1) * CACHE_LINE // dtype.itemsize
        streams = aligned_empty((vectors, stride), dtype)
        ordered = streams[:, :size].reshape(vectors, runs * steps, lanes, dot.group)
        ordered[...] = padded.reshape(vectors, lanes, runs * steps, dot.group).swapaxes(1, 2)
        sums = np.zeros(channels) if dtype.kind == "f" else weights.sum((1, 2), np.int64)
        return PackedWeights(dot, View.of_constant(streams), steps, sums, excess)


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
