"""Where a tensor's elements lie in memory, and what they stand for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from neurun.ir import Array, Shape
from neurun.plugin import Strides, dense_strides
from neurun_cpu.codegen.value import DType

CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Buffer:
    """A block of the arena, unless one of the other fields says what it is."""

    nbytes: int
    constant: Array | None = None
    border: int | None = None  # position among the region's inputs and then outputs
    complaint: str | None = None  # a kernel sets this word to make the run fail so
    private: bool = False  # each thread has one, which lasts no longer than a step

    @property
    def in_arena(self) -> bool:
        return self.constant is None and self.border is None and self.complaint is None


class Coding(NamedTuple):
    """real = scale * (level - zero), where a level is from 0 to 255 for int8 and uint8 alike.

    Inside a region, levels are kept in whichever type their reader works best on. int8 holds
    level - 128, as in the file; every other type holds the level itself.
    """

    scale: float
    zero: int


@dataclass(frozen=True)
class View(Strides):
    buffer: Buffer
    dtype: DType
    coding: Coding | None = None  # None for real numbers

    @staticmethod
    def dense(buffer: Buffer, dtype: DType, shape: Shape, coding: Coding | None = None) -> View:
        return View(shape, dense_strides(shape), 0, buffer, dtype, coding)

    @staticmethod
    def of_constant(array: Array, coding: Coding | None = None) -> View:
        """`array` must be C-ordered."""
        return View.dense(Buffer(array.nbytes, array), array.dtype, array.shape, coding)

    @property
    def stored_zero(self) -> int:
        """The number in memory that stands for 0."""
        return self.coding.zero - 128 * (self.dtype == "int8") if self.coding else 0

    def recoded(self, coding: Coding | None) -> View:
        return replace(self, coding=coding)
