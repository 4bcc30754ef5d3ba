"""The integer arithmetic by which quantised models are defined, on int64 arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neurun.ir.activation import Activation
from neurun.ir.operand import Array, Operand
from neurun.ir.quantization import round_half_away

INT32_MAX = 2**31 - 1


class Multiplier(NamedTuple):
    """The real number mantissa * 2**(exponent - 31)."""

    mantissa: Array
    exponent: Array

    @classmethod
    def nearest(cls, real: ArrayLike) -> "Multiplier":
        fraction, exponent = np.frexp(np.asarray(real, np.float64))
        mantissa = round_half_away(fraction * 2**31).astype(np.int64)
        carried = (mantissa >> 31).clip(0)  # the fraction was rounded up to 1
        mantissa, exponent = mantissa >> carried, exponent + carried
        vanishes = exponent < -31
        return cls(np.where(vanishes, 0, mantissa), np.where(vanishes, 0, exponent))

    def times(self, values: Array) -> Array:
        """Rounds twice: after the multiplication, and after the shift."""
        raised = np.clip(values << np.clip(self.exponent, 0, 31), -INT32_MAX - 1, INT32_MAX)
        return shift_right(high_product(raised, self.mantissa), np.maximum(-self.exponent, 0))

    def narrowed(self) -> tuple[Array, Array, Array]:
        """A mantissa of 15 bits, and the shifts to the right and then to the left that follow."""
        mantissa = np.minimum((self.mantissa + 2**15) >> 16, 2**15 - 1)
        right = np.maximum(15 - self.exponent, 0, dtype=np.int64)
        return mantissa, right, np.clip(self.exponent - 15, 0, 31)

    def times_wide(self, values: Array) -> Array:
        """Values of up to 48 bits leave room for a mantissa of only 15. Rounds once, halves up."""
        mantissa, right, left = self.narrowed()
        scaled = (np.asarray(values, np.int64) * mantissa + (1 << right >> 1)) >> right
        return np.asarray(np.clip(scaled, -INT32_MAX - 1, INT32_MAX) << left)


def high_product(a: ArrayLike, b: ArrayLike) -> Array:
    """a * b / 2**31, with halves rounded up."""
    return np.asarray((np.multiply(a, b, dtype=np.int64) + 2**30) >> 31)


def shift_right(values: Array, bits: ArrayLike) -> Array:
    """values / 2**bits, with halves rounded away from zero."""
    half = np.left_shift(1, bits, dtype=np.int64) >> 1
    return np.asarray(np.sign(values) * np.right_shift(np.abs(values) + half, bits))


def centered(values: Array, operand: Operand) -> Array:
    """Quantised values as steps from zero."""
    return np.asarray(values.astype(np.int64) - operand.quantization.zero_point)


def stored(steps: Array, output: Operand, activation: Activation = Activation.NONE) -> Array:
    """Steps from zero as the output's quantised values, saturated and activated."""
    values = steps + output.quantization.zero_point
    return np.asarray(np.clip(values, *activation.bounds(output)), output.dtype)
