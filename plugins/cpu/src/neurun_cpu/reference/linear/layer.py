"""What every op with weights does around its sums of products, for each combination of types."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from neurun.ir import Activation, Array, Node, Operand, ops
from neurun.ir.fixed_point import stored
from neurun_cpu.reference.hybrid import QuantizedRows, signed
from neurun_cpu.reference.linear.rescaling import rescaling, sum_scales, weight_scales
from neurun_cpu.reference.registry import FLOAT32, HYBRID, QUANTIZED, Types, unsupported_types

LAYER_FLOATS: Types = FLOAT32 | {"float16"}
LAYER_TYPES = LAYER_FLOATS | HYBRID | QUANTIZED

Sums: TypeAlias = Callable[[Array, Array], Array]
"""From data as floats and weights without zero points, to sums with the channels last."""


def reject_types(node: Node) -> str | None:
    data, weights, output = node.data, node.inputs[1], node.outputs[0]
    bias = ops.bias_of(node)
    is_matmul = isinstance(node.op, ops.FullyConnected | ops.BatchMatMul)
    if not weights.is_quantized:
        weights_fit = weights.type in LAYER_FLOATS and not data.is_quantized
    elif weights.quantization.blocks:
        has_own_scales = not (bias and output.is_quantized) or bool(
            bias and bias.is_quantized and bias.quantization.scales
        )
        weights_fit = is_matmul and has_own_scales
    else:
        weights_fit = weights.dtype.itemsize == 1 or data.dtype == weights.dtype == np.int16
    if not data.is_quantized:
        outputs = frozenset({data.type})
    else:
        outputs = QUANTIZED | LAYER_FLOATS if is_matmul else frozenset({data.type})
    biases = {"int32", "int64"} if output.is_quantized else LAYER_FLOATS
    fits = (
        weights_fit
        and output.type in outputs
        and (bias is None or bias.dtype.name in biases)
        and not any(x.is_quantized and x.quantization.per_channel for x in (data, output))
    )
    return None if fits else unsupported_types(node)


def run_layer(
    node: Node,
    data: Array,
    weights: Array,
    bias: Array | None,
    sums_of: Sums,
    quantize: Callable[[Array], QuantizedRows],
    activation: Activation,
) -> Array:
    """`quantize` is for float data that meets quantised weights."""
    output, weights = node.outputs[0], centered_weights(weights, node.inputs[1], node.data)
    if output.is_quantized:
        sums = sums_of(_steps(node, data), weights)
        if bias is not None:
            sums = sums + _bias_steps(node, bias.ravel())
        return stored(rescaling(node)(sums), output, activation)
    if node.data.is_quantized:
        reals = sums_of(_steps(node, data), weights) * sum_scales(node)
    elif node.inputs[1].is_quantized:
        steps, scales = quantize(np.asarray(data, np.float32))
        reals = sums_of(steps, weights).astype(np.float32) * (scales * weight_scales(node))
    else:
        reals = sums_of(np.asarray(data, np.float32), weights)
    if bias is not None:
        reals = reals + bias.ravel()
    if activation is not Activation.NONE:
        reals = reals.clip(*activation.bounds(output))
    return np.asarray(reals, output.dtype)


def centered_weights(values: Array, weights: Operand, data: Operand) -> Array:
    """Subtracts the zero points, except those of blocks."""
    quantization = weights.info.quantization
    if quantization is None or quantization.blocks:
        return values
    if quantization.arrays[1].any():
        zero_points = quantization.parameters(values.shape)[1]
        return np.subtract(values, zero_points, dtype=f"i{2 * values.itemsize}", casting="unsafe")
    return values if data.is_quantized else signed(values)


def _steps(node: Node, data: Array) -> Array:
    """As the narrowest floats in which their products with the weights add up exactly."""
    is_narrow = data.itemsize == 1 and not node.inputs[1].quantization.blocks
    dtype = np.float32 if is_narrow else np.float64
    return np.subtract(data, node.data.quantization.zero_point, dtype=dtype)


def _bias_steps(node: Node, bias: Array) -> Array:
    """A bias is in the units of the sums, but for weights in blocks, where it has its own."""
    if not node.inputs[1].quantization.blocks:
        return bias
    return np.asarray(bias * (node.inputs[2].quantization.arrays[0] / sum_scales(node)))
