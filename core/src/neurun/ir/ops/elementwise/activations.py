"""Activations that are ops of their own."""

import math
from dataclasses import dataclass
from typing import ClassVar

from neurun.ir.ops.elementwise.base import Elementwise, clamp
from neurun.ir.ops.elementwise.primitives import Primitives, V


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

    def formula(self, m: Primitives[V], x: V, alpha: V) -> V:
        return m.where(x >= 0, x, x * alpha)


class Elu(Elementwise):
    builtin = "ELU"

    def formula(self, m: Primitives[V], x: V) -> V:
        return m.where(x < 0, m.expm1(x), x)


@dataclass(frozen=True)
class Gelu(Elementwise):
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
