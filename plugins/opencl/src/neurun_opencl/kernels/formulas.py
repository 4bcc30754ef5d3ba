"""Elementwise ops on values in registers."""

from dataclasses import replace
from typing import Any

import numpy as np

from neurun.ir import Activation, Node, ops
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.value import C_TYPES, PRIMITIVES, Value

WRAPPING = (ops.Add, ops.Mul, ops.Neg, ops.Square, ops.Sub)
DIVIDING = (ops.Div, ops.FloorDiv, ops.FloorMod)  # integers, by positive numbers


def computed(node: Node, *inputs: Value) -> Value:
    """On real numbers, or on plain integers. `rounded` does the activation and the quantisation."""
    op, primitives = node.op, PRIMITIVES
    if isinstance(op, ops.Cast):
        return _cast(inputs[0], node.data.dtype, node.output.dtype)
    if not isinstance(op, ops.Elementwise):  # QUANTIZE or DEQUANTIZE
        return inputs[0]
    plain: Any = replace(op, activation=Activation.NONE) if isinstance(op, ops.Arithmetic) else op
    if node.type == "int32" and isinstance(op, DIVIDING):
        return _divided(op, *inputs)
    if node.type == "int32" and isinstance(op, WRAPPING):  # only unsigned overflow is defined
        inputs = tuple(x.view("uint") for x in inputs)
    result: Value = plain.formula(primitives, *inputs)
    return result.view("int") if result.base == "uint" else result


def rounded(k: Kernel, node: Node, real: Value) -> Value:
    """The number to store in the node's output."""
    output, real = node.outputs[0], k.let(real)
    activation = getattr(node.op, "activation", Activation.NONE)
    low, high = activation.bounds(output)
    if output.is_quantized:
        coding = output.quantization
        steps, low, high = (
            k.let((real * (1 / coding.scale)).call("rint")),
            low - coding.zero_point,
            high - coding.zero_point,
        )
        steps = k.let(steps.where(steps > low, low))  # which NaN is not
        return k.let(steps.where(steps < high, high))
    if activation is Activation.NONE:
        return real
    floored = k.let(PRIMITIVES.maximum(real, low))
    return floored if activation is Activation.RELU else k.let(PRIMITIVES.minimum(floored, high))


def _divided(op: ops.Elementwise, a: Value, b: Value) -> Value:
    quotient = a / b
    if isinstance(op, ops.Div):
        return quotient
    rest = a - quotient * b
    below = rest < 0
    return (
        (quotient - 1).where(below, quotient)
        if isinstance(op, ops.FloorDiv)
        else (rest + b).where(below, rest)
    )


def _cast(x: Value, old: np.dtype[Any], new: np.dtype[Any]) -> Value:
    if new.kind == "b":
        return x.differs(0).astype("int")
    x = x & 1 if old.kind == "b" else x
    if x.base == "float" and new.kind != "f":  # saturates, with NaN as the highest
        x = x.where(x.equals(x), np.inf).astype(C_TYPES[new.name], "_sat")
    narrow = x.astype(C_TYPES[new.name])
    return narrow.astype("int") if new.itemsize < 4 else narrow
