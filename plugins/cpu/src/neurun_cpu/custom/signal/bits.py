"""Unsigned 32-bit arithmetic, on int64 arrays."""

import numpy as np

from neurun.ir import Array

UINT32_MAX = 2**32 - 1


def bit_length(values: Array) -> Array:
    return np.asarray(np.frexp(values)[1], np.int64)


def leading_fraction(values: Array, bits: int) -> Array:
    """The bits that follow each value's highest one."""
    return np.asarray((values << bits + 1 >> bit_length(values)) & (2**bits - 1))


def scaled(a: Array, b: Array | int, shift: int) -> Array:
    """The low 32 bits of a * b / 2**shift, from a 64-bit product."""
    return np.asarray((np.multiply(a, b, dtype=np.int64) >> shift) & UINT32_MAX)
