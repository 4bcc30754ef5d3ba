"""The tensors of a graph, as the compiler sees them: descriptions, without memory."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurun.errors import ModelError, UnsupportedError
from neurun.ir.quantization import Quantization
from neurun.limits import MAX_RANK, MAX_TENSOR_BYTES

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

STRING: np.dtype[Any] = np.dtype(object)
"""A string tensor is an array of `bytes` objects."""


@dataclass(frozen=True)
class OperandInfo:
    name: str
    shape: Shape
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    open_axes: tuple[int, ...] = ()  # where the file's size is only a placeholder
    dynamic: bool = False  # only a run decides the shape, and `shape` is a placeholder
    variable: bool = False  # keeps its value from run to run
    open_rank: bool = False  # the file records a scalar, which may be only a placeholder
    index: int | None = field(default=None, compare=False)  # among its graph's tensors in the file

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def quantize(self, reals: ArrayLike) -> Array:
        """Real numbers as this tensor stores them. If it is not quantised, they are only cast."""
        if self.quantization:
            return self.quantization.quantize(reals, self.dtype)
        return np.asarray(reals, self.dtype)

    def dequantize(self, values: ArrayLike) -> Array:
        """The real numbers that values of this tensor stand for."""
        return self.quantization.dequantize(values) if self.quantization else np.asarray(values)

    def __str__(self) -> str:
        return f"{self.name!r} ({self.dtype} {list(self.shape)})"


@dataclass(frozen=True, eq=False)
class Operand:
    """One tensor of a graph. Operands compare by identity, so they make good dictionary keys."""

    info: OperandInfo
    value: Array | None = None  # set for constants

    @property
    def shape(self) -> Shape:
        return self.info.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.info.dtype

    @property
    def is_constant(self) -> bool:
        return self.value is not None

    @property
    def is_quantized(self) -> bool:
        return self.info.quantization is not None

    @property
    def type(self) -> str:
        """NumPy's name for the dtype, after a "q" if it is quantised; or "string"."""
        return _type_name(self.dtype, self.is_quantized)

    @property
    def constant(self) -> Array:
        """The value of an operand that is known to be constant."""
        if self.value is None:
            raise ModelError(f"tensor {self.info} is not constant")
        return self.value

    @property
    def quantization(self) -> Quantization:
        """The parameters of an operand that is known to be quantised."""
        if self.info.quantization is None:
            raise ModelError(f"tensor {self.info} has no scale and zero point")
        return self.info.quantization

    def with_shape(self, shape: Shape) -> Operand:
        info = self.info
        if len(shape) > 2 * MAX_RANK:
            raise UnsupportedError(f"tensor {info.name!r} is over the limit of {2 * MAX_RANK} axes")
        if info.shape != shape or info.dynamic:
            info = replace(info, shape=shape, dynamic=False)
        if math.prod(size or 1 for size in shape) * info.dtype.itemsize > MAX_TENSOR_BYTES:
            raise UnsupportedError(
                f"tensor {info} is over the limit of {MAX_TENSOR_BYTES >> 30} GiB"
            )
        return Operand(info)

    def as_dynamic(self) -> Operand:
        return Operand(replace(self.with_shape(self.shape).info, dynamic=True))

    def with_value(self, value: Array) -> Operand:
        """A constant. It shares the array's memory, and never writes to it."""
        view = value.view()
        view.flags.writeable = False
        return Operand(self.with_shape(value.shape).info, view)

    def is_coded_like(self, other: Operand) -> bool:
        """Whether the same bytes mean the same values in both."""
        return self.dtype == other.dtype and self.info.quantization == other.info.quantization

    def __str__(self) -> str:
        return str(self.info)


@cache  # as NumPy is slow to name a dtype
def _type_name(dtype: np.dtype[Any], is_quantized: bool) -> str:
    return "string" if dtype == STRING else "q" * is_quantized + str(dtype)


class _Absent(Operand):
    def __reduce__(self) -> str:
        return "ABSENT"


ABSENT: Operand = _Absent(OperandInfo("absent", (0,), np.dtype("f")), np.empty(0, np.float32))
"""Holds the place of an optional input that the model leaves out."""
