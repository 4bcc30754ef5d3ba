"""Between real numbers and the integers that stand for them."""

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Shape


class Quantize(Op):
    """From floats to integers, or from one quantisation to another."""

    builtin = "QUANTIZE"

    def output_shapes(self, node: Node) -> list[Shape]:
        if not node.output.is_quantized:
            raise ModelError(f"its output {node.output} has no scale and zero point")
        return [node.inputs[0].shape]

    def can_evaluate(self, node: Node) -> bool:
        return node.inputs[0].dtype == np.float32

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return node.output.quantization.quantize(inputs[0], node.output.dtype)


class Dequantize(Op):
    """From quantised integers or float16 to float32."""

    builtin = "DEQUANTIZE"

    def output_shapes(self, node: Node) -> list[Shape]:
        (source,) = node.inputs
        if not (source.is_quantized or source.dtype.kind == "f") or node.output.dtype != np.float32:
            raise ModelError(f"tensor {source} cannot be dequantised to {node.output}")
        return [source.shape]

    def can_evaluate(self, node: Node) -> bool:
        return True

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        if node.inputs[0].is_quantized:
            return node.inputs[0].quantization.dequantize(inputs[0])
        return inputs[0].astype(np.float32)
