"""Mathematical functions on float vectors. They give the same bits on every target."""

import math

import numpy as np

from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.numbers import ROUNDER

_LN2_HIGH = 0.693359375  # few enough bits that its multiples are exact
_UNDERFLOW = -87.0


def larger(a: Value, b: Value) -> Value:
    """`b` if either is NaN."""
    return a.where(a > b, b)


def exp_of_negative(x: Value) -> Value:
    """2**n times a series in what is left, which is within ln(2) / 2 of 0."""
    rounded = x.fused_multiply_add(1 / math.log(2), ROUNDER)
    n = rounded - ROUNDER
    rest = n.fused_multiply_add(_LN2_HIGH - math.log(2), n.fused_multiply_add(-_LN2_HIGH, x))
    series = x.like(1 / math.factorial(6))
    for power in reversed(range(6)):
        series = series.fused_multiply_add(rest, 1 / math.factorial(power))
    two_to_n = ((rounded.view(np.int32) + 127) << 23).view(np.float32)
    return x.like(0).where(x < _UNDERFLOW, series * two_to_n)
