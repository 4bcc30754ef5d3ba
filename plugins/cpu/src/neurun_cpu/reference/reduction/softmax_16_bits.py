"""Softmax on 16 bits, where the exponential and the reciprocal are interpolated in tables."""

from collections.abc import Callable

import numpy as np

from neurun.ir import Array, NodeOf, ops, round_half_away
from neurun_cpu.reference.fixed_functions import bit_length, saturated
from neurun_cpu.reference.fixed_point import Multiplier
from neurun_cpu.reference.reduction.normalization import foreign_output
from neurun_cpu.reference.reduction.softmax import gaps_below_peak
from neurun_cpu.reference.registry import Q16, implements


def _table(function: Callable[[Array], Array], low: float, high: float) -> Array:
    samples = function(np.linspace(low, high, 1025)) * 2**15
    knots, middles = round_half_away(samples[::2]), round_half_away(samples[1::2])
    errors = round_half_away((samples[2::2] + knots[:-1]) / 2) - middles
    return saturated(knots - np.append(round_half_away(errors / 2), 0), 16).astype(np.int64)


def _looked_up(table: Array, x: Array) -> Array:
    index = 256 + (x >> 7)
    return np.asarray(table[index] + (((table[index + 1] - table[index]) * (x & 127) + 64) >> 7))


_REACH = 10  # the exponential of anything lower is less than two steps
_EXP = _table(np.exp, -_REACH, 0)
_RECIPROCAL = _table(np.reciprocal, 1, 2)


@implements(ops.Softmax, types=Q16, reject=foreign_output)
def softmax_16_bits(node: NodeOf[ops.Softmax], logits: Array) -> Array:
    rate = float(np.float32(node.data.quantization.scale * node.op.beta))
    differences = Multiplier.nearest(rate / (_REACH / 65535)).times(-gaps_below_peak(logits))
    powers = _looked_up(_EXP, saturated(differences + 32767, 16))
    sums = powers.sum(-1, keepdims=True)
    length = bit_length(sums)
    leading = ((sums << 31 >> length) + 2**13) >> 14  # 1 to 2, in steps of 2**-16
    reciprocals = _looked_up(_RECIPROCAL, saturated(leading - 3 * 2**15, 16))
    return saturated((powers * reciprocals + (1 << length >> 2)) >> (length - 1), 16).astype(
        np.int16
    )
