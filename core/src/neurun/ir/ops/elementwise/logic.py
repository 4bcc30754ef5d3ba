"""Comparisons, logic, bits and choices."""

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Array, Shape
from neurun.ir.ops.checks import require_dtype, require_same_dtype
from neurun.ir.ops.elementwise.base import NUMPY, Elementwise, broadcast_shape
from neurun.ir.ops.elementwise.primitives import Primitives, V


class Comparison(Elementwise):
    required_inputs = 2
    kinds = "fiubO"

    def check_types(self, node: Node) -> None:
        require_same_dtype(*node.inputs)
        require_dtype(node.output, "bool")


class Equal(Comparison):
    builtin = "EQUAL"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return m.equal(a, b)


class NotEqual(Comparison):
    builtin = "NOT_EQUAL"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return ~m.equal(a, b)


class Less(Comparison):
    builtin = "LESS"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return a < b


class LessEqual(Comparison):
    builtin = "LESS_EQUAL"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return a <= b


class Greater(Comparison):
    builtin = "GREATER"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return a > b


class GreaterEqual(Comparison):
    builtin = "GREATER_EQUAL"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return a >= b


class Bitwise(Elementwise):
    """On each bit of an integer, or on the one bit of a truth value."""

    required_inputs = 2
    kinds = "biu"
    ignores_scales = True


class LogicalAnd(Bitwise):
    builtin = "LOGICAL_AND"
    kinds = "b"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return a & b


class LogicalOr(Bitwise):
    builtin = "LOGICAL_OR"
    kinds = "b"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return a | b


class LogicalNot(Bitwise):
    builtin = "LOGICAL_NOT"
    required_inputs = 1
    kinds = "b"

    def formula(self, m: Primitives[V], x: V) -> V:
        return ~x


class BitwiseXor(Bitwise):
    builtin = "BITWISE_XOR"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return a ^ b


class StablehloAnd(Bitwise):
    builtin = "STABLEHLO_AND"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return a & b


class Shift(Op):
    required_inputs = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        require_same_dtype(*node.inputs, node.output)
        return [broadcast_shape(*node.inputs)]

    def can_evaluate(self, node: Node) -> bool:
        return node.data.dtype.kind in "iu"


class RightShift(Shift):
    """The count is clamped to between 0 and one less than the type's width."""

    builtin = "RIGHT_SHIFT"

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        values, counts = inputs
        return np.asarray(values >> np.clip(counts, 0, 8 * values.itemsize - 1))


class StablehloShiftLeft(Shift):
    """A count that is negative, or the type's width or more, gives 0."""

    builtin = "STABLEHLO_SHIFT_LEFT"

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.asarray(np.left_shift(*inputs))


class SelectV2(Elementwise):
    builtin = "SELECT_V2"
    required_inputs = 3
    data_input = 1
    kinds = "fiubcO"
    ignores_scales = True  # the format gives all three tensors the same one

    def formula(self, m: Primitives[V], condition: V, a: V, b: V) -> V:
        return m.where(condition, a, b)

    def check_types(self, node: Node) -> None:
        require_dtype(node.inputs[0], "bool")
        require_same_dtype(*node.inputs[1:], node.output)

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        return np.asarray(self.formula(NUMPY, *inputs))


class Select(Op):
    """Without broadcasting, except that the condition may be one value, or one for each row."""

    builtin = "SELECT"
    required_inputs = 3
    data_input = 1

    def output_shapes(self, node: Node) -> list[Shape]:
        SelectV2().check_types(node)
        condition, a, b = node.inputs
        if all(x.info.size == 1 for x in node.inputs):  # converters mix scalars and [1]
            return [broadcast_shape(a, b)]
        if a.shape != b.shape:
            raise ModelError(f"tensors {a} and {b} must have the same shape")
        if condition.shape not in ((), a.shape[:1], a.shape):
            raise ModelError(f"the condition {condition} fits neither {a} nor its first axis")
        return [a.shape]

    def can_evaluate(self, node: Node) -> bool:
        return True

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        condition, a, b = inputs
        by_row = condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim))
        return np.where(by_row, a, b).reshape(np.broadcast_shapes(a.shape, b.shape))
