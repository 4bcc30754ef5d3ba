"""Between real numbers and the ways in which a file stores them."""

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Operand, Shape
from neurun.ir.ops.checks import require_same_dtype

__all__ = ["Densify", "Dequantize", "Quantize"]


class Quantize(Op):
    """From floats to integers, or from one quantisation to another."""

    builtin = "QUANTIZE"

    def output_shapes(self, node: Node) -> list[Shape]:
        if not node.output.is_quantized:
            raise ModelError(f"its output {node.output} has no scale and zero point")
        _require_scales_for(node.data.shape, node.output)
        return [node.data.shape]

    def can_evaluate(self, node: Node) -> bool:
        return _is_float(node.data)

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return node.output.quantization.quantize(inputs[0], node.output.dtype)


class Dequantize(Op):
    """From quantised integers or narrow floats to floats."""

    builtin = "DEQUANTIZE"

    def output_shapes(self, node: Node) -> list[Shape]:
        source, output = node.data, node.output
        if not (source.is_quantized or _is_float(source)) or not _is_float(output):
            raise ModelError(f"tensor {source} cannot be dequantised to {output}")
        _require_scales_for(source.shape, source)
        return [source.shape]

    def can_evaluate(self, node: Node) -> bool:
        return True

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        (values,) = inputs
        if node.data.is_quantized:
            values = node.data.quantization.dequantize(values)
        return np.asarray(values, node.output.dtype)


class Densify(Op):
    """Has nothing left to do, as a sparse tensor is made dense when it is read."""

    builtin = "DENSIFY"

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(node.data, node.output)
        return [node.data.shape]

    def can_evaluate(self, node: Node) -> bool:
        return True

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return inputs[0]


def _is_float(operand: Operand) -> bool:
    return "float" in operand.dtype.name  # NumPy's kinds leave out bfloat16 and float8


def _require_scales_for(shape: Shape, operand: Operand) -> None:
    if operand.is_quantized and not operand.quantization.suits(shape):
        raise ModelError(f"{operand.quantization} of {operand} does not suit {list(shape)} values")
