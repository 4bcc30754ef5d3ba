"""`neurun.ir.fixed_point` on the device, for results that must be exact. Values are longs."""

import numpy as np
from numpy.typing import ArrayLike

from neurun.ir import Activation, Array, Operand
from neurun.ir.fixed_functions import fixed
from neurun.ir.fixed_point import Multiplier
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.value import Int, Value
from neurun_opencl.codegen.view import Place, View


def load(k: Kernel, view: View, place: Place, width: int = 1) -> Value:
    return k.load(view, place, width).astype("long")


def store(
    k: Kernel,
    view: View,
    place: Place,
    steps: Value,
    output: Operand,
    activation: Activation = Activation.NONE,
) -> None:
    """Saturates and activates steps from zero."""
    low, high = (bound - output.quantization.zero_point for bound in activation.bounds(output))
    k.store(view, place, steps.call("clamp", low, high))


def sign(x: Value) -> Value:
    return x.call("clamp", -1, 1)


def saturated(x: Value, bits: int) -> Value:
    return x.call("clamp", -(1 << bits - 1), (1 << bits - 1) - 1)


def shift_right(k: Kernel, x: Value, bits: int) -> Value:
    """Halves go away from zero."""
    x = k.let(x)
    return (x + (1 << bits >> 1) + (x >> 63)) >> bits if bits else x


def shift_up(x: Value, bits: Int) -> Value:
    """To the right too, but halves go up."""
    return (x + (x.like(1) << bits >> 1)) >> bits


def high_product(a: Value, b: Value | int) -> Value:
    return shift_up(a * b, 31)


def times(k: Kernel, x: Value, factor: ArrayLike) -> Value:
    """As `Multiplier.times` does it."""
    mantissa, exponent = map(int, Multiplier.nearest(factor))
    raised = saturated(x.astype("long") * (1 << min(max(exponent, 0), 31)), 32)
    return shift_right(k, high_product(raised, mantissa), max(-exponent, 0))


def times_wide(factors: Array, k: Kernel, x: Value, unit: Int) -> Value:
    """As `Multiplier.times_wide` does it, with the factors from `unit` on."""
    table = View.of_constant(np.array(Multiplier.nearest(factors).narrowed(), np.int32))
    mantissa, right, left = (k.let(load(k, table, [i, unit], x.width)) for i in range(3))
    return saturated(shift_up(x * mantissa, right), 32) * (x.like(1) << left)


def times_double(factors: Array, k: Kernel, x: Value, unit: Int) -> Value:
    """Rounds the product to the 53 bits of a double, and that to a whole number, halves away."""
    fractions, exponents = np.frexp(factors)
    table = View.of_constant(np.array([np.ldexp(fractions, 63), exponents]).astype(np.int64))
    mantissa, exponent = (load(k, table, [i, unit], x.width) for i in range(2))
    size = k.let(x * sign(x))
    spare = k.let((size | 1).call("clz") - 1)
    high = k.let((size << spare).call("mul_hi", mantissa))  # of 61 or 62 bits
    high = high + (x.like(128) << (high >> 61))
    halves = high >> (spare - exponent - 2).call("clamp", 0, 63)
    return shift_up(halves, 1) * sign(x)


def one_over_one_plus(k: Kernel, x: Value) -> Value:
    """Q0 to Q0, by three Newton steps in Q2."""
    half = k.let(shift_up(x + fixed(1), 1))
    estimate = k.let(high_product(half, fixed(-32 / 17, 2)) + fixed(48 / 17, 2))
    for _ in k.loop(0, 3):
        error = fixed(1, 2) - high_product(half, estimate)
        k.assign(estimate, estimate + high_product(estimate, error) * 4)
    return k.let(saturated(estimate * 2, 32))
