"""`neurun.ir.fixed_point` on the device, for results that must be exact. Values are longs."""

from numpy.typing import ArrayLike

from neurun.ir.fixed_point import Multiplier
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.value import Value


def saturated(x: Value, bits: int) -> Value:
    return x.call("clamp", -(1 << bits - 1), (1 << bits - 1) - 1)


def shift_right(k: Kernel, x: Value, bits: int) -> Value:
    """Halves go away from zero."""
    x = k.let(x)
    return (x + (1 << bits >> 1) + (x >> 63)) >> bits if bits else x


def high_product(a: Value, b: Value | int) -> Value:
    return (a * b + 2**30) >> 31


def times(k: Kernel, x: Value, factor: ArrayLike) -> Value:
    """As `Multiplier.times` does it."""
    mantissa, exponent = map(int, Multiplier.nearest(factor))
    raised = saturated(x.astype("long") * (1 << min(max(exponent, 0), 31)), 32)
    return shift_right(k, high_product(raised, mantissa), max(-exponent, 0))
