"""Where a tensor's elements lie in a block of memory: the bookkeeping of a compiling backend."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from neurun.ir import Pair, Shape

W = TypeVar("W", bound="Strides")


@dataclass(frozen=True)
class Strides:
    """A backend subclasses it to add the memory. Each method gives another of the same class."""

    shape: Shape
    strides: Shape  # in elements, like `offset`
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in axes)

    def restrided(self: W, shape: Sequence[int], strides: Sequence[int]) -> W:
        return replace(self, shape=tuple(shape), strides=tuple(strides))

    def reshaped(self: W, shape: Shape) -> W:
        assert self.is_dense
        return self.restrided(shape, dense_strides(shape))

    def sliced(self: W, axis: int, start: int, size: int) -> W:
        shape = list(self.shape)
        shape[axis] = size
        return replace(self, shape=tuple(shape), offset=self.offset + start * self.strides[axis])

    def inset(self: W, margins: Sequence[Pair]) -> W:
        """Without (before, after) elements on each axis. Negative margins reach outwards."""
        view = self
        for axis, (before, after) in enumerate(margins):
            view = view.sliced(axis, before, view.shape[axis] - before - after)
        return view

    def with_new_axes(self: W, axes: Sequence[int]) -> W:
        """With axes of size 1 at these ascending positions."""
        shape, strides = list(self.shape), list(self.strides)
        for axis in axes:
            shape.insert(axis, 1)
            strides.insert(axis, 0)
        return self.restrided(shape, strides)

    def broadcast_to(self: W, shape: Shape) -> W:
        view = self.with_new_axes(range(len(shape) - len(self.shape)))
        axes = zip(view.shape, view.strides, shape, strict=True)
        return view.restrided(shape, [stride * (size == new) for size, stride, new in axes])

    def stepped(self: W, axis: int, start: int, step: int) -> W:
        """As `start::step` slices it."""
        view = self.sliced(
            axis, start, len(range(start, self.shape[axis] if step > 0 else -1, step))
        )
        return view.restrided(
            view.shape, [s * (step if i == axis else 1) for i, s in enumerate(view.strides)]
        )

    def split(self: W, axis: int, parts: int) -> W:
        """With two axes in the place of one, of which the first has size `parts`."""
        size, stride = self.shape[axis] // parts, self.strides[axis]
        return self.restrided(
            (*self.shape[:axis], parts, size, *self.shape[axis + 1 :]),
            (*self.strides[:axis], size * stride, stride, *self.strides[axis + 1 :]),
        )

    def transposed(self: W, order: Sequence[int]) -> W:
        return self.restrided([self.shape[i] for i in order], [self.strides[i] for i in order])


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def merge_axes(views: Sequence[W], keep_last: bool = False) -> list[W]:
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
