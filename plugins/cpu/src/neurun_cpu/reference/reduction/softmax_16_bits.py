"""Softmax on 16 bits, where the exponential and the reciprocal are interpolated in tables."""

import numpy as np

from neurun.ir import Array, NodeOf, ops
from neurun.ir.fixed_functions import bit_length, saturated
from neurun.ir.fixed_tables import wide_powers, wide_reciprocals
from neurun_cpu.reference.reduction.normalization import foreign_output
from neurun_cpu.reference.reduction.softmax import gaps_below_peak
from neurun_cpu.reference.registry import Q16, implements


@implements(ops.Softmax, types=Q16, reject=foreign_output)
def softmax_16_bits(node: NodeOf[ops.Softmax], logits: Array) -> Array:
    powers = wide_powers(node.data.quantization.scale * node.op.beta, gaps_below_peak(logits))
    sums = powers.sum(-1, keepdims=True)
    length = bit_length(sums)
    leading = ((sums << 31 >> length) + 2**13) >> 14  # 1 to 2, in steps of 2**-16
    reciprocals = wide_reciprocals(saturated(leading - 3 * 2**15, 16))
    return saturated((powers * reciprocals + (1 << length >> 2)) >> (length - 1), 16).astype(
        np.int16
    )
