"""Softmax on 16 bits, where the exponential and the reciprocal are interpolated in tables."""

import numpy as np

from neurun.ir import Array, NodeOf, ops
from neurun.ir.fixed_functions import bit_length, saturated
from neurun.ir.fixed_point import Multiplier
from neurun_cpu.reference.elementwise.tables import interpolated, knots
from neurun_cpu.reference.reduction.normalization import foreign_output
from neurun_cpu.reference.reduction.softmax import gaps_below_peak
from neurun_cpu.reference.registry import Q16, implements

_REACH = 10  # the exponential of anything lower is less than two steps
_EXP = knots(np.exp, np.float64(-_REACH), 0.0, gain=2**15)
_RECIPROCAL = knots(np.reciprocal, np.float64(1), 2.0, gain=2**15)


@implements(ops.Softmax, types=Q16, reject=foreign_output)
def softmax_16_bits(node: NodeOf[ops.Softmax], logits: Array) -> Array:
    rate = float(np.float32(node.data.quantization.scale * node.op.beta))
    differences = Multiplier.nearest(rate / (_REACH / 65535)).times(-gaps_below_peak(logits))
    powers = interpolated(_EXP, saturated(differences + 32767, 16))
    sums = powers.sum(-1, keepdims=True)
    length = bit_length(sums)
    leading = ((sums << 31 >> length) + 2**13) >> 14  # 1 to 2, in steps of 2**-16
    reciprocals = interpolated(_RECIPROCAL, saturated(leading - 3 * 2**15, 16))
    return saturated((powers * reciprocals + (1 << length >> 2)) >> (length - 1), 16).astype(
        np.int16
    )
