"""The arithmetic of `neurun.ir.fixed_point`, bit for bit, on int32 vectors."""

import numpy as np

from neurun.ir.fixed_point import Multiplier
from neurun_cpu.codegen.pointer import Pointer
from neurun_cpu.codegen.value import Value, llvm_type

LEVEL_OF_ZERO = 128  # for an int8


def clamped(x: Value, low: int, high: int) -> Value:
    return x.intrinsic("smax", low).intrinsic("smin", high)


def saturated(x: Value, bits: int) -> Value:
    return clamped(x, -(1 << bits - 1), (1 << bits - 1) - 1)


def saturated_sum(x: Value, small: Value | int, bits: int) -> Value:
    """`small` has at most 16 bits, and `x` may have all 32."""
    return saturated(saturated(x, 18) + small, bits)


def shift_right(x: Value, bits: int) -> Value:
    """Halves are rounded away from zero."""
    if bits == 0:
        return x
    mask, floor = (1 << bits) - 1, x >> bits
    return (floor + 1).where((x & mask) + (x >> 31) > mask >> 1, floor)


def product(a: Value, b: Value | int) -> Value:
    """a * b / 2**31, with halves rounded up."""
    return ((a.astype(np.int64) * a.like(b).astype(np.int64) + 2**30) >> 31).astype(np.int32)


def times(x: Value, factor: float | np.float32) -> Value:
    mantissa, exponent = map(int, Multiplier.nearest(factor))
    if exponent > 0:
        x = saturated(x.astype(np.int64) << min(exponent, 31), 32).astype(np.int32)
    return shift_right(product(x, mantissa), max(-exponent, 0))


def looked_up(table: Pointer, indices: Value) -> Value:
    """In a table of int32."""
    f, lanes = table.f, indices.lanes
    places = f.pure(f"getelementptr i32, ptr {table}, {indices.type} {indices}")
    arguments = [
        (f"<{lanes} x ptr>", places),
        ("i32", "4"),
        (llvm_type(np.dtype(np.bool_), lanes), "splat (i1 true)"),
        (indices.type, "poison"),
    ]
    name = f"llvm.masked.gather.v{lanes}i32.v{lanes}p0"
    return indices.named(f.intrinsic(name, indices.type, *arguments))
