"""The corners of compiled ops that are left to NumPy."""

import math

import numpy as np

from neurun.ir import Activation, Node, Operand, ops
from neurun_cpu.kernels.pooling import MAX_WINDOW


def in_limits(node: Node) -> bool:
    op, data = node.op, node.inputs[0]
    variadic = isinstance(op, ops.Arithmetic | ops.Concat)
    if not all(map(_is_storable, (*(node.inputs if variadic else [data]), node.output))):
        return False
    if isinstance(op, ops.Convolution | ops.FullyConnected):
        weights = node.inputs[1].info.quantization
        one_zero = weights is None or len(set(weights.zero_points)) == 1
        return one_zero and all(operand.is_constant for operand in node.inputs[1:])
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


def _is_storable(operand: Operand) -> bool:
    if operand.info.size == 0:
        return False
    if operand.is_quantized:
        return operand.dtype.itemsize == 1 and not operand.quantization.per_channel
    return bool(operand.dtype == np.float32)
