"""Quantised arithmetic and comparisons."""

import math

import numpy as np

from neurun import InputError
from neurun.ir import Array, Node, NodeOf, Operand, ops
from neurun.ir.fixed_functions import bit_length, product, reciprocal
from neurun.ir.fixed_point import (
    Multiplier,
    centered,
    high_product,
    shift_right,
    stored,
)
from neurun_cpu.reference.checks import alike, all_alike, one_scale_each
from neurun_cpu.reference.registry import Q8, QUANTIZED, implements


def power_of_two(operand: Operand) -> int | None:
    """The exponent of a scale that is within LiteRT's tolerance of a power of two."""
    exponent = math.log2(operand.quantization.scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def all_with_one_scale(node: Node) -> str | None:
    """A reason to reject, for ops that may mix 8 and 16 bits."""
    return one_scale_each(node, *node.inputs, node.output)


def _on_common_scale(node: Node, inputs: tuple[Array, ...], bits: int) -> tuple[list[Array], float]:
    """The inputs in steps of one size, with about `bits` bits of fraction, and that size."""
    common = 2 * max(x.quantization.scale for x in node.inputs)
    steps = [
        Multiplier.nearest(x.quantization.scale / common).times(centered(values, x) << bits)
        for values, x in zip(inputs, node.inputs, strict=True)
    ]
    return steps, common / 2**bits


@implements(ops.Add, ops.Sub, types=QUANTIZED, reject=all_alike)
def add_or_sub(node: NodeOf[ops.Additive], *inputs: Array) -> Array:
    operate = type(node.op).operate
    if shifts := _plain_shifts(node):
        steps = operate(*map(shift_right, map(centered, inputs, node.inputs), shifts))
    else:
        terms, scale = _on_common_scale(node, inputs, 20 if node.data.dtype.itemsize == 1 else 15)
        steps = Multiplier.nearest(scale / node.output.quantization.scale).times(operate(*terms))
    return stored(steps, node.output, node.op.activation)


def _plain_shifts(node: NodeOf[ops.Additive]) -> list[int] | None:
    """The form for fixed-point cells: one input is on the output's scale, and one is shifted."""
    if not node.op.pot_scale_int16 or node.data.dtype != np.int16:
        return None
    a, b, result = map(power_of_two, (*node.inputs, node.output))
    if a is None or b is None or result != max(a, b):
        return None
    return [min(max(a, b) - power, 31) for power in (a, b)]


@implements(ops.Mul, types=QUANTIZED, reject=all_with_one_scale)
def mul(node: NodeOf[ops.Mul], *inputs: Array) -> Array:
    left, right = map(centered, inputs, node.inputs)
    operands = (*node.inputs, node.output)
    narrows = node.output.dtype != node.data.dtype
    if narrows and [power_of_two(x) for x in operands] == [-15, -15, -7]:  # as fixed-point cells do
        steps = shift_right(product(left, right, 16), 8)
    else:
        a, b, result = (x.quantization.scale for x in operands)
        steps = Multiplier.nearest(a * b / result).times(left * right)
    return stored(steps, node.output, node.op.activation)


@implements(ops.Div, types=QUANTIZED, reject=all_alike)
def div(node: NodeOf[ops.Div], *inputs: Array) -> Array:
    dividends, divisors = map(centered, inputs, node.inputs)
    if not divisors.all():
        raise InputError(f"the divisor {node.inputs[1]} holds its zero point, which stands for 0")
    dividends = dividends * np.sign(divisors)
    headroom = 31 - bit_length(np.where(dividends < 0, ~dividends, dividends))
    inverse = reciprocal(np.abs(divisors))
    a, b, result = (x.quantization.scale for x in (*node.inputs, node.output))
    rescale = Multiplier.nearest(a / (b * result))
    exponent = np.maximum(rescale.exponent + inverse.exponent - headroom, -32)
    quotients = high_product(dividends << headroom, inverse.mantissa)
    steps = Multiplier(rescale.mantissa, exponent).times(quotients)
    return stored(steps, node.output, node.op.activation)


@implements(ops.SquaredDifference, types=Q8, reject=all_alike)
def squared_difference(node: Node, *inputs: Array) -> Array:
    (a, b), scale = _on_common_scale(node, inputs, 7)
    rescale = Multiplier.nearest(scale * scale / node.output.quantization.scale)
    return stored(rescale.times((a - b) ** 2), node.output)


_COMPARISONS = (ops.Equal, ops.NotEqual, ops.Less, ops.LessEqual, ops.Greater, ops.GreaterEqual)


@implements(*_COMPARISONS, types=QUANTIZED, reject=lambda node: alike(node, *node.inputs))
def compare(node: NodeOf[ops.Comparison], *inputs: Array) -> Array:
    if node.data.dtype.itemsize > 1:
        return node.op.evaluate(node, *_on_common_scale(node, inputs, 14)[0])
    left, right = (  # the real numbers, to the nearest 1/256
        Multiplier.nearest(x.quantization.scale).times(centered(values, x) << 8)
        for values, x in zip(inputs, node.inputs, strict=True)
    )
    return node.op.evaluate(node, left, right)
