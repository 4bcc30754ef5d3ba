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


class Add(Arithmetic):
    builtin = "ADD"
    ufunc = np.add


class Sub(Arithmetic):
    builtin = "SUB"
    ufunc = np.subtract


class Mul(Arithmetic):
    builtin = "MUL"
    ufunc = np.multiply
