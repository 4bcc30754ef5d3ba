"""Moves numbers between memory and float vectors, so that one kernel serves every type."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.value import DType, Value
from neurun_cpu.kernels.view import Coding

# Floats of this size are whole numbers, so adding it rounds, and leaves the level in the low bits.
ROUNDER = float(3 << 22)


def from_memory(stored: Value) -> Value:
    """Levels or real numbers, still in a type of the width that they were stored in."""
    return (stored ^ -128).astype(np.uint8) if stored.dtype == np.int8 else stored


def to_memory(value: Value, dtype: DType) -> Value:
    return value.astype(dtype) ^ -128 if dtype == np.int8 else value.astype(dtype)


def load(pointer: Pointer, count: int, lanes: int) -> Value:
    """`count` levels or real numbers as floats. The other lanes are finite."""
    return from_memory(pointer.load(count).resized(lanes)).astype(np.float32)


def real(stored: Value, coding: Coding | None) -> Value:
    """What has no coding stays as it is, in its own type."""
    if coding is None:
        return stored
    return (from_memory(stored).astype(np.float32) - coding.zero) * coding.scale


@dataclass(frozen=True)
class Rounding:
    """How an op's result becomes a value of its output: its quantisation and its activation."""

    coding: Coding | None
    low: float = -math.inf  # as levels, if there is a coding
    high: float = math.inf

    @property
    def per_unit(self) -> float:
        """The factor from real numbers to what `apply` takes."""
        return 1 / self.coding.scale if self.coding else 1.0

    def apply(self, value: Value, factor: Value | float = 1.0) -> Rounded:
        """`value * factor` is in steps of the coding if there is one, and otherwise real."""
        if self.coding:
            value = value.fused_multiply_add(factor, ROUNDER + self.coding.zero)
            low, high = ROUNDER + max(self.low, 0), ROUNDER + min(self.high, 255)
            value = value.where(value > low, low)
            return Rounded(value.where(value < high, high), self.coding)
        if factor != 1.0:
            value = value * factor
        # In this order, NaN passes through.
        if self.low > -math.inf:
            value = value.like(self.low).where(value < self.low, value)
        if self.high < math.inf:
            value = value.like(self.high).where(value > self.high, value)
        return Rounded(value, None)


@dataclass(frozen=True)
class Rounded:
    value: Value  # ROUNDER + level if there is a coding, and otherwise real
    coding: Coding | None

    def real(self) -> Value:
        if self.coding is None:
            return self.value
        return (self.value - (ROUNDER + self.coding.zero)) * self.coding.scale

    def stored(self, dtype: DType) -> Value:
        if self.coding is None:
            return self.value
        if dtype == np.float32:
            return self.value - ROUNDER
        return to_memory(self.value.view(np.int32), dtype)
