"""Softmax and its logarithm, on floats and on 8 bits. Qm means m integer bits in an int32."""

import math

import numpy as np

from neurun.ir import Array, NodeOf, ops
from neurun.ir.fixed_functions import (
    bit_length,
    fixed,
    one_over_one_plus,
    product,
    reciprocal,
    saturated,
)
from neurun.ir.fixed_point import shift_right, stored
from neurun.ir.fixed_tables import DIFFERENCE_BITS, SUM_BITS, SoftmaxTables, softmax_tables
from neurun_cpu.reference.checks import one_scale_each, output_like_data
from neurun_cpu.reference.reduction.normalization import foreign_coding, foreign_output
from neurun_cpu.reference.registry import FLOAT32, Q8, implements, per_node


@implements(ops.Softmax, types=FLOAT32 | {"float16"}, reject=output_like_data)
def softmax(node: NodeOf[ops.Softmax], logits: Array) -> Array:
    powers = np.exp(_from_peak(logits, node.op.beta))
    return np.asarray(powers / powers.sum(-1, keepdims=True), logits.dtype)


@implements(ops.LogSoftmax, types=FLOAT32, reject=output_like_data)
def log_softmax(node: NodeOf[ops.LogSoftmax], logits: Array) -> Array:
    differences = _from_peak(logits)
    return np.asarray(differences - np.log(np.exp(differences).sum(-1, keepdims=True)), np.float32)


def _from_peak(logits: Array, beta: float = 1) -> Array:
    scaled = np.multiply(logits, beta, dtype=np.float64)
    return np.asarray(scaled - scaled.max(-1, keepdims=True, initial=-np.inf))


def gaps_below_peak(logits: Array) -> Array:
    """How many steps each quantised value is below the highest of its row."""
    peaks = logits.max(-1, keepdims=True, initial=np.iinfo(logits.dtype).min)
    return np.asarray(np.subtract(peaks, logits, dtype=np.int64))


def _reject_8_bits(node: NodeOf[ops.Softmax]) -> str | None:
    if node.output.dtype == np.int16:
        return one_scale_each(node, node.data, node.output) or foreign_coding(node)
    return foreign_output(node)


@implements(ops.Softmax, types=Q8, reject=_reject_8_bits)
def softmax_8_bits(node: NodeOf[ops.Softmax], logits: Array) -> Array:
    powers = _tables(node).powers[gaps_below_peak(logits)]
    sums, sum_bits = _sums(powers)
    mantissas, exponents = reciprocal(sums)
    excess_bits = sum_bits - exponents - 8 * node.output.dtype.itemsize
    return stored(shift_right(product(mantissas, powers), excess_bits), node.output)


@implements(ops.LogSoftmax, types=Q8, reject=foreign_output)
def log_softmax_8_bits(node: NodeOf[ops.LogSoftmax], logits: Array) -> Array:
    tables, gaps = _tables(node), gaps_below_peak(logits)
    results = tables.differences[gaps] - _log(*_sums(tables.powers[gaps]))
    return stored(shift_right(results, 31 - DIFFERENCE_BITS - 4), node.output)


@per_node
def _tables(node: NodeOf[ops.Normalization]) -> SoftmaxTables:
    beta = node.op.beta if isinstance(node.op, ops.Softmax) else 1
    return softmax_tables(beta * node.data.quantization.scale)


def _sums(powers: Array) -> tuple[Array, Array]:
    """Each row's sum and its integer bits: 12, or more where the format's Q12 would overflow."""
    sums = shift_right(powers, SUM_BITS).sum(-1, keepdims=True)
    overflow = np.maximum(bit_length(sums) - 31, 0)
    return sums >> overflow, SUM_BITS + overflow


def _log(x: Array, integer_bits: Array) -> Array:
    """To Q5: whole half-octaves, and a rational function of what is left."""
    root, center = fixed(math.sqrt(1 / 2)), fixed(2**-0.25)
    length, lower_length = bit_length(x), bit_length(product(x, root))
    rest = np.minimum(
        saturated(product(x << 31 >> length, root) << 1), saturated(x << 31 >> lower_length)
    )
    quarter_octaves = np.maximum(4 * length - 3, 4 * lower_length - 1) - 4 * (31 - integer_bits)
    half_sum, q = (rest + center + 1) >> 1, 2 * (rest - center)
    q2, k = product(q, q), 2**0.25
    numerator = product(q, rest) + product(product(q, q2), fixed(11 / 240 * k))
    denominator = product(half_sum, fixed(2 / k - k) + q + product(fixed(k / 20), q2))
    scale = one_over_one_plus(denominator + product(fixed(k / 4), q))
    whole = product(quarter_octaves * fixed(1 / 4, 6), fixed(math.log(2)))
    return saturated((whole + product(shift_right(numerator, 6), scale)) << 1)
