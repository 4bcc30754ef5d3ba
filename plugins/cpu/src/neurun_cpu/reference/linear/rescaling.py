"""From a layer's integer sums to steps of its output. LiteRT's ops round in several ways."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from neurun.ir import Array, Node, ops, round_half_away
from neurun.ir.fixed_point import Multiplier
from neurun_cpu.reference.registry import per_node

Rescaling: TypeAlias = Callable[[Array], Array]

_INT32_TYPE = 2


@per_node
def rescaling(node: Node) -> Rescaling:
    op, data, weights = node.op, node.data, node.inputs[1]
    output_scale = node.outputs[0].quantization.scale
    units = sum_scales(node)
    if weights.quantization.blocks or (
        isinstance(op, ops.FullyConnected) and weights.dtype != np.int16 and not op.weights_format
    ):
        return lambda sums: round_half_away(sums * (units / output_scale))
    multiplier = Multiplier.nearest(units / output_scale)
    if data.dtype == np.int16 and not _has_int32_sums(node):
        return multiplier.times_wide
    return lambda sums: multiplier.times(sums.astype(np.int64))


def sum_scales(node: Node) -> Array:
    """The real value of one unit of each channel's sum."""
    return np.multiply(node.data.quantization.scale, weight_scales(node), dtype=np.float64)


def weight_scales(node: Node) -> Array:
    """Blocks have had their scales applied by the time that there are sums."""
    quantization = node.inputs[1].quantization
    return np.ones(1, np.float32) if quantization.blocks else quantization.arrays[0]


def _has_int32_sums(node: Node) -> bool:
    if not isinstance(node.op, ops.Conv2D | ops.TransposeConv):
        return False
    bias = ops.bias_of(node)
    return bias.dtype == np.int32 if bias else node.op.quantized_bias_type == _INT32_TYPE
