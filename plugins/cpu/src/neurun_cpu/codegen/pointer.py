"""Typed addresses. No access assumes alignment, or touches more than it is asked to."""

from __future__ import annotations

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
        name = self.f.emit(f"load {llvm_type(self.dtype, lanes)}, ptr {self}, align 1")
        return Value(self.f, self.dtype, lanes, name)

    def load_strided(self, lanes: int, stride: int) -> Value:
        """Elements that lie `stride` apart, which may be 0 or negative."""
        if stride in (0, 1):
            return self.load(lanes) if stride else self.load().broadcast(lanes)
        vector = Value(self.f, self.dtype, lanes, "poison")
        for lane in range(lanes):
            x = (self + lane * stride).load()
            insert = f"insertelement {vector.type} {vector}, {x.type} {x}, i32 {lane}"
            vector = vector.named(self.f.pure(insert))
        return vector

    def store(self, value: Value) -> None:
        self.f.do(f"store {value.type} {value}, ptr {self}, align 1")

    def prefetch(self) -> None:
        """Asks for the line to be brought into the L2 cache. Any address is safe."""
        self.f.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.f.do(f"call void @llvm.prefetch.p0(ptr {self}, i32 0, i32 2, i32 1)")
