"""Arithmetic on two or more tensors."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from neurun.errors import InputError, ModelError
from neurun.ir.activation import Activation
from neurun.ir.graph import Node
from neurun.ir.operand import Array
from neurun.ir.ops.checks import require_same_dtype
from neurun.ir.ops.elementwise.base import NUMPY, Elementwise, clamp
from neurun.ir.ops.elementwise.primitives import Primitives, V


class Binary(Elementwise):
    required_inputs = 2
    kinds = "fiu"


@dataclass(frozen=True)
class Arithmetic(Binary):
    """One of Python's operators, and then a fused activation."""

    operate: ClassVar[Callable[..., Any]]

    activation: Activation = Activation.NONE

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        result: V = type(self).operate(a, b)
        return clamp(m, result, *self.activation.value)

    def on_integers(self, node: Node, a: Array, b: Array) -> Array:
        return self._activated(node, type(self).operate(a, b))

    def _activated(self, node: Node, integers: Array) -> Array:
        if self.activation is Activation.NONE:
            return integers
        return np.asarray(np.clip(integers, *self.activation.bounds(node.output)))


@dataclass(frozen=True)
class Additive(Arithmetic):
    pot_scale_int16: bool = False  # where int16 scales are powers of two, only shift


class Add(Additive):
    builtin = "ADD"
    operate = operator.add


class Sub(Additive):
    builtin = "SUB"
    operate = operator.sub


class Mul(Arithmetic):
    builtin = "MUL"
    kinds = "fiuc"
    operate = operator.mul

    def check_types(self, node: Node) -> None:
        if node.data.dtype.kind == "c" and self.activation is not Activation.NONE:
            raise ModelError(f"complex numbers cannot have the activation {self.activation.name}")
        narrows = node.data.dtype == np.int16 and node.output.dtype.itemsize == 1
        if narrows and node.output.is_quantized:
            require_same_dtype(*node.inputs)
        else:
            super().check_types(node)


class Div(Arithmetic):
    """Integers are rounded towards zero."""

    builtin = "DIV"
    operate = operator.truediv

    def on_integers(self, node: Node, a: Array, b: Array) -> Array:
        _require_no_zero(node, b)
        return self._activated(node, (a - np.fmod(a, b)) // b)


class FloorDiv(Binary):
    builtin = "FLOOR_DIV"
    ignores_scales = True

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return m.floor(a / b)

    def on_integers(self, node: Node, a: Array, b: Array) -> Array:
        _require_no_zero(node, b)
        return a // b

    def evaluate(self, node: Node, *inputs: Array) -> Array:
        if node.output.dtype == np.float32:  # whose quotient may round up to a whole number
            inputs = tuple(x.astype(np.float64) for x in inputs)
        return super().evaluate(node, *inputs)


class FloorMod(Binary):
    """The remainder has the sign of the divisor."""

    builtin = "FLOOR_MOD"
    ignores_scales = True

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        rest = m.fmod(a, b)
        return m.where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)

    def on_integers(self, node: Node, a: Array, b: Array) -> Array:
        _require_no_zero(node, b)
        return a % b


def _require_no_zero(node: Node, divisors: Array) -> None:
    if not divisors.all():
        raise InputError(f"the divisor {node.inputs[1]} holds 0, which integers cannot divide by")


class Pow(Binary):
    builtin = "POW"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return m.pow(a, b)

    def on_integers(self, node: Node, a: Array, b: Array) -> Array:
        if (lowest := b.min(initial=0)) < 0:
            raise InputError(f"the exponent {node.inputs[1]} holds {lowest}; integers need >= 0")
        return np.asarray(NUMPY.pow(a, b))


class Extremum(Binary):
    kinds = "fiub"
    ignores_scales = True  # the format gives all three tensors the same one


class Maximum(Extremum):
    builtin = "MAXIMUM"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return m.maximum(a, b)


class Minimum(Extremum):
    builtin = "MINIMUM"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        return m.minimum(a, b)


class SquaredDifference(Binary):
    builtin = "SQUARED_DIFFERENCE"

    def formula(self, m: Primitives[V], a: V, b: V) -> V:
        difference = a - b
        return difference * difference


class Atan2(Binary):
    builtin = "ATAN2"
    kinds = "f"

    def formula(self, m: Primitives[V], y: V, x: V) -> V:
        return m.atan2(y, x)


class AddN(Elementwise):
    builtin = "ADD_N"
    optional_inputs = None
    kinds = "fiu"

    def formula(self, m: Primitives[V], *terms: V) -> V:
        return reduce(operator.add, terms)


class StablehloAdd(Add):
    builtin = "STABLEHLO_ADD"
    kinds = "fiub"
    ignores_scales = True


class StablehloMultiply(Mul):
    builtin = "STABLEHLO_MULTIPLY"
    kinds = "fiub"
    ignores_scales = True


class StablehloMaximum(Maximum):
    builtin = "STABLEHLO_MAXIMUM"


class StablehloMinimum(Minimum):
    builtin = "STABLEHLO_MINIMUM"
