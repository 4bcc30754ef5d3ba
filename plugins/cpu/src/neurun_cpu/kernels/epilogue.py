"""What happens to a kernel's results while they are in registers: elementwise ops, then a store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from neurun.ir import Activation, Op, ops
from neurun_cpu.codegen.function import Function
from neurun_cpu.codegen.index import Int
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels import numbers
from neurun_cpu.kernels.functions import VectorPrimitives
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.view import View


def computed(op: Op, *inputs: Value) -> Value:
    """On real numbers. The Rounding that follows has the fused activation, and any quantisation."""
    if isinstance(op, ops.Arithmetic):
        op = replace(op, activation=Activation.NONE)
    if not isinstance(op, ops.Elementwise):  # QUANTIZE or DEQUANTIZE
        return inputs[0]
    primitives: Any = VectorPrimitives()
    result: Value = op.formula(primitives, *inputs)
    return result


@lru_cache(maxsize=256)
def instruction_count(op: Op, input_count: int) -> int | None:
    """What the op's formula costs for each vector, or None if it needs a missing primitive."""
    f = Function("")
    try:
        computed(op, *(Value(f, np.float32, 4, f"%x{i}") for i in range(input_count)))
    except AttributeError:
        return None
    return len(f)


@dataclass(frozen=True)
class Link:
    op: Op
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

    @property
    def instructions(self) -> int:
        """Roughly, for each vector."""
        formulas = (instruction_count(link.op, len(link.inputs)) or 0 for link in self.links)
        return 4 * len(self.views) + sum(formulas)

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
            result = link.rounding.apply(computed(link.op, *inputs), link.rounding.per_unit)
        result.store(k.at(self.destination, place), count)


def load_real(k: Kernel, view: View, place: Sequence[Int], count: int) -> Value:
    if view.strides[-1] == 0:
        loaded = numbers.load(k.at(view, place), 1, 1).broadcast(k.lanes)
    else:
        loaded = numbers.load(k.at(view, place), count, k.lanes)
    return numbers.real(loaded, view.coding)
