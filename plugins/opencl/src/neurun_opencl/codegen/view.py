"""Where a tensor's elements lie on the device, and what they stand for."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from neurun.ir import Array, Operand, Quantization, Shape
from neurun.plugin import Strides, dense_strides
from neurun_opencl.codegen.value import Int


@dataclass(eq=False)
class Buffer:
    """A block of the region's arena, unless one of the other fields says what it is."""

    nbytes: int
    border: Operand | None = None
    constant: Any = None  # an array, and after the first use the device's copy of it
    complaint: str | None = None  # a kernel sets this word to make the run fail so

    @property
    def in_arena(self) -> bool:
        return self.border is None and self.constant is None and self.complaint is None


@dataclass(frozen=True)
class View(Strides):
    """Quantised values are read as steps from zero.

    Inside a region they are also stored so, as floats, which hold them exactly. So the same kernels
    serve floats and 8-bit integers, and the padding of a convolution is always 0.
    """

    buffer: Buffer
    dtype: np.dtype[Any]
    coding: Quantization | None = None
    zero: int = 0  # the number in memory that stands for 0

    @staticmethod
    def new(
        shape: Shape, dtype: DTypeLike = np.float32, coding: Quantization | None = None
    ) -> View:
        """A block of the arena."""
        stored = np.dtype(np.float32 if coding else dtype)
        buffer = Buffer(math.prod(shape) * stored.itemsize)
        return View(shape, dense_strides(shape), 0, buffer, stored, coding)

    @staticmethod
    def of(operand: Operand, buffer: Buffer) -> View:
        """As the file lays the operand out."""
        coding = operand.info.quantization
        zero = coding.zero_point if coding else 0
        return View(
            operand.shape, dense_strides(operand.shape), 0, buffer, operand.dtype, coding, zero
        )

    @staticmethod
    def of_constant(array: Array) -> View:
        buffer = Buffer(array.nbytes, constant=np.asarray(array, order="C"))
        return View(array.shape, dense_strides(array.shape), 0, buffer, array.dtype)

    @property
    def is_plain_float(self) -> bool:
        """Whether memory holds just the numbers that `Kernel.load` gives."""
        return self.dtype == np.float32 and self.zero == 0

    @property
    def as_integers(self) -> View:
        """Loads and stores the file's integers, and not steps from zero."""
        return self.recoded(Quantization.of(1))

    def recoded(self, coding: Quantization | None) -> View:
        """The same stored integers, under another scale and zero point."""
        if not (coding and self.coding):
            return self
        return replace(
            self, coding=coding, zero=self.zero + coding.zero_point - self.coding.zero_point
        )


class Flat(NamedTuple):
    """A position in C order over several neighbouring axes."""

    position: Int
    axes: int


Place: TypeAlias = list[Int | Flat]
"""A coordinate for each axis, or a Flat for several. Missing ones at the end are 0."""
