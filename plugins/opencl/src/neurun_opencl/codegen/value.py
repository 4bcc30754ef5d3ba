"""Typed expressions of OpenCL C, and the primitives that elementwise formulas are written in."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from neurun.ir import ops

C_TYPES = {
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint8": "uchar",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
    "float32": "float",
    "bool": "uchar",
    "complex64": "ulong",  # to be moved. Arithmetic takes a view of its two floats.
}


def _operator(symbol: str, reflected: bool = False) -> Callable[[Value, Value | float], Value]:
    def apply(self: Value, other: Value | float) -> Value:
        left, right = (self.like(other), self) if reflected else (self, self.like(other))
        base = "int" if symbol in ("<", "<=", ">", ">=", "==", "!=") else self.base
        return Value(f"({left} {symbol} {right})", base, max(left.width, right.width))

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """Operators work lane by lane. A truth value is an int. A Python number stands for itself."""

    text: str
    base: str = "int"  # the C type of one lane
    width: int = 1

    @staticmethod
    def of(number: float, base: str = "float", width: int = 1) -> Value:
        text = _float_text(number) if base == "float" else f"{int(number)}{'L' * (base == 'long')}"
        return Value(text, base).spread(width)

    @property
    def type(self) -> str:
        return f"{self.base}{self.width}" if self.width > 1 else self.base

    def __str__(self) -> str:
        return self.text

    def like(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else Value.of(other, self.base, self.width)

    def spread(self, width: int) -> Value:
        """A scalar, in every lane."""
        if width == self.width:
            return self
        return Value(f"({self.base}{width})({self})", self.base, width)

    def lane(self, index: int) -> Value:
        return Value(f"{self}.s{index:x}", self.base) if self.width > 1 else self

    def astype(self, base: str, mode: str = "") -> Value:
        """Converts the number. `mode` may be "_sat"."""
        new = Value("", base, self.width)
        return (
            self
            if base == self.base
            else Value(f"convert_{new.type}{mode}({self})", base, self.width)
        )

    def view(self, base: str) -> Value:
        """The same bits."""
        return Value(f"as_{Value('', base, self.width).type}({self})", base, self.width)

    def call(self, function: str, *others: Value | float) -> Value:
        arguments = ", ".join(str(self.like(x)) for x in (self, *others))
        return Value(f"{function}({arguments})", self.base, self.width)

    def where(self, condition: Value, other: Value | float) -> Value:
        """This value where the condition holds, and `other` elsewhere."""
        return Value(f"({condition} ? {self} : {self.like(other)})", self.base, self.width)

    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    equals, differs = _operator("=="), _operator("!=")
    __and__, __or__, __xor__ = map(_operator, "&|^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)

    # Index arithmetic is full of zeros and ones. Leaving them out keeps the source readable.
    def __add__(self, other: Value | float) -> Value:
        return self if self._is(other, 0) else _operator("+")(self, other)

    def __mul__(self, other: Value | float) -> Value:
        return self if self._is(other, 1) else _operator("*")(self, other)

    def __floordiv__(self, other: int) -> Value:
        """For numbers that are not negative, as is `%`."""
        return self if other == 1 else Value(f"(int)((uint){self} / {other}u)")

    def __mod__(self, other: int) -> Value:
        return Value("0" if other == 1 else f"(int)((uint){self} % {other}u)")

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Value:
        return Value(f"(-{self})", self.base, self.width)

    def __invert__(self) -> Value:
        """Of a truth value."""
        return Value(f"(!{self})", self.base, self.width)

    def _is(self, other: Value | float, number: int) -> bool:
        return self.base == "int" and str(other) == str(number)


Int: TypeAlias = int | Value


def as_value(number: Int) -> Value:
    return number if isinstance(number, Value) else Value.of(number, "int")


def minimum(a: Int, b: Int) -> Int:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else as_value(a).call("min", b)


def maximum(a: Int, b: Int) -> Int:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else as_value(a).call("max", b)


def _float_text(number: float) -> str:
    with np.errstate(over="ignore"):
        single = np.float32(number)
    size = (
        "NAN" if math.isnan(single) else "INFINITY" if math.isinf(single) else f"{abs(single)!s}f"
    )
    return f"(-{size})" if np.signbit(single) else size


def _builtin(name: str) -> Callable[..., Value]:
    return staticmethod(lambda x, *others: x.call(name, *others))


class Primitives:
    """`ops.Primitives`, which OpenCL C nearly has already."""

    abs, floor, rint, sqrt = map(_builtin, ("fabs", "floor", "rint", "sqrt"))
    exp, expm1, log, tanh = map(_builtin, ("exp", "expm1", "log", "tanh"))
    sin, cos, atan2, pow, fmod = map(_builtin, ("sin", "cos", "atan2", "pow", "fmod"))

    def erfc(self, x: Value) -> Value:
        """PoCL's own works lane by lane, which is several times slower."""
        primitives: Any = self
        result: Value = ops.erfc_formula(primitives, x)
        return result

    def maximum(self, x: Value, y: Value | float) -> Value:
        return x.like(y).where(_or_nan(x < y, y), x)

    def minimum(self, x: Value, y: Value | float) -> Value:
        return x.like(y).where(_or_nan(x > y, y), x)

    def equal(self, x: Value, y: Value) -> Value:
        return x.equals(y)

    def where(self, condition: Value, x: Value | float, y: Value) -> Value:
        return y.like(x).where(condition, y)


def _or_nan(condition: Value, y: Value | float) -> Value:
    return condition | y.differs(y) if isinstance(y, Value) else condition


PRIMITIVES = Primitives()
