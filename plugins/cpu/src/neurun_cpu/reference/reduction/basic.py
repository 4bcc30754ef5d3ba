"""Pooling and means."""

import math
from functools import reduce

import numpy as np

from neurun.ir import Array, NodeOf, ops, round_half_away
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.fixed_point import Multiplier, centered, stored
from neurun_cpu.reference.registry import FLOAT32, Q8, implements
from neurun_cpu.reference.windows import taps


@implements(ops.MaxPool2D, types=FLOAT32 | Q8, reject=output_like_data)
def max_pool(node: NodeOf[ops.MaxPool2D], image: Array) -> Array:
    lowest = np.iinfo(image.dtype).min if node.output.is_quantized else -np.inf
    shifted = (pixels for _, _, pixels in taps(image, *node.op.sweeps(node), fill=lowest))
    return _activated(node, reduce(np.maximum, shifted))


@implements(ops.AvgPool2D, types=FLOAT32 | Q8, reject=output_like_data)
def average_pool(node: NodeOf[ops.AvgPool2D], image: Array) -> Array:
    def window_sums(values: Array) -> Array:
        return reduce(np.add, (pixels for _, _, pixels in taps(values, *node.op.sweeps(node))))

    counts = window_sums(np.ones((1, *image.shape[1:3], 1)))
    averages = window_sums(image.astype(np.float64)) / counts
    return _activated(node, round_half_away(averages) if node.output.is_quantized else averages)


def _activated(node: NodeOf[ops.Pool2D], values: Array) -> Array:
    return np.clip(values, *node.op.activation.bounds(node.output)).astype(node.output.dtype)


@implements(ops.Mean, types=FLOAT32 | Q8, reject=output_like_data)
def mean(node: NodeOf[ops.Mean], data: Array, _: Array) -> Array:
    source, output, axes = node.inputs[0], node.output, node.op.axes(node)
    count = math.prod(data.shape[axis] for axis in axes)
    if not output.is_quantized:
        sums = data.sum(axes, np.float64).reshape(output.shape)
        return np.asarray(sums / max(count, 1), np.float32)
    if count == 0:
        return np.zeros(output.shape, output.dtype)
    # The division joins the multiplier, which first gains as many bits as the division takes.
    mantissa, exponent = Multiplier.nearest(source.quantization.scale / output.quantization.scale)
    bits = min(count.bit_length() - 1, 32, 31 + int(exponent))
    rescale = Multiplier((mantissa << bits) // count, exponent - bits)
    return stored(rescale.times(centered(data, source).sum(axes).reshape(output.shape)), output)
