"""How a kernel slides over an image: shared by convolution and pooling."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, TypeAlias

from neurun.errors import ModelError

Pair: TypeAlias = tuple[int, int]


class Padding(Enum):
    SAME = 0
    VALID = 1


class Sweep(NamedTuple):
    """A window's travel along one axis of an input of known size."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int  # padding
    after: int
    output: int

    def phases(self) -> list[Phase]:
        """For a transposed convolution, whose output this sweep goes over: its ordinary parts."""
        common, phases = math.gcd(self.stride, self.dilation), []
        for first in range(min(self.stride, self.size)):
            distances = [tap * self.dilation - first - self.before for tap in range(self.kernel)]
            last = max((i for i, x in enumerate(distances) if x % self.stride == 0), default=-1)
            taps = range(last, -1, -self.stride // common)
            count, dilation = len(range(first, self.size, self.stride)), self.dilation // common
            before = distances[last] // self.stride
            after = count + (len(taps) - 1) * dilation - before - self.output
            sweep = Sweep(self.output, len(taps), 1, dilation, before, after, count)
            phases.append(Phase(first, taps, sweep))
        return phases

    @staticmethod
    def whole(size: int) -> Sweep:
        """One window that covers the axis."""
        return Sweep(size, kernel=size, stride=1, dilation=1, before=0, after=0, output=1)

    @staticmethod
    def along(
        side: str, size: int, kernel: int, stride: int, dilation: int, padding: Padding | Pair
    ) -> Sweep:
        """`side` names the axis, for errors."""
        span = (kernel - 1) * dilation + 1
        if isinstance(padding, tuple):
            before, after = padding
        elif padding is Padding.SAME:
            total = max((-(-size // stride) - 1) * stride + span - size, 0)
            before, after = total // 2, total - total // 2
        else:
            before, after = 0, 0
        padded = before + size + after
        if padded < span:
            raise ModelError(f"a window of {side} {span} does not fit an input of {side} {size}")
        return Sweep(size, kernel, stride, dilation, before, after, (padded - span) // stride + 1)


class Phase(NamedTuple):
    """The outputs of a transposed convolution that lie a stride apart, from `first` on."""

    first: int
    taps: range  # of the kernel, in the order in which they meet the input
    sweep: Sweep  # over the input; its padding may be negative


@dataclass(frozen=True)
class Window:
    """Pairs are (height, width). Explicit padding is ((top, bottom), (left, right))."""

    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    padding: Padding | tuple[Pair, Pair] = Padding.VALID

    def sweeps(self, image: tuple[int, ...], kernel: tuple[int, ...]) -> tuple[Sweep, Sweep]:
        """The vertical and horizontal sweep over an NHWC shape."""
        if min(*self.strides, *self.dilations, *kernel) < 1:
            raise ModelError(
                f"kernel {kernel}, strides {self.strides} and dilations {self.dilations} "
                "must all be positive"
            )
        return self._sweep(0, image[1], kernel[0]), self._sweep(1, image[2], kernel[1])

    def _sweep(self, axis: int, size: int, kernel: int) -> Sweep:
        padding = self.padding[axis] if isinstance(self.padding, tuple) else self.padding
        side = ("height", "width")[axis]
        return Sweep.along(side, size, kernel, self.strides[axis], self.dilations[axis], padding)
