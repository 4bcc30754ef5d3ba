"""What elementwise ops share: broadcasting, and evaluation from a formula."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Operand, Shape
from neurun.ir.ops.checks import require_same_dtype
from neurun.ir.ops.elementwise.primitives import NumpyPrimitives, Primitives, V

__all__ = ["Elementwise"]

NUMPY: Primitives[Any] = NumpyPrimitives()


class Elementwise(Op):
    """The inputs are broadcast as in NumPy. `formula` says what the op means, for every backend."""

    kinds: ClassVar[str] = "f"  # NumPy's letters for the kinds of data that `evaluate` takes
    ignores_scales: ClassVar[bool] = False  # works on quantised values as they are stored

    @abstractmethod
    def formula(self, m: Primitives[V], /, *x: Any, **unused: Any) -> V:
        """The output from the inputs, as real numbers or truth values, with any activation."""

    def on_integers(self, node: Node, /, *x: Any, **unused: Any) -> Array:
        """The same for plain integers, which wrap round."""
        return np.asarray(self.formula(NUMPY, *x))

    def check_types(self, node: Node) -> None:
        require_same_dtype(*node.inputs, node.output)

    def output_shapes(self, node: Node) -> list[Shape]:
        self.check_types(node)
        return [broadcast_shape(*node.inputs)]

    def can_evaluate(self, node: Node) -> bool:
        is_plain = not any(x.is_quantized for x in (*node.inputs, node.output))
        return (is_plain or self.ignores_scales) and kind_of(node.data) in self.kinds

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        if kind_of(node.data) in "iu":
            return np.asarray(self.on_integers(node, *inputs), node.output.dtype)
        if kind_of(node.data) == "f" and node.data.dtype.itemsize < 4:  # to round only once
            inputs = tuple(x.astype(np.float32) for x in inputs)
        return np.asarray(self.formula(NUMPY, *inputs), node.output.dtype)


def kind_of(operand: Operand) -> str:
    return "f" if operand.dtype.kind == "V" else operand.dtype.kind  # NumPy lacks bfloat16


def broadcast_shape(*operands: Operand) -> Shape:
    rank = max(len(x.shape) for x in operands)
    shape = []
    for axis in range(-rank, 0):
        sizes = {x.shape[axis] for x in operands if len(x.shape) >= -axis} - {1}
        if len(sizes) > 1:
            raise ModelError(f"tensors {' and '.join(map(str, operands))} do not broadcast")
        shape.append(max(sizes, default=1))
    return tuple(shape)


def clamp(m: Primitives[V], x: V, low: float, high: float) -> V:
    x = x if low == -math.inf else m.maximum(x, low)
    return x if high == math.inf else m.minimum(x, high)
