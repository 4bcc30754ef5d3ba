"""Quantised mathematical functions."""

import numpy as np

from neurun.ir import Array, Node, NodeOf, ops
from neurun.ir.fixed_functions import inverse_sqrt
from neurun.ir.fixed_point import INT32_MAX, Multiplier
from neurun_cpu.reference.elementwise.tables import (
    real_function,
    sampled,
    scale32,
    symmetric_if_wide,
    tabulates,
)
from neurun_cpu.reference.registry import Q8, Q16, QUANTIZED

_ROOT_BITS = 20  # of fraction in an inverse root


@tabulates(ops.Exp, ops.Gelu, types=QUANTIZED, reject=symmetric_if_wide)
@tabulates(ops.Elu, ops.Logistic, ops.Tanh, types=Q8)
def by_formula(node: NodeOf[ops.Elementwise], steps: Array) -> Array:
    return sampled(real_function(node), node, steps)


@tabulates(ops.Log, types=QUANTIZED, reject=symmetric_if_wide)
def log(node: NodeOf[ops.Log], steps: Array) -> Array:
    lowest = np.iinfo(node.output.dtype).min - node.output.quantization.zero_point
    return _on_positive(node, steps, otherwise=lowest)


@tabulates(ops.Rsqrt, types=Q16, reject=symmetric_if_wide)
def wide_rsqrt(node: NodeOf[ops.Rsqrt], steps: Array) -> Array:
    return _on_positive(node, steps, otherwise=32767)


def _on_positive(node: NodeOf[ops.Elementwise], steps: Array, otherwise: int) -> Array:
    function, limit = real_function(node), scale32(node.output) * otherwise
    return sampled(lambda x: np.where(x > 0, function(x), limit), node, steps)


@tabulates(ops.Rsqrt, types=Q8)
def rsqrt(node: Node, steps: Array) -> Array:
    mantissas, exponents = inverse_sqrt(steps)
    roots = Multiplier(mantissas, exponents + _ROOT_BITS).times(np.ones_like(steps))
    divisor = float(np.sqrt(scale32(node.data)) * scale32(node.output))
    return np.where(steps > 0, Multiplier.nearest(2**-_ROOT_BITS / divisor).times(roots), INT32_MAX)


@tabulates(ops.Sqrt, types=QUANTIZED)
def sqrt(node: Node, steps: Array) -> Array:
    """Rounds down, as LiteRT does."""
    reals = np.maximum(steps, 0).astype(np.float32) * scale32(node.data)
    return np.asarray(np.floor(np.sqrt(reals) / scale32(node.output)))
