"""The readable specification: plain NumPy, bit-exact with LiteRT's reference integer kernels."""

import numpy as np

from neurun.ir import Array, Node, Op, Operand, ops
from neurun.plugin import OpFunction, TableBackend
from neurun_cpu.reference import elementwise, linear, reduction, softmax


def _evaluate(node: Node, *inputs: Array) -> Array:
    return node.op.evaluate(node, *inputs)


FUNCTIONS: dict[type[Op], OpFunction] = {
    ops.Add: elementwise.add_or_sub,
    ops.AvgPool2D: reduction.average_pool,
    ops.Concat: _evaluate,
    ops.Conv2D: linear.conv,
    ops.DepthwiseConv2D: linear.depthwise_conv,
    ops.Dequantize: _evaluate,
    ops.FullyConnected: linear.fully_connected,
    ops.MaxPool2D: reduction.max_pool,
    ops.Mean: reduction.mean,
    ops.Mul: elementwise.mul,
    ops.Pack: _evaluate,
    ops.Pad: _evaluate,
    ops.Quantize: elementwise.quantize,
    ops.Reshape: _evaluate,
    ops.Softmax: softmax.softmax,
    ops.StridedSlice: _evaluate,
    ops.Sub: elementwise.add_or_sub,
}


class ReferenceBackend(TableBackend):
    def __init__(self) -> None:
        super().__init__(FUNCTIONS)

    def reject(self, node: Node) -> str | None:
        if reason := super().reject(node):
            return reason
        if node.op.can_evaluate(node):
            return None
        if _has_supported_types(node):
            return softmax.reject(node) if isinstance(node.op, ops.Softmax) else None
        present = filter(None, map(node.optional_input, range(len(node.inputs))))
        inputs, output = ", ".join(map(_type_name, present)), _type_name(node.output)
        return f"it has no {node.op.name} from {inputs} to {output}"


def _has_supported_types(node: Node) -> bool:
    data, output = node.inputs[0], node.output
    if isinstance(node.op, ops.Quantize):
        return _is_8_bit(data) and _is_8_bit(output)
    if isinstance(node.op, ops.Convolution | ops.FullyConnected):
        weights, bias = node.inputs[1], node.optional_input(2)
        if weights.dtype != data.dtype or weights.is_quantized != data.is_quantized:
            return False
        if bias and bias.dtype != (np.int32 if data.is_quantized else np.float32):
            return False
    values = [*node.inputs, output] if isinstance(node.op, ops.Arithmetic) else [data, output]
    return data.dtype == output.dtype and (data.dtype == np.float32 or all(map(_is_8_bit, values)))


def _is_8_bit(operand: Operand) -> bool:
    """With one scale for the whole tensor."""
    whole = operand.is_quantized and not operand.quantization.per_channel
    return whole and operand.dtype.itemsize == 1


def _type_name(operand: Operand) -> str:
    if not operand.is_quantized:
        return str(operand.dtype)
    return f"{'per-channel' if operand.quantization.per_channel else 'quantised'} {operand.dtype}"
