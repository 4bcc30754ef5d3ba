"""Convolutions and fully connected layers.

Sums are in float64: exact for integers, and closer than any order of float32 additions.
"""

import numpy as np

from neurun.ir import Activation, Array, Node, NodeOf, Operand, ops, round_half_away
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.fixed_point import Multiplier, stored
from neurun_cpu.reference.registry import FLOAT32, Q8, implements, type_name, unsupported_types
from neurun_cpu.reference.windows import taps


def _reject(node: Node) -> str | None:
    data, weights, bias = node.data, node.inputs[1], node.optional_input(2)
    bias_fits = not bias or bias.dtype == (np.int32 if data.is_quantized else np.float32)
    if type_name(weights) != type_name(data) or not bias_fits:
        return unsupported_types(node)
    return output_like_data(node)


@implements(ops.Conv2D, types=FLOAT32 | Q8, reject=_reject)
def conv(
    node: NodeOf[ops.Conv2D], image: Array, weights: Array, bias: Array | None = None
) -> Array:
    image, weights = _widened(image, node.inputs[0]), _widened(weights, node.inputs[1])
    groups, (units, height, width, depth) = node.op.groups(node), weights.shape
    weights = weights.reshape(groups, units // groups, height, width, depth)
    sums = np.zeros((groups, node.output.info.size // units, units // groups))
    for y, x, pixels in taps(image, *node.op.sweeps(node)):
        rows = pixels.reshape(-1, groups, depth).swapaxes(0, 1)
        sums += rows @ np.ascontiguousarray(weights[:, :, y, x]).swapaxes(1, 2)
    return _finish_conv(node, sums.swapaxes(0, 1).reshape(node.output.shape), bias)


@implements(ops.DepthwiseConv2D, types=FLOAT32 | Q8, reject=_reject)
def depthwise_conv(
    node: NodeOf[ops.DepthwiseConv2D], image: Array, weights: Array, bias: Array | None = None
) -> Array:
    image, weights = _widened(image, node.inputs[0]), _widened(weights, node.inputs[1])
    sums = np.zeros(node.output.shape)
    repeated = image.repeat(node.op.multiplier(node), axis=3)
    for y, x, pixels in taps(repeated, *node.op.sweeps(node)):
        sums += pixels * weights[0, y, x]
    return _finish_conv(node, sums, bias)


@implements(ops.FullyConnected, types=FLOAT32 | Q8, reject=_reject)
def fully_connected(
    node: NodeOf[ops.FullyConnected], data: Array, weights: Array, bias: Array | None = None
) -> Array:
    data, weights = _widened(data, node.inputs[0]), _widened(weights, node.inputs[1])
    sums = _biased(data.reshape(-1, weights.shape[1]) @ weights.T, bias).reshape(node.output.shape)
    if not node.output.is_quantized:
        return _activated(sums, node.output, node.op.activation)
    # Unlike its convolutions, LiteRT rescales these in floating point.
    return stored(round_half_away(sums * _rescaling(node)), node.output, node.op.activation)


def _finish_conv(node: NodeOf[ops.Convolution], sums: Array, bias: Array | None) -> Array:
    sums = _biased(sums, bias)
    if not node.output.is_quantized:
        return _activated(sums, node.output, node.op.activation)
    steps = Multiplier.nearest(_rescaling(node)).times(sums.astype(np.int64))
    return stored(steps, node.output, node.op.activation)


def _widened(values: Array, operand: Operand) -> Array:
    """Floats as they are, and quantised values as steps from zero."""
    wide = values.astype(np.float64)
    if operand.is_quantized:
        quantization = operand.quantization
        wide -= np.reshape(
            quantization.zero_points, (-1, *[1] * (wide.ndim - 1 - quantization.axis))
        )
    return wide


def _biased(sums: Array, bias: Array | None) -> Array:
    return sums if bias is None else np.asarray(sums + bias.ravel())


def _activated(sums: Array, output: Operand, activation: Activation) -> Array:
    return np.clip(sums, *activation.bounds(output)).astype(np.float32)


def _rescaling(node: Node) -> Array:
    """Output steps per unit of the sums, for each channel."""
    data, weights = (x.quantization for x in node.inputs[:2])
    return np.asarray(np.multiply(data.scale, weights.scales) / node.output.quantization.scale)
