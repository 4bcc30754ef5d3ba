"""Typed addresses. No access assumes alignment, or touches more than it is asked to."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from neurun_cpu.codegen.index import Index, Int
from neurun_cpu.codegen.value import SCALAR, DType, Value, llvm_type

if TYPE_CHECKING:
    from neurun_cpu.codegen.function import Function


class Pointer:
    """A run-time address plus a constant number of bytes. Adding to it counts in elements."""

    __slots__ = ("base", "displacement", "dtype", "f")

    def __init__(self, f: Function, dtype: DTypeLike, base: str, displacement: int = 0) -> None:
        self.f = f
        self.dtype: DType = np.dtype(dtype)
        self.base = base
        self.displacement = displacement

    def __str__(self) -> str:
        if self.displacement == 0:
            return self.base
        return self.f.pure(f"getelementptr i8, ptr {self.base}, i64 {self.displacement}")

    def __add__(self, elements: Int) -> Pointer:
        base = self.base
        if isinstance(elements, Index):
            element = llvm_type(self.dtype)
            base = self.f.pure(f"getelementptr {element}, ptr {base}, i64 {elements.variable}")
            elements = elements.constant
        return Pointer(self.f, self.dtype, base, self.displacement + elements * self.dtype.itemsize)

    def view(self, dtype: DTypeLike) -> Pointer:
        return Pointer(self.f, dtype, self.base, self.displacement)

    def load(self, lanes: int = SCALAR) -> Value:
        if self.dtype == np.bool_:
            return ~self.view(np.uint8).load(lanes).equals(0)
        name = self.f.emit(f"load {llvm_type(self.dtype, lanes)}, ptr {self}, align 1")
        return Value(self.f, self.dtype, lanes, name)

    def gather(self, offsets: Sequence[int]) -> Value:
        """The elements at these offsets. It may also read those that lie between them."""
        first, span = min(offsets), max(offsets) - min(offsets) + 1
        if span <= 2 * len(offsets):
            whole, picks = (self + first).load(span), [offset - first for offset in offsets]
            return whole if picks == list(range(span)) else whole.shuffle(picks)
        parts = [(self + offsets[lane]).load(count) for lane, count in _runs(offsets)]
        while len(parts) > 1:
            parts = [reduce(Value.joined, parts[i : i + 2]) for i in range(0, len(parts), 2)]
        return parts[0]

    def scatter(self, offsets: Sequence[int], value: Value) -> None:
        """Stores the value's first lanes at these offsets."""
        for lane, count in _runs(offsets):
            part = value if count == value.lanes else value.shuffle(range(lane, lane + count))
            (self + offsets[lane]).store(part)

    def store(self, value: Value) -> None:
        if value.dtype == np.bool_:
            value = value.astype(np.uint8)
        self.f.do(f"store {value.type} {value}, ptr {self}, align 1")

    def prefetch(self) -> None:
        """Asks for the line to be brought into the L2 cache. Any address is safe."""
        self.f.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.f.do(f"call void @llvm.prefetch.p0(ptr {self}, i32 0, i32 2, i32 1)")


def _runs(offsets: Sequence[int]) -> list[tuple[int, int]]:
    """The first lane and the length of each run of consecutive offsets."""
    starts = [i for i, offset in enumerate(offsets) if i == 0 or offset != offsets[i - 1] + 1]
    return [(start, end - start) for start, end in pairwise([*starts, len(offsets)])]
