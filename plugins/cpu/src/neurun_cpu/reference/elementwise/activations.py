"""Quantised activations, and ABS, that have integer arithmetic of their own."""

import math

import numpy as np

from neurun.ir import Array, Node, NodeOf, ops, round_half_away
from neurun.ir.fixed_functions import product, saturated
from neurun.ir.fixed_point import Multiplier, centered, shift_right, stored
from neurun_cpu.reference.elementwise.arithmetic import all_with_one_scale, power_of_two
from neurun_cpu.reference.elementwise.tables import scale32, symmetric_if_wide, tabulates
from neurun_cpu.reference.registry import Q8, Q16, QUANTIZED, implements


def _rescaled(node: Node, steps: Array, factor: float = 1) -> Array:
    ratio = node.data.quantization.scale * factor / node.output.quantization.scale
    return Multiplier.nearest(ratio).times(steps)


@tabulates(ops.Abs, types=QUANTIZED)
def absolute(node: Node, steps: Array) -> Array:
    return _rescaled(node, np.abs(steps))


@tabulates(ops.Relu, ops.Relu6, ops.ReluN1To1, ops.Relu0To1, types=QUANTIZED)
def clamp(node: NodeOf[ops.Clamp], steps: Array) -> Array:
    low, high = round_half_away(np.array(node.op.limits, np.float32) / scale32(node.output))
    return np.asarray(np.clip(_rescaled(node, steps), low, high))


@tabulates(ops.LeakyRelu, types=QUANTIZED)
def leaky_relu(node: NodeOf[ops.LeakyRelu], steps: Array) -> Array:
    return np.where(steps < 0, _rescaled(node, steps, node.op.alpha), _rescaled(node, steps))


@implements(ops.Prelu, types=QUANTIZED, reject=all_with_one_scale)
def prelu(node: Node, *inputs: Array) -> Array:
    steps, slopes = map(centered, inputs, node.inputs)
    scaled = _rescaled(node, steps * slopes, node.inputs[1].quantization.scale)
    return stored(np.where(steps < 0, scaled, _rescaled(node, steps)), node.output)


@tabulates(ops.HardSwish, types=Q8)
def hard_swish(node: Node, steps: Array) -> Array:
    """x times a gate that rises from 0 at -3 to 1 at 3, all in words of 16 bits."""
    fine, fine_scale = steps << 7, scale32(node.data) / 128
    mantissa, exponent = _short_multiplier(fine_scale / np.float32(3 / 32768))
    gate = product(saturated(fine << min(max(exponent - 1, 0), 16), 16), mantissa, 16)
    gate = saturated(gate << 1, 16) if exponent > 0 else shift_right(gate, -exponent)
    mantissa, exponent = _short_multiplier(fine_scale / scale32(node.output))
    gated = np.trunc(product(fine, mantissa, 16) * ((gate + 32768) >> 1) / 32768)
    return round_half_away(gated * 2.0**exponent)


def _short_multiplier(real: np.float32) -> tuple[int, int]:
    mantissa, exponent = map(int, Multiplier.nearest(real))
    return min((mantissa + 2**15) >> 16, 2**15 - 1), exponent


def _fills_the_output(node: Node) -> str | None:
    if (reason := symmetric_if_wide(node)) or power_of_two(node.output) == -15:
        return reason
    return f"its output needs scale 1/32768, not {node.output.quantization.scale:g}"


@tabulates(ops.Logistic, types=Q16, reject=_fills_the_output)
def wide_logistic(node: Node, steps: Array) -> Array:
    x = _on_sigmoid_scale(node, steps, exact_powers=(-12,))
    high = (_sigmoid(np.abs(x), 9, beyond=0xFFFE) + 2**9) >> 10
    return np.asarray(np.where(x < 0, 32768 - high, high))


@tabulates(ops.Tanh, types=Q16, reject=_fills_the_output)
def wide_tanh(node: Node, steps: Array) -> Array:
    """tanh(x) = 2 * sigmoid(2 * x) - 1."""
    x = _on_sigmoid_scale(node, steps, exact_powers=(-12, -11))
    size = ((_sigmoid(np.abs(x), 8, beyond=0xFFFF) + 2**7) >> 8) - 32768
    return np.asarray(np.sign(x) * size)


def _on_sigmoid_scale(node: Node, steps: Array, exact_powers: tuple[int, ...]) -> Array:
    """In steps of 1 / (24 * 512), by a multiplier of 15 bits."""
    power = power_of_two(node.data)
    ratio = 24 * 512 * (2.0**power if power in exact_powers else node.data.quantization.scale)
    shift = min(max(math.floor(math.log2(32767 / ratio)), 0), 31)
    return np.asarray((steps * min(int(ratio * 2**shift), 2**31) + (1 << shift >> 1)) >> shift)


def _sigmoid(x: Array, bits: int, beyond: int) -> Array:
    """Lines between knots of 16 bits at each 1/24. x and the result have `bits` more."""
    curve = 65536 / (1 + np.exp(np.arange(513) / -48))
    at_knots, between = curve[:-1:2], curve[1::2]
    errors = between - (at_knots + curve[2::2]) / 2  # of a straight line; each knot takes half
    knots = np.rint(at_knots + errors / 2).astype(np.int64)
    knots[-1] = 0xFFFF
    segment, offset = np.minimum(x >> bits, 254), x & ((1 << bits) - 1)
    line = (knots[segment] << bits) + offset * np.diff(knots)[segment]
    return np.where(x >> bits < 255, line, beyond << bits)
