"""Types by name, and values to fill tensors with."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from neurun.ir import STRING, Array, Operand, OperandInfo, Shape

Values: TypeAlias = Callable[[np.random.Generator, Shape], ArrayLike]
"""Draws a tensor's values as they are stored."""

FLOATS = ("float32", "float16", "bfloat16", "float64")
INTEGERS = ("int32", "int64", "int8", "int16", "uint8", "uint16", "uint32", "uint64")
QUANTIZED = ("qint8", "quint8", "qint16", "quint16", "qint32", "qint64")
TYPES = (*FLOATS, *QUANTIZED, *INTEGERS, "bool", "complex64", "complex128", "string")

_WORDS = np.array([b"", b"a", b"ab", b"ab\0", b"two words", "\u00e9".encode(), b"\xff"], STRING)


def is_quantized(type: str) -> bool:
    return type.startswith("q")


@cache
def dtype_of(type: str) -> np.dtype[Any]:
    if type == "string":
        return STRING
    return np.dtype(getattr(ml_dtypes, type, type.removeprefix("q")))


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fcV"  # most of ml_dtypes' floats are of kind V


def normal(deviation: float = 1, mean: float = 0) -> Values:
    return lambda rng, shape: rng.normal(mean, deviation, shape)


def uniform(low: float, high: float) -> Values:
    return lambda rng, shape: rng.uniform(low, high, shape)


def between(low: int, high: int) -> Values:
    """Integers, both ends included."""
    return lambda rng, shape: rng.integers(low, high, shape, endpoint=True)


def among(*options: float) -> Values:
    return lambda rng, shape: rng.choice(options, shape)


# For data that an op quantises as it runs. Whichever of these set the range, none of the others
# comes within 0.01 of halfway between two steps, where a rounding could go either way.
OFF_TIES = among(-3.22, -2.2, -1.03, -0.51, 0.49, 0.99, 1.82, 2.81)


def exactly(values: ArrayLike) -> Values:
    return lambda rng, shape: values


def halves(like: Operand) -> Values | None:
    """Few different values, so that there are ties and exact zeros."""
    if is_float(like.dtype):
        return lambda rng, shape: rng.integers(-7, 8, shape) / 2
    if like.dtype.kind not in "iu":
        return None
    zero = like.quantization.zero_point if like.is_quantized else 4 * (like.dtype.kind == "u")
    return between(zero - 4, zero + 4)


def points(sizes: Sequence[int]) -> Values:
    """Coordinates within these sizes, along the last axis."""
    return lambda rng, shape: rng.integers(0, np.array(sizes, int), shape)


def filled(
    info: OperandInfo, rng: np.random.Generator, values: Values | None, spoiled: bool = False
) -> Array:
    """If `spoiled`, floats include two or all of NaN and the infinities."""
    drawn = values(rng, info.shape) if values else _usual(info, rng)
    array = np.array(drawn, order="C").astype(info.dtype)
    if spoiled and is_float(info.dtype):
        specials = rng.permutation([np.nan, np.inf, -np.inf])[: rng.integers(2, 4)]
        for place, special in zip(rng.permutation(array.size), specials, strict=False):
            array.flat[place] = special
    return array


def _usual(info: OperandInfo, rng: np.random.Generator) -> ArrayLike:
    shape, dtype = info.shape, info.dtype
    if dtype == STRING:
        return _WORDS[rng.integers(len(_WORDS), size=info.size)].reshape(shape)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "c":
        return rng.normal(0, 2, shape) + 1j * rng.normal(0, 2, shape)
    if is_float(dtype):
        return rng.normal(0, 3, shape)
    limits = np.iinfo(dtype)
    most = 2**19 if info.quantization else 100  # plain integers should seldom overflow
    return rng.integers(max(limits.min, -most), min(limits.max, most), shape, endpoint=True)
