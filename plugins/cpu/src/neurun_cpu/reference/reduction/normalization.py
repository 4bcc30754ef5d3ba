"""Normalisation by sums of squares, and the check that all quantised normalisations share."""

import numpy as np

from neurun.ir import Array, NodeOf, Sweep, ops
from neurun.ir.fixed_functions import inverse_sqrt
from neurun.ir.fixed_point import centered, stored
from neurun_cpu.reference.checks import output_like_data
from neurun_cpu.reference.reduction.sliding import slide
from neurun_cpu.reference.registry import FLOAT32, Q8, implements


def foreign_coding(node: NodeOf[ops.Normalization]) -> str | None:
    """The format fixes a quantised output's scale and zero point, and the kernels rely on that."""
    if not node.output.is_quantized or node.op.has_its_coding(node):
        return None
    (steps, zero_point), found = node.op.coding(node), node.output.quantization
    return f"its output needs scale 1/{steps} and zero point {zero_point}, not {found}"


def foreign_output(node: NodeOf[ops.Normalization]) -> str | None:
    return output_like_data(node) or foreign_coding(node)


@implements(ops.L2Normalization, types=FLOAT32, reject=foreign_output)
def l2_normalize(node: NodeOf[ops.L2Normalization], data: Array) -> Array:
    norms = np.sqrt(np.square(data, dtype=np.float64).sum(-1, keepdims=True))
    units = data / np.maximum(norms, 1e-6)
    return np.asarray(np.clip(units, *node.op.activation.bounds(node.output)), np.float32)


@implements(ops.L2Normalization, types=Q8, reject=foreign_output)
def l2_normalize_quantized(node: NodeOf[ops.L2Normalization], data: Array) -> Array:
    steps = centered(data, node.data)
    inverse_norms = inverse_sqrt(np.square(steps).sum(-1, keepdims=True))
    if data.dtype == np.uint8:  # the two types take the 128 in different places, and round apart
        units = inverse_norms.times(128 * steps)
    else:
        units = inverse_norms._replace(exponent=inverse_norms.exponent + 7).times(steps)
    return stored(units, node.output, node.op.activation)


@implements(ops.LocalResponseNormalization, types=FLOAT32, reject=output_like_data)
def local_response(node: NodeOf[ops.LocalResponseNormalization], data: Array) -> Array:
    op, length = node.op, data.shape[-1]
    neighbours = Sweep(length, 2 * op.radius + 1, 1, 1, op.radius, op.radius, length)
    sums = slide(ops.Reducer.ADD, np.square(data), {data.ndim - 1: neighbours})
    return np.asarray(data * (op.bias + op.alpha * sums) ** -op.beta)
