"""Activations that are ops of their own."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_same_dtype
from neurun.ir.ops.elementwise.base import Elementwise, clamp
from neurun.ir.ops.elementwise.primitives import Primitives, V
from neurun.ir.quantization import round_half_away


class Clamp(Elementwise):
    limits: ClassVar[tuple[float, float]]

    def formula(self, m: Primitives[V], x: V) -> V:
        return clamp(m, x, *self.limits)


class Relu(Clamp):
    builtin = "RELU"
    limits = (0, math.inf)


class Relu6(Clamp):
    builtin = "RELU6"
    limits = (0, 6)


class ReluN1To1(Clamp):
    builtin = "RELU_N1_TO_1"
    limits = (-1, 1)


class Relu0To1(Clamp):
    builtin = "RELU_0_TO_1"
    limits = (0, 1)


@dataclass(frozen=True)
class LeakyRelu(Elementwise):
    builtin = "LEAKY_RELU"

    alpha: float = 0.0

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.where(x > 0, x, x * self.alpha)


class Prelu(Elementwise):
    builtin = "PRELU"
    required_inputs = 2

    def check_types(self, node: Node) -> None:
        x, alpha = node.inputs
        require_same_dtype(x, node.output)
        if not (x.dtype == np.int16 and alpha.dtype == np.int8):  # as weights are, in such models
            require_same_dtype(x, alpha)

    def formula(self, m: Primitives[V], x: V, alpha: V) -> V:
        return m.where(x >= 0, x, x * alpha)


class Elu(Elementwise):
    builtin = "ELU"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.where(x < 0, m.expm1(x), x)


@dataclass(frozen=True)
class Gelu(Elementwise):
    """x times the normal distribution's integral up to x, or an approximation by tanh."""

    builtin = "GELU"

    approximate: bool = False

    def formula(self, m: Primitives[V], x: V) -> V:
        if self.approximate:
            return x * 0.5 * (m.tanh((x + x * 0.044715 * x * x) * math.sqrt(2 / math.pi)) + 1)
        return x * 0.5 * m.erfc(x * -math.sqrt(0.5))


class HardSwish(Elementwise):
    builtin = "HARD_SWISH"

    def formula(self, m: Primitives[V], x: V) -> V:
        return x * clamp(m, x + 3, 0, 6) / 6


class Logistic(Elementwise):
    builtin = "LOGISTIC"

    def formula(self, m: Primitives[V], x: V) -> V:
        return 1 / (m.exp(-x) + 1)


class Tanh(Elementwise):
    builtin = "TANH"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.tanh(x)


@dataclass(frozen=True)
class FakeQuant(Elementwise):
    """Rounds floats to evenly spaced levels from about `min` to `max`, one of which is 0."""

    builtin = "FAKE_QUANT"

    min: float = 0.0
    max: float = 0.0
    num_bits: int = 0
    narrow_range: bool = False  # without the lowest level

    def output_shapes(self, node: Node) -> list[Shape]:
        if not 2 <= self.num_bits <= 16:
            raise ModelError(f"it needs from 2 to 16 bits, not {self.num_bits}")
        if not 0 < self.max - self.min < math.inf:
            raise ModelError(f"its range from {self.min} to {self.max} must be finite and rising")
        return super().output_shapes(node)

    def formula(self, m: Primitives[V], x: V) -> V:
        first, last = int(self.narrow_range), 2**self.num_bits - 1
        step = (np.float32(self.max) - np.float32(self.min)) / (last - first)
        zero = float(np.clip(round_half_away(first - self.min / step), first, last))
        low, high = (float(step * (level - zero)) for level in (first, last))
        levels = m.floor((clamp(m, x, low, high) - low) * float(1 / step) + 0.5)
        return levels * float(step) + low
