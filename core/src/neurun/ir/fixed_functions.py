"""Exponentials, reciprocals and roots in fixed point, bit for bit as in gemmlowp.

Values are int64 arrays that stand for words of `width` bits. Qm means m integer bits and a sign.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from neurun.ir.fixed_point import INT32_MAX, Multiplier, shift_right
from neurun.ir.operand import Array


def fixed(real: float, integer_bits: int = 0, width: int = 32) -> int:
    """The nearest word. 1 in Q0 is the highest word."""
    return min(round(real * 2.0 ** (width - 1 - integer_bits)), (1 << (width - 1)) - 1)


def product(a: ArrayLike, b: ArrayLike, width: int = 32) -> Array:
    """Qm times Qn is Q(m + n), with halves rounded up."""
    return np.asarray((np.multiply(a, b, dtype=np.int64) + (1 << (width - 2))) >> (width - 1))


def saturated(x: Array, width: int = 32) -> Array:
    return np.asarray(np.clip(x, -(1 << (width - 1)), (1 << (width - 1)) - 1))


def bit_length(x: ArrayLike) -> Array:
    return np.asarray(np.frexp(np.asarray(x, np.float64))[1], np.int64)


def exp_of_negative(x: Array, integer_bits: int, width: int = 32) -> Array:
    """To Q0: a series on what is left within a quarter, times a constant for each higher bit."""
    quarter = fixed(1 / 4, integer_bits, width)
    rest = (x & (quarter - 1)) - quarter
    t = (rest << integer_bits) + fixed(1 / 8, 0, width)  # the series is about -1/8
    t2 = product(t, t, width)
    t3, t4 = product(t2, t, width), product(t2, t2, width)
    highest_terms = product(shift_right(t4, 2) + t3, fixed(1 / 3, 0, width), width)
    center = fixed(math.exp(-1 / 8), 0, width)
    series = t + shift_right(highest_terms + t2, 1)
    result = saturated(center + product(center, series, width), width)
    for bit in range(integer_bits + 2):
        factor = fixed(math.exp(-(2**bit) / 4), 0, width)
        result = np.where((rest - x) & (quarter << bit), product(result, factor, width), result)
    return np.where(x == 0, fixed(1, 0, width), result)


def one_over_one_plus(x: Array, width: int = 32) -> Array:
    """Q0 to Q0."""
    return saturated(_two_over_one_plus(x, width) << 1, width)


def _two_over_one_plus(x: Array, width: int) -> Array:
    """Q0 to Q2, by three Newton steps."""
    half = (x + fixed(1, 0, width) + 1) >> 1
    estimate = fixed(48 / 17, 2, width) + product(half, fixed(-32 / 17, 2, width), width)
    for _ in range(3):
        error = fixed(1, 2, width) - product(half, estimate, width)
        estimate = estimate + (product(estimate, error, width) << 2)
    return estimate


def logistic(x: Array, integer_bits: int, width: int = 16) -> Array:
    """To Q0."""
    powers = exp_of_negative(-np.abs(x, dtype=np.int64), integer_bits, width)
    high = one_over_one_plus(powers, width)
    return np.where(x > 0, high, np.where(x < 0, fixed(1, 0, width) - high, fixed(0.5, 0, width)))


def tanh(x: Array, integer_bits: int, width: int = 16) -> Array:
    """To Q0. With one more integer bit, the same word is twice the number."""
    powers = exp_of_negative(-np.abs(x, dtype=np.int64), integer_bits + 1, width)
    size = saturated((_two_over_one_plus(powers, width) - fixed(1, 2, width)) << 2, width)
    return np.asarray(np.sign(x) * size)


@cache
def table(function: Callable[[Array, int], Array], integer_bits: int) -> Array:
    """For all words of 16 bits. The negative ones index it from its end."""
    words = np.arange(1 << 16).astype(np.int16)
    return function(words, integer_bits).astype(np.int32)


def reciprocal(x: Array) -> Multiplier:
    """1 / x, for positive integers of 32 bits."""
    length = bit_length(x)  # x = 2**(length - 1) * (1 + fraction)
    return Multiplier(one_over_one_plus((x << 32 >> length) - 2**31), 1 - length)


def inverse_sqrt(x: ArrayLike) -> Multiplier:
    """1 / sqrt(x), for integers of 32 bits, by five Newton steps in Q3. Less than 1 counts as 1."""
    x = np.maximum(x, 1, dtype=np.int64)
    quarterings = (bit_length(x) - 28) >> 1  # that bring x to between 2**27 and 2**29
    normal = x >> np.maximum(2 * quarterings, 0) << np.maximum(-2 * quarterings, 0)
    half = shift_right(normal >> 1, 1)
    estimate = np.full_like(x, fixed(1, 3))
    for _ in range(5):
        cube = saturated(product(product(estimate, estimate), estimate) << 6)
        estimate = saturated((product(fixed(3 / 2, 3), estimate) - product(half, cube)) << 3)
    exponent = -11 - quarterings
    mantissa = product(estimate, fixed(math.sqrt(1 / 2))) << np.maximum(exponent, 0)
    return Multiplier(np.where(x == 1, INT32_MAX, mantissa), np.minimum(exponent, 0))
