"""What happens to a kernel's results while they are in registers: elementwise ops, then a store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from neurun.ir import Op
from neurun_cpu.codegen.index import Int
from neurun_cpu.codegen.value import DType, Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.formulas import computed, instruction_count
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.view import View


class Lanes(NamedTuple):
    """The elements that a vector holds: `used` of them from `place`, along the last axis.

    A short last axis would leave lanes idle. With `skip`, they start that many elements after
    `place`, whose last coordinate is 0, and run on into the rows that follow.
    """

    place: Sequence[Int]
    used: int
    skip: int | None = None

    def offsets(self, view: View) -> list[int]:
        if self.skip is None:
            return [lane * view.strides[-1] for lane in range(self.used)]
        places = (divmod(self.skip + lane, view.shape[-1]) for lane in range(self.used))
        return [row * view.strides[-2] + column * view.strides[-1] for row, column in places]

    def load(self, k: Kernel, view: View) -> Value:
        """As it is stored. The spare lanes are finite."""
        if not any(offsets := self.offsets(view)):
            return k.at(view, self.place).load(1).broadcast(k.lanes)
        return k.at(view, self.place).gather(offsets).resized(k.lanes)

    def real(self, k: Kernel, view: View) -> Value:
        return numbers.real(self.load(k, view), view.coding)

    def store(self, k: Kernel, view: View, stored: Value) -> None:
        k.at(view, self.place).scatter(self.offsets(view), stored)


@dataclass(frozen=True)
class Link:
    op: Op
    inputs: tuple[View | None, ...]  # None is the result so far
    rounding: Rounding
    dtype: DType  # of its output


@dataclass(frozen=True)
class Epilogue:
    """All its views have the destination's shape."""

    destination: View
    rounding: Rounding  # of the kernel's own result
    links: tuple[Link, ...] = ()

    @property
    def views(self) -> list[View]:
        return [self.destination, *(x for link in self.links for x in link.inputs if x)]

    @property
    def instructions(self) -> int:
        """Roughly, for each vector."""
        formulas = (instruction_count(link.op, len(link.inputs)) or 0 for link in self.links)
        roundings = (5 for link in self.links if link.rounding.coding)
        return 4 * len(self.views) + sum(formulas) + sum(roundings)

    def with_views(self, views: Sequence[View]) -> Epilogue:
        """With a replacement for each of `views`, such as a slice of it."""
        new = dict(zip(self.views, views, strict=True))
        links = [replace(x, inputs=tuple(v and new[v] for v in x.inputs)) for x in self.links]
        return Epilogue(new[self.destination], self.rounding, tuple(links))

    def finish(self, k: Kernel, value: Value, factor: Value | float, lanes: Lanes) -> None:
        """Takes results as `Rounding.apply` does."""
        result = self.rounding.apply(value, factor)
        for link in self.links:
            inputs = [lanes.real(k, view) if view else result.real() for view in link.inputs]
            value = computed(link.op, link.dtype, *inputs)
            result = link.rounding.apply(value, link.rounding.per_unit)
        lanes.store(k, self.destination, result.stored(self.destination.dtype))
