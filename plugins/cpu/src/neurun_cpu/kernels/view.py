"""Where a tensor's elements lie in memory, and what they stand for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from neurun.ir import Array, Pair, Shape
from neurun_cpu.codegen.value import DType

CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Buffer:
    """A block of the arena, unless it is a constant or one of the region's borders."""

    nbytes: int
    constant: Array | None = None
    border: int | None = None  # position among the region's inputs and then outputs

    @property
    def in_arena(self) -> bool:
        return self.constant is None and self.border is None


class Coding(NamedTuple):
    """real = scale * (level - zero), where a level is from 0 to 255 for int8 and uint8 alike.

    Inside a region, levels are kept in whichever type their reader works best on. int8 holds
    level - 128, as in the file; every other type holds the level itself.
    """

    scale: float
    zero: int


@dataclass(frozen=True)
class View:
    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape  # in elements, like `offset`
    offset: int = 0
    coding: Coding | None = None  # None for real numbers

    @staticmethod
    def dense(buffer: Buffer, dtype: DType, shape: Shape, coding: Coding | None = None) -> View:
        return View(buffer, dtype, shape, _dense_strides(shape), coding=coding)

    @staticmethod
    def of_constant(array: Array, coding: Coding | None = None) -> View:
        """`array` must be C-ordered."""
        return View.dense(Buffer(array.nbytes, array), array.dtype, array.shape, coding)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, _dense_strides(self.shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in axes)

    @property
    def stored_zero(self) -> int:
        """The number in memory that stands for 0."""
        return self.coding.zero - 128 * (self.dtype == "int8") if self.coding else 0

    def restrided(self, shape: Sequence[int], strides: Sequence[int]) -> View:
        return replace(self, shape=tuple(shape), strides=tuple(strides))

    def recoded(self, coding: Coding | None) -> View:
        return replace(self, coding=coding)

    def reshaped(self, shape: Shape) -> View:
        assert self.is_dense
        return self.restrided(shape, _dense_strides(shape))

    def sliced(self, axis: int, start: int, size: int) -> View:
        shape = list(self.shape)
        shape[axis] = size
        return replace(self, shape=tuple(shape), offset=self.offset + start * self.strides[axis])

    def inset(self, margins: Sequence[Pair]) -> View:
        """Without (before, after) elements on each axis. Negative margins reach outwards."""
        view = self
        for axis, (before, after) in enumerate(margins):
            view = view.sliced(axis, before, view.shape[axis] - before - after)
        return view

    def with_new_axes(self, axes: Sequence[int]) -> View:
        """With axes of size 1 at these ascending positions."""
        shape, strides = list(self.shape), list(self.strides)
        for axis in axes:
            shape.insert(axis, 1)
            strides.insert(axis, 0)
        return self.restrided(shape, strides)

    def broadcast_to(self, shape: Shape) -> View:
        view = self.with_new_axes(range(len(shape) - len(self.shape)))
        axes = zip(view.shape, view.strides, shape, strict=True)
        return view.restrided(shape, [stride * (size == new) for size, stride, new in axes])


def _dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def merge_axes(views: Sequence[View], keep_last: bool = False) -> list[View]:
    """The same elements with as few axes as all the views allow, but at least one.

    The views have one shape, except on the last axis if that is kept as it is.
    """
    rank = len(views[0].shape) - keep_last
    axes: list[tuple[int, list[int]]] = []  # a size, and each view's stride
    for axis, size in enumerate(views[0].shape[:rank]):
        strides = [view.strides[axis] for view in views]
        if size > 1 and axes and axes[-1][1] == [stride * size for stride in strides]:
            axes[-1] = (axes[-1][0] * size, strides)
        elif size > 1:
            axes.append((size, strides))
    axes = axes or [(1, [1] * len(views))]
    return [
        view.restrided(
            [*(size for size, _ in axes), *view.shape[rank:]],
            [*(strides[i] for _, strides in axes), *view.strides[rank:]],
        )
        for i, view in enumerate(views)
    ]
