"""The corners of compiled ops that are left to NumPy."""

import math

import numpy as np

from neurun.ir import Activation, Node, Operand, ops
from neurun_cpu.kernels.pooling import MAX_WINDOW


def in_limits(node: Node) -> bool:
    op, data = node.op, node.data
    variadic = isinstance(op, ops.Arithmetic | ops.Concat)
    if not all(map(_is_storable, (*(node.inputs if variadic else [data]), *node.outputs))):
        return False
    converts = isinstance(op, ops.Quantize | ops.Dequantize)
    if not converts and any(x.dtype != data.dtype for x in node.outputs):
        return False
    if isinstance(op, ops.Convolution | ops.FullyConnected):
        return _has_plain_weights(node)
    if isinstance(op, ops.Concat):
        return op.activation is Activation.NONE
    if isinstance(op, ops.Softmax):
        return 0 < op.beta < math.inf
    if isinstance(op, ops.Mean):
        window = math.prod(data.shape[axis] for axis in op.axes(node))
        return bool(data.shape) and window < MAX_WINDOW
    if isinstance(op, ops.AvgPool2D):
        return math.prod(op.kernel) < MAX_WINDOW
    return True


def _has_plain_weights(node: Node) -> bool:
    data, weights, bias = node.data, node.inputs[1], node.optional_input(2)
    quantization = weights.info.quantization
    return (
        all(operand.is_constant for operand in node.inputs[1:])
        and weights.dtype == data.dtype
        and (not bias or bias.dtype == (np.int32 if quantization else np.float32))
        and (not quantization or len(set(quantization.zero_points)) == 1)
    )


def _is_storable(operand: Operand) -> bool:
    if operand.info.size == 0 or operand.info.dynamic:
        return False
    if operand.is_quantized:
        return operand.dtype.itemsize == 1 and not operand.quantization.per_channel
    return bool(operand.dtype == np.float32)
