"""Softmax. The quantised form is all in fixed point; Qm means m integer bits in an int32."""

import math

import numpy as np

from neurun.ir import Array, Node, NodeOf, ops
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.fixed_point import INT32_MAX, Multiplier, high_product, shift_right
from neurun_cpu.reference.registry import FLOAT32, Q8, implements

_DIFFERENCE_BITS = 5
_SUM_BITS = 12


def reject(node: Node) -> str | None:
    """The format fixes a quantised output's scale and zero point, and the kernels rely on that."""
    output = node.output
    if (reason := output_like_data(node)) or not output.is_quantized:
        return reason
    lowest, found = np.iinfo(output.dtype).min, output.quantization
    # Some files say 1/255, which is the same to within a step.
    if found.zero_point == lowest and math.isclose(found.scale, 1 / 256, rel_tol=1 / 250):
        return None
    return f"its output needs scale 1/256 and zero point {lowest}, not {found}"


@implements(ops.Softmax, types=FLOAT32 | Q8, reject=reject)
def softmax(node: NodeOf[ops.Softmax], logits: Array) -> Array:
    if logits.size == 0:
        return logits
    if node.output.is_quantized:
        return _quantized(node, logits.astype(np.int64))
    powers = np.exp((logits.astype(np.float64) - logits.max(-1, keepdims=True)) * node.op.beta)
    return np.asarray(powers / powers.sum(-1, keepdims=True), np.float32)


def _quantized(node: NodeOf[ops.Softmax], logits: Array) -> Array:
    one = 2 ** (31 - _DIFFERENCE_BITS)
    to_q5 = Multiplier.nearest(
        min(node.op.beta * node.inputs[0].quantization.scale * one, INT32_MAX)
    )
    radius = math.floor((2**_DIFFERENCE_BITS - 1) * one / 2 ** int(to_q5.exponent))
    differences = logits - logits.max(-1, keepdims=True)
    powers = _exp_of_negative(to_q5.times(np.maximum(differences, -radius)))
    powers[differences < -radius] = 0

    sums = shift_right(powers, _SUM_BITS).sum(-1, keepdims=True)
    length = np.frexp(sums)[1].astype(np.int64)  # sums = 2**(length - 1) * (1 + fraction)
    reciprocals = _one_over_one_plus((sums << 32 >> length) - 2**31)
    steps = shift_right(high_product(reciprocals, powers), length + _SUM_BITS - 9)
    limits = np.iinfo(node.output.dtype)
    return np.asarray(np.minimum(steps + limits.min, limits.max), node.output.dtype)


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(real * 2.0 ** (31 - integer_bits))


def _exp_of_negative(x: Array) -> Array:
    """Q5 to Q0: a series on what is left within a quarter, times a constant for each higher bit."""
    quarter = _fixed(1 / 4, _DIFFERENCE_BITS)
    rest = (x & (quarter - 1)) - quarter
    t = (rest << _DIFFERENCE_BITS) + _fixed(1 / 8)  # the series is about -1/8
    t2 = high_product(t, t)
    t3, t4 = high_product(t2, t), high_product(t2, t2)
    higher_terms = shift_right(high_product(shift_right(t4, 2) + t3, _fixed(1 / 3)) + t2, 1)
    center = _fixed(math.exp(-1 / 8))
    result = center + high_product(center, t + higher_terms)
    for bit in range(_DIFFERENCE_BITS + 2):
        factor = _fixed(math.exp(-(2**bit) / 4))
        result = np.where((rest - x) & (quarter << bit), high_product(result, factor), result)
    return np.where(x == 0, INT32_MAX, result)


def _one_over_one_plus(x: Array) -> Array:
    """Q0 to Q0, by three Newton steps in Q2."""
    half = (x + INT32_MAX + 1) >> 1
    estimate = _fixed(48 / 17, 2) + high_product(half, _fixed(-32 / 17, 2))
    for _ in range(3):
        error = _fixed(1, 2) - high_product(half, estimate)
        estimate = estimate + (high_product(estimate, error) << 2)
    return np.asarray(np.minimum(estimate << 1, INT32_MAX))
