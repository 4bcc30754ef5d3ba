"""Ops that compute each output value from the input values at the same place."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from neurun.errors import ModelError
from neurun.ir.activation import Activation
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import require_same_dtype


@dataclass(frozen=True)
class Arithmetic(Op):
    """Two inputs, broadcast as in NumPy."""

    required_inputs = 2
    ufunc: ClassVar[np.ufunc]

    activation: Activation = Activation.NONE

    def output_shapes(self, node: Node) -> list[Shape]:
        left, right = node.inputs
        require_same_dtype(left, right, node.output)
        try:
            return [np.broadcast_shapes(left.shape, right.shape)]
        except ValueError:
            raise ModelError(f"tensors {left} and {right} do not broadcast") from None

    def can_evaluate(self, node: Node) -> bool:
        return node.output.dtype.kind in "iuf" and not node.output.is_quantized

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.asarray(np.clip(self.ufunc(*inputs), *self.activation.bounds(node.output)))


@dataclass(frozen=True)
class Add(Arithmetic):
    builtin = "ADD"
    ufunc = np.add


@dataclass(frozen=True)
class Sub(Arithmetic):
    builtin = "SUB"
    ufunc = np.subtract


@dataclass(frozen=True)
class Mul(Arithmetic):
    builtin = "MUL"
    ufunc = np.multiply


@dataclass(frozen=True)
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


@dataclass(frozen=True)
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
