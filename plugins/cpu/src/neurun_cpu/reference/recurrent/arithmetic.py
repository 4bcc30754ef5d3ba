"""The layers from which cells are built. Each takes several weights, and joins their results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from neurun.ir import Activation, Array, NodeOf, Op, Operand, ops
from neurun.ir.fixed_point import Multiplier
from neurun_cpu.reference.hybrid import hybrid_matmul, quantize_rows, signed
from neurun_cpu.reference.products import product

Layer: TypeAlias = Callable[[Array], Array]
OpT = TypeVar("OpT", bound=Op)


def with_values(node: NodeOf[OpT], inputs: Sequence[Array | None]) -> NodeOf[OpT]:
    """The node with its inputs as constants, to build layers from weights that a run computes."""
    pairs = zip(node.inputs, inputs, strict=True)
    return replace(node, inputs=tuple(x if x.is_constant else Operand(x.info, v) for x, v in pairs))


def joined(operands: Sequence[Operand]) -> Array:
    return np.concatenate([operand.constant for operand in operands])


def value_or_zero(bias: Operand | None) -> Array | int:
    return bias.constant if bias else 0


def real(weights: Operand) -> Array:
    """The values of weights that a dynamic-range op applies in float."""
    values = weights.constant
    return signed(values) * ops.scale_of(weights) if weights.is_quantized else values


def float_layer(weights: Sequence[Operand], asymmetric: bool) -> Layer:
    """Quantised weights make it a dynamic-range product. A vector is a diagonal matrix."""
    if any(len(x.shape) == 1 for x in weights):
        parts = [
            partial(np.multiply, x.constant) if len(x.shape) == 1 else float_layer([x], asymmetric)
            for x in weights
        ]
        return lambda rows: np.concatenate([part(rows) for part in parts], axis=-1)
    matrix = joined(weights)
    if not weights[0].is_quantized:
        return lambda rows: rows @ matrix.T
    scales = np.repeat([x.quantization.scale for x in weights], weights[0].shape[0])
    return lambda rows: hybrid_matmul(quantize_rows(rows, asymmetric), matrix, scales)


def integer_layer(
    weights: Sequence[Operand],
    zero_point: int,
    factors: ArrayLike,
    bias: Array | int = 0,
    times: Callable[[Multiplier, Array], Array] = Multiplier.times,
) -> Layer:
    """Rescales the sums by a factor for each of the weights, and leaves them unsaturated."""
    matrix = joined(weights)
    multiplier = Multiplier.nearest(np.repeat(factors, weights[0].shape[0]))

    def layer(rows: Array) -> Array:
        exact = np.float32 if rows.itemsize == 1 else np.float64
        steps = np.subtract(rows, zero_point, dtype=exact)
        return times(multiplier, product(steps, matrix).astype(np.int64) + bias)

    return layer


def logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def activated(x: Array, activation: ops.CellActivation) -> Array:
    if activation is ops.CellActivation.TANH:
        return np.asarray(np.tanh(x))
    if activation is ops.CellActivation.SIGN_BIT:
        return np.asarray(np.signbit(x), x.dtype)
    low, high = Activation[activation.name].value
    return np.asarray(x.clip(low, high))


def clipped(x: Array, limit: float) -> Array:
    """A limit of 0 is none."""
    return np.asarray(x.clip(-limit, limit)) if limit > 0 else x
