"""Convolutions, plain and transposed, in two and three dimensions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from neurun.ir import Array, Node, NodeOf, Sweep, ops
from neurun_cpu.reference.hybrid import QuantizedRows, quantize_rows
from neurun_cpu.reference.linear.layer import (
    LAYER_FLOATS,
    LAYER_TYPES,
    Sums,
    reject_types,
    run_layer,
)
from neurun_cpu.reference.products import product
from neurun_cpu.reference.registry import implements
from neurun_cpu.reference.windows import patches, positions, taps

_PATCHES_AT_ONCE = 1 << 20  # values


@implements(ops.Conv2D, types=LAYER_TYPES, reject=reject_types)
def conv(node: NodeOf[ops.Conv2D], *inputs: Array) -> Array:
    return _run(node, partial(_correlated, node.op.sweeps(node)), *inputs)


@implements(ops.Conv3D, types=LAYER_FLOATS, reject=reject_types)
def conv_3d(node: NodeOf[ops.Conv3D], *inputs: Array) -> Array:
    def sums(volume: Array, weights: Array) -> Array:
        return _correlated(node.op.sweeps(node), volume, np.moveaxis(weights, 4, 0))

    return _run(node, sums, *inputs)


@implements(ops.DepthwiseConv2D, types=LAYER_TYPES, reject=reject_types)
def depthwise_conv(node: NodeOf[ops.DepthwiseConv2D], *inputs: Array) -> Array:
    def sums(image: Array, weights: Array) -> Array:
        total = np.zeros(node.output.shape)
        for y, x, pixels in taps(image.repeat(node.op.multiplier(node), 3), *node.op.sweeps(node)):
            total += pixels * weights[0, y, x].astype(image.dtype)
        return total

    return _run(node, sums, *inputs)


@implements(ops.TransposeConv, types=LAYER_TYPES, reject=reject_types)
@implements(ops.Conv3DTranspose, types=LAYER_FLOATS, reject=reject_types)
def transposed_conv(
    node: NodeOf[ops.TransposeConv | ops.Conv3DTranspose],
    shape: Array,
    weights: Array,
    data: Array,
    bias: Array | None = None,
) -> Array:
    def sums(data: Array, weights: Array) -> Array:
        by_tap = np.moveaxis(weights, 0, 2) if isinstance(node.op, ops.TransposeConv) else weights
        return _scattered(node.op.sweeps(node, tuple(shape.tolist())), data, by_tap)

    return _run(node, sums, data, weights, bias)


def _run(
    node: NodeOf[Any], sums: Sums, data: Array, weights: Array, bias: Array | None = None
) -> Array:
    quantize = partial(_quantized_images, node)
    return run_layer(node, data, weights, bias, sums, quantize, node.op.activation)


def _quantized_images(node: Node, images: Array) -> QuantizedRows:
    """Each image as a whole."""
    symmetric = isinstance(node.op, ops.Conv2D) and node.op.is_symmetric(node)
    rows = images.reshape(len(images), math.prod(images.shape[1:]))
    steps, scales = quantize_rows(rows, asymmetric=not symmetric)
    return QuantizedRows(steps.reshape(images.shape), scales.reshape(-1, *[1] * (images.ndim - 1)))


def _correlated(sweeps: Sequence[Sweep], data: Array, weights: Array) -> Array:
    """Weights are [units, *kernel, channels of a group]. Each patch becomes a matrix's row."""
    units, depth, leading = len(weights), weights.shape[-1], 1 + len(sweeps)
    groups = data.shape[-1] // depth
    matrices = weights.reshape(groups, units // groups, -1)

    def sums(part: Array) -> Array:
        places = part.shape[:leading]
        grouped = part.reshape(*places, groups, depth, *part.shape[leading + 1 :])
        rows = np.moveaxis(grouped, (leading, leading + 1), (0, -1))
        results = product(rows.reshape(groups, -1, matrices.shape[2]), matrices)
        return results.swapaxes(0, 1).reshape(*places, units)

    windows = patches(data, sweeps)
    longest = int(np.argmax(windows.shape[:leading]))
    count = min(1 + windows.size // _PATCHES_AT_ONCE, windows.shape[longest])
    return np.concatenate([sums(part) for part in np.array_split(windows, count, longest)], longest)


def _scattered(sweeps: Sequence[Sweep], data: Array, weights: Array) -> Array:
    """Weights are [*kernel, units, channels]. Each tap adds the data to the output, shifted."""
    units, depth = weights.shape[-2:]
    total = np.zeros((len(data), *(s.before + s.size + s.after for s in sweeps), units))
    rows = data.reshape(-1, depth)
    for tap in np.ndindex(weights.shape[:-2]):
        places = (slice(None), *map(positions, sweeps, tap))
        total[places] += product(rows, weights[tap]).reshape(*data.shape[:-1], units)
    return total[(slice(None), *(slice(s.before, s.before + s.size) for s in sweeps))]
