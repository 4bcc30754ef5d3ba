"""What happens to a kernel's results while they are in registers: elementwise ops, then a store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import add, mul, sub

from neurun.ir import Op, ops
from neurun_cpu.codegen.index import Int
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.view import View

# On real numbers; the Rounding after each is all that the quantised forms add.
ELEMENTWISE: dict[type[Op], Callable[..., Value]] = {
    ops.Add: add,
    ops.Dequantize: lambda x: x,
    ops.Mul: mul,
    ops.Quantize: lambda x: x,
    ops.Sub: sub,
}


@dataclass(frozen=True)
class Link:
    op: type[Op]
    inputs: tuple[View | None, ...]  # None is the result so far
    rounding: Rounding


@dataclass(frozen=True)
class Epilogue:
    """All its views have the destination's shape."""

    destination: View
    rounding: Rounding  # of the kernel's own result
    links: tuple[Link, ...] = ()

    @property
    def views(self) -> list[View]:
        return [self.destination, *(x for link in self.links for x in link.inputs if x)]

    def with_views(self, views: Sequence[View]) -> Epilogue:
        """With a replacement for each of `views`, such as a slice of it."""
        new = dict(zip(self.views, views, strict=True))
        links = [replace(x, inputs=tuple(v and new[v] for v in x.inputs)) for x in self.links]
        return Epilogue(new[self.destination], self.rounding, tuple(links))

    def finish(
        self, k: Kernel, value: Value, factor: Value | float, place: Sequence[Int], count: int
    ) -> None:
        """Takes `count` results from `place` onwards, as `Rounding.apply` does."""
        result = self.rounding.apply(value, factor)
        for link in self.links:
            inputs = [load_real(k, x, place, count) if x else result.real() for x in link.inputs]
            result = link.rounding.apply(ELEMENTWISE[link.op](*inputs), link.rounding.per_unit)
        result.store(k.at(self.destination, place), count)


def load_real(k: Kernel, view: View, place: Sequence[Int], count: int) -> Value:
    if view.strides[-1] == 0:
        loaded = numbers.load(k.at(view, place), 1, 1).broadcast(k.lanes)
    else:
        loaded = numbers.load(k.at(view, place), count, k.lanes)
    return numbers.real(loaded, view.coding)
