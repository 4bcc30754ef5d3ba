"""One elementwise op on vectors of real numbers, plain integers or truth values."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from neurun.ir import Activation, Op, ops
from neurun_cpu.codegen.function import Function
from neurun_cpu.codegen.value import DType, Value
from neurun_cpu.kernels.functions import VectorPrimitives


def computed(op: Op, dtype: DType, *inputs: Value) -> Value:
    """`dtype` is the result's. The Rounding that follows has any activation and quantisation.

    The divisor of an integer is positive.
    """
    if isinstance(op, ops.Arithmetic):
        op = replace(op, activation=Activation.NONE)
    if isinstance(op, ops.Cast):
        return _cast(inputs[0], dtype)
    if not isinstance(op, ops.Elementwise):  # QUANTIZE or DEQUANTIZE
        return inputs[0]
    if isinstance(op, ops.Div | ops.FloorDiv | ops.FloorMod) and not inputs[0].is_float:
        return _divided(op, *inputs)
    primitives: Any = VectorPrimitives()
    result: Value = op.formula(primitives, *inputs)
    return result


@lru_cache(maxsize=256)
def instruction_count(op: Op, input_count: int) -> int | None:
    """What the op's formula costs for each vector, or None if it needs a missing primitive."""
    f, dtype = Function(""), np.dtype(np.float32)
    try:
        computed(op, dtype, *(Value(f, dtype, 4, f"%x{i}") for i in range(input_count)))
    except AttributeError:
        return None
    return len(f)


def _cast(x: Value, dtype: DType) -> Value:
    if not x.is_float or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    within = x.where(x > limits.min, limits.min).astype(dtype)
    return within.where(x < limits.max + 1.0, limits.max)  # which NaN is not


def _divided(op: Op, a: Value, b: Value) -> Value:
    b = b.where(b > 0, 1)  # for the spare lanes
    if isinstance(op, ops.Div):
        return a / b
    quotient = (a / b - 1).where(a - a / b * b < 0, a / b)
    return quotient if isinstance(op, ops.FloorDiv) else a - quotient * b
