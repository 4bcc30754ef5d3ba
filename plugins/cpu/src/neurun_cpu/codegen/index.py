"""Integers for loops and addresses. Whatever is known at compile time stays a Python int."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from neurun_cpu.codegen.value import SCALAR, Value

if TYPE_CHECKING:
    from neurun_cpu.codegen.function import Function


class Index:
    """A run-time integer plus a constant.

    Keeping the two apart lets neighbouring addresses share a register and differ in displacement.
    """

    __slots__ = ("constant", "f", "variable")

    def __init__(self, f: Function, variable: str, constant: int = 0) -> None:
        self.f = f
        self.variable = variable
        self.constant = constant

    @staticmethod
    def of(f: Function, number: Int) -> Index:
        return number if isinstance(number, Index) else Index(f, f"{number:d}")

    def __str__(self) -> str:
        if self.constant == 0:
            return self.variable
        return self.f.pure(f"add nsw i64 {self.variable}, {self.constant}")

    @property
    def value(self) -> Value:
        return Value(self.f, np.int64, SCALAR, str(self))

    def _apply(self, opcode: str, left: object, right: object, constant: int = 0) -> Index:
        return Index(self.f, self.f.pure(f"{opcode} i64 {left}, {right}"), constant)

    def __add__(self, other: Int) -> Index:
        if isinstance(other, int):
            return Index(self.f, self.variable, self.constant + other)
        return self._apply("add nsw", self.variable, other.variable, self.constant + other.constant)

    __radd__ = __add__

    def __sub__(self, other: Int) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Int:
        return self * -1 + other

    def __mul__(self, other: Int) -> Int:
        if isinstance(other, Index):
            return self._apply("mul nsw", self, other)
        if other in (0, 1):
            return self if other else 0
        return self._apply("mul nsw", self.variable, other, self.constant * other)

    __rmul__ = __mul__

    def __floordiv__(self, other: Int) -> Index:
        """For numbers that are not negative."""
        return self if other == 1 else self._apply("udiv", self, other)

    def __mod__(self, other: int) -> Int:
        return 0 if other == 1 else self._apply("urem", self, other)

    def __lt__(self, other: Int) -> Value:
        return self.value < Index.of(self.f, other).value

    def __gt__(self, other: Int) -> Value:
        return self.value > Index.of(self.f, other).value

    def equals(self, other: Int) -> Value:
        return self.value.equals(Index.of(self.f, other).value)


Int: TypeAlias = int | Index


def minimum(a: Int, b: Int) -> Int:
    return _extreme("smin", a, b)


def maximum(a: Int, b: Int) -> Int:
    return _extreme("smax", a, b)


def _extreme(which: str, a: Int, b: Int) -> Int:
    for number in (a, b):
        if isinstance(number, Index):
            arguments = ("i64", str(a)), ("i64", str(b))
            return Index(number.f, number.f.intrinsic(f"llvm.{which}.i64", "i64", *arguments))
    assert isinstance(a, int) and isinstance(b, int)
    return min(a, b) if which == "smin" else max(a, b)


def unravel(position: Int, shape: Sequence[int]) -> list[Int]:
    """The coordinates of a position in a C-ordered array."""
    coordinates: list[Int] = []
    for axis, size in reversed(list(enumerate(shape))):
        if all(outer == 1 for outer in shape[:axis]):
            coordinates.append(position if size > 1 else 0)
            position = position if size == 1 else 0
        else:
            coordinates.append(position % size)
            position = position // size
    return coordinates[::-1]
