"""Vectors and scalars in registers. NumPy's dtypes name their element types."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from neurun_cpu.codegen.function import Function

DType: TypeAlias = np.dtype[Any]
SCALAR = 0  # as a number of lanes


def llvm_type(dtype: DType, lanes: int = SCALAR) -> str:
    element = {"f": "float", "d": "double", "?": "i1"}.get(dtype.char) or f"i{8 * dtype.itemsize}"
    return f"<{lanes} x {element}>" if lanes else element


class Value:
    """Operators work lane by lane. A Python number stands for itself in every lane."""

    __slots__ = ("dtype", "f", "lanes", "name", "type")

    def __init__(self, f: Function, dtype: DTypeLike, lanes: int, name: str) -> None:
        self.f = f
        self.dtype: DType = np.dtype(dtype)
        self.lanes = lanes
        self.name = name
        self.type = llvm_type(self.dtype, lanes)

    @staticmethod
    def constant(f: Function, dtype: DTypeLike, lanes: int, number: float) -> Value:
        kind = np.dtype(dtype)
        if kind.kind == "f":  # LLVM spells a float as the bits of the equal double
            with np.errstate(over="ignore"):
                text = "0x" + struct.pack(">d", np.array(number, kind)).hex()
        else:
            text = str(int(number))
        return Value(f, kind, lanes, f"splat ({llvm_type(kind)} {text})" if lanes else text)

    def __str__(self) -> str:
        return self.name

    def named(self, name: str) -> Value:
        """Another value of this type."""
        return Value(self.f, self.dtype, self.lanes, name)

    def like(self, other: Value | float) -> Value:
        if isinstance(other, Value):
            return other
        return Value.constant(self.f, self.dtype, self.lanes, other)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def _binary(self, opcode: str, other: Value | float) -> Value:
        prefix = "f" if self.is_float else ""
        return self.named(self.f.pure(f"{prefix}{opcode} {self.type} {self}, {self.like(other)}"))

    def __add__(self, other: Value | float) -> Value:
        return self._binary("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self._binary("sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self._binary("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        """Integers are signed, and the quotient is rounded towards zero."""
        return self._binary("div" if self.is_float else "sdiv", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        if not self.is_float:
            return self.like(0) - self
        return self.named(self.f.pure(f"fneg {self.type} {self}"))

    def __and__(self, other: Value | int) -> Value:
        return self._binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self._binary("or", other)

    def __xor__(self, other: Value | int) -> Value:
        return self._binary("xor", other)

    def __lshift__(self, other: Value | int) -> Value:
        return self._binary("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self._binary("ashr", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def _compare(self, predicate: str, other: Value | float) -> Value:
        operands = f"{self.type} {self}, {self.like(other)}"
        if self.is_float:  # false for NaN
            instruction = f"fcmp o{predicate} {operands}"
        else:
            sign = "" if predicate == "eq" else "s" if self.dtype.kind == "i" else "u"
            instruction = f"icmp {sign}{predicate} {operands}"
        return Value(self.f, np.bool_, self.lanes, self.f.pure(instruction))

    def __lt__(self, other: Value | float) -> Value:
        return self._compare("lt", other)

    def __gt__(self, other: Value | float) -> Value:
        return self._compare("gt", other)

    def __le__(self, other: Value | float) -> Value:
        return self._compare("le", other)

    def __ge__(self, other: Value | float) -> Value:
        return self._compare("ge", other)

    def equals(self, other: Value | float) -> Value:
        return self._compare("eq", other)

    def where(self, condition: Value, other: Value | float) -> Value:
        """This value where the condition holds, and `other` elsewhere."""
        choices = f"{self.type} {self}, {self.type} {self.like(other)}"
        return self.named(self.f.pure(f"select {condition.type} {condition}, {choices}"))

    def multiply_add(self, factor: Value | float, addend: Value | float) -> Value:
        """Fused where the processor can, so its rounding may differ between targets."""
        if not self.is_float:
            return self * factor + addend
        return self.intrinsic("fmuladd", factor, addend)

    def fused_multiply_add(self, factor: Value | float, addend: Value | float) -> Value:
        """Rounds once on every target."""
        return self.intrinsic("fma", factor, addend)

    def intrinsic(self, intrinsic: str, *others: Value | float) -> Value:
        """One of LLVM's own functions, whose arguments and result all have this type."""
        arguments = [(self.type, self.like(value).name) for value in (self, *others)]
        return self.named(
            self.f.intrinsic(f"llvm.{intrinsic}.{self._suffix}", self.type, *arguments)
        )

    @property
    def _suffix(self) -> str:
        element = f"f{8 * self.dtype.itemsize}" if self.is_float else llvm_type(self.dtype)
        return f"v{self.lanes}{element}" if self.lanes else element

    def astype(self, dtype: DTypeLike) -> Value:
        """Converts the number, as NumPy does. Floats must be within the new type's range."""
        old, new = self.dtype, np.dtype(dtype)
        if old == new:
            return self
        if new == np.bool_:
            return ~self.equals(0)
        if old == np.bool_:
            return Value.constant(self.f, new, self.lanes, 1).where(self, 0)
        if (self.is_float or new.kind == "f") and min(old.itemsize, new.itemsize) < 4:
            return self.astype(np.int32).astype(new)
        if self.is_float and new.kind == "f":
            opcode = "fpext" if new.itemsize > old.itemsize else "fptrunc"
        elif self.is_float or new.kind == "f":
            opcode = "fptosi" if self.is_float else "sitofp"
        elif new.itemsize == old.itemsize:
            return Value(self.f, new, self.lanes, self.name)
        elif new.itemsize < old.itemsize:
            opcode = "trunc"
        else:
            opcode = "sext" if old.kind == "i" else "zext"
        return self._cast(opcode, new, self.lanes)

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits, as a vector of another type."""
        new = np.dtype(dtype)
        return self._cast("bitcast", new, self.lanes * self.dtype.itemsize // new.itemsize)

    def _cast(self, opcode: str, dtype: DType, lanes: int) -> Value:
        name = self.f.pure(f"{opcode} {self.type} {self} to {llvm_type(dtype, lanes)}")
        return Value(self.f, dtype, lanes, name)

    def shuffle(self, lanes: Iterable[int], other: Value | float = 0) -> Value:
        """Picks lanes by number; those of `other` follow this value's."""
        picks = [f"i32 {lane}" for lane in lanes]
        sources = f"{self.type} {self}, {self.type} {self.like(other)}"
        name = self.f.pure(f"shufflevector {sources}, <{len(picks)} x i32> <{', '.join(picks)}>")
        return Value(self.f, self.dtype, len(picks), name)

    def resized(self, lanes: int, fill: float = 0) -> Value:
        """The first lanes, with `fill` after them if need be."""
        if lanes == self.lanes:
            return self
        return self.shuffle((min(lane, self.lanes) for lane in range(lanes)), fill)

    def broadcast(self, lanes: int) -> Value:
        """A scalar, or a vector's first lane, in every lane."""
        single = self if self.lanes else self._cast("bitcast", self.dtype, 1)
        mask = f"<{lanes} x i32> zeroinitializer"
        name = self.f.pure(f"shufflevector {single.type} {single}, {single.type} poison, {mask}")
        return Value(self.f, self.dtype, lanes, name)

    def joined(self, other: Value) -> Value:
        """These lanes and then the other's."""
        width = max(self.lanes, other.lanes)
        picks = [*range(self.lanes), *range(width, width + other.lanes)]
        return self.resized(width).shuffle(picks, other.resized(width))

    def lane(self, number: int = 0) -> Value:
        name = self.f.pure(f"extractelement {self.type} {self}, i32 {number}")
        return Value(self.f, self.dtype, SCALAR, name)

    def bits(self) -> Value:
        """Truth values as the bits of an int64, the first lane lowest."""
        word = f"i{self.lanes}"
        packed = self.f.pure(f"bitcast {self.type} {self} to {word}")
        return Value(self.f, np.int64, SCALAR, self.f.pure(f"zext {word} {packed} to i64"))

    def reduce(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combines all the lanes by halves, and gives the result in every lane."""
        value = self
        while value.lanes > 1:
            half = value.lanes // 2
            value = combine(value.resized(half), value.shuffle(range(half, 2 * half)))
        return value.broadcast(self.lanes)
