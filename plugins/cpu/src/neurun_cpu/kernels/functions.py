"""Mathematical functions on float vectors. They give the same bits on every target."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from neurun.ir import ops
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.numbers import ROUNDER

_LN2_HIGH = 0.693359375  # few enough bits that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_OVERFLOW = 89.0
_EXPONENT_BIAS = 127
_ERFC_DEGREE = 8  # enough for float32
_SMALLEST_NORMAL = 2.0**-126
_ROOT_OF_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))


def larger(a: Value, b: Value) -> Value:
    """`b` if either is NaN."""
    return a.where(a > b, b)


def round_half_away(x: Value) -> Value:
    """Adding a whole half would carry the float just under a half up to 1."""
    return (x + x.like(0.5 - 2**-25).intrinsic("copysign", x)).intrinsic("trunc")


def exp_of_negative(x: Value) -> Value:
    two_to_n, excess = _exp_parts(x)
    return excess.fused_multiply_add(two_to_n, two_to_n)


def _exp_parts(x: Value, less: int = 0) -> tuple[Value, Value]:
    """exp(x) = 2**n * (1 + excess), by a series in what is within ln(2) / 2 of a multiple of it.

    Returns 2**(n - less), which is 0 if it is no normal float, and the excess.
    """
    x = VectorPrimitives().maximum(x, (less - _EXPONENT_BIAS) * math.log(2))
    rounder = ROUNDER + _EXPONENT_BIAS - less
    rounded = x.fused_multiply_add(1 / math.log(2), rounder)
    rest = (rounded - rounder).fused_multiply_add(-math.log(2), x)
    return (rounded.view(np.int32) << 23).view(np.float32), _polynomial(
        rest, _expm1_series()
    ) * rest


@cache
def _expm1_series() -> list[float]:
    """Of expm1(x) / x, within 5e-7."""
    reach = math.log(2) / 2
    places = reach * np.cos(np.pi * np.array([1, 3, 7, 9]) / 10)  # Chebyshev's, besides 0
    slopes = (np.expm1(places) / places - 1) / places
    return [1.0, *np.linalg.solve(np.vander(places, increasing=True), slopes).tolist()]


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Lowest power first."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.fused_multiply_add(x, coefficient)
    return result


class VectorPrimitives:
    """Those of `ops.Primitives` that have a kernel. An op that needs another is left to NumPy."""

    def abs(self, x: Value) -> Value:
        return x.intrinsic("fabs") if x.is_float else (-x).where(x < 0, x)

    def floor(self, x: Value) -> Value:
        return x.intrinsic("floor")

    def rint(self, x: Value) -> Value:
        return x.intrinsic("rint")

    def sqrt(self, x: Value) -> Value:
        return x.intrinsic("sqrt")

    def exp(self, x: Value) -> Value:
        """Results under 2e-38 are 0."""
        half, excess = _exp_parts(self.minimum(x, _OVERFLOW), less=1)  # as 2**128 is no float
        return excess.fused_multiply_add(half, half) * 2

    def expm1(self, x: Value) -> Value:
        half, excess = _exp_parts(self.minimum(x, _OVERFLOW), less=1)
        return excess.fused_multiply_add(half, half - 0.5) * 2

    def tanh(self, x: Value) -> Value:
        grown = self.expm1(self.minimum(self.abs(x), 10) * 2)
        return (grown / (grown + 2)).intrinsic("copysign", x)

    def erfc(self, x: Value) -> Value:
        t = 2 / (self.abs(x) + 2)
        tail = _polynomial(t, ops.erfc_series(_ERFC_DEGREE)[::-1]) * exp_of_negative(-x * x)
        return (x.like(2) - tail).where(x < 0, tail)

    def log(self, x: Value) -> Value:
        """n * ln(2) plus a series for what is left, which is within a root of 2 of 1."""
        is_tiny = x < _SMALLEST_NORMAL
        bits = (x * 2**24).where(is_tiny, x).view(np.int32)
        exponent = (bits - _ROOT_OF_HALF_BITS) >> 23
        rest = (bits - (exponent << 23)).view(np.float32)
        n = (exponent - 24).where(is_tiny, exponent).astype(np.float32)
        ratio = (rest - 1) / (rest + 1)
        series = ratio * _polynomial(ratio * ratio, [2 / power for power in range(1, 10, 2)])
        result = n.fused_multiply_add(_LN2_HIGH, n.fused_multiply_add(_LN2_LOW, series))
        beyond = x.like(-math.inf).where(x.equals(0), self.sqrt(x))  # infinity or NaN
        return result.where((x > 0) & (x < math.inf), beyond)

    def maximum(self, x: Value, y: Value | float) -> Value:
        return _unless_nan(x.like(y).where(x < y, x), y)

    def minimum(self, x: Value, y: Value | float) -> Value:
        return _unless_nan(x.like(y).where(x > y, x), y)

    def equal(self, x: Value, y: Value) -> Value:
        return x.equals(y)

    def where(self, condition: Value, x: Value | float, y: Value) -> Value:
        return y.like(x).where(condition, y)


def _unless_nan(result: Value, y: Value | float) -> Value:
    return result.where(y.equals(y), y) if isinstance(y, Value) else result
