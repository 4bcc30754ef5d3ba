"""SVDF: each filter makes a feature from the data, and weighs its latest features."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from neurun.ir import Array, NodeOf, ops
from neurun.ir.fixed_functions import saturated
from neurun.ir.fixed_point import Multiplier, stored
from neurun_cpu.reference.recurrent.arithmetic import (
    activated,
    float_layer,
    integer_layer,
    real,
    value_or_zero,
    with_values,
)
from neurun_cpu.reference.recurrent.support import float_types, typed
from neurun_cpu.reference.registry import FLOAT32, HYBRID, implements, per_node

Filter: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
"""From the data and the state, to the output and the next state."""


def _reject(node: NodeOf[ops.SVDF]) -> str | None:
    (data, features, times, _, state), bias = node.inputs, node.optional_input(3)
    if not data.is_quantized:
        return float_types(node, [features, times], [bias, state])
    memory = {"qint8" if state.type == "qint8" else "qint16": [times, state]}
    activation = node.op.fused_activation_function
    if activation not in (ops.CellActivation.NONE, ops.CellActivation.RELU):
        return f"an integer SVDF cannot have the activation {activation.name}"
    return typed(node, qint8=[data, features, node.outputs[0]], int32=[bias]) or typed(
        node, **memory
    )


@implements(ops.SVDF, types=FLOAT32 | HYBRID | {"qint8"}, reject=_reject)
def svdf(node: NodeOf[ops.SVDF], *inputs: Array) -> tuple[Array, Array]:
    run = _constant_filter(node) or _filter(with_values(node, inputs))
    return run(inputs[0], inputs[4])


@per_node
def _constant_filter(node: NodeOf[ops.SVDF]) -> Filter | None:
    return _filter(node) if all(x.is_constant for x in node.inputs[1:4]) else None


def _filter(node: NodeOf[ops.SVDF]) -> Filter:
    return _integer_filter(node) if node.data.is_quantized else _float_filter(node)


def _float_filter(node: NodeOf[ops.SVDF]) -> Filter:
    op, times, bias = node.op, real(node.inputs[2]), value_or_zero(node.optional_input(3))
    features = float_layer([node.inputs[1]], op.asymmetric_quantize_inputs)

    def run(data: Array, state: Array) -> tuple[Array, Array]:
        state = _pushed(state, features(data), times)
        return activated(
            _weighed(state, times, op.rank) + bias, op.fused_activation_function
        ), state

    return run


def _integer_filter(node: NodeOf[ops.SVDF]) -> Filter:
    """As in LiteRT, RELU is left to the output's range, which a converter starts at 0."""
    data, weights, times, _, memory = node.inputs
    output, rank, bias = node.outputs[0], node.op.rank, value_or_zero(node.optional_input(3))
    to_state, to_output = node.op.factors(node)
    features = integer_layer([weights], data.quantization.zero_point, to_state)
    multiplier = Multiplier.nearest(to_output)
    zero = memory.quantization.zero_point if memory.dtype == np.int8 else 0

    def run(data: Array, state: Array) -> tuple[Array, Array]:
        latest = saturated(features(data) + zero, 8 * state.itemsize).astype(state.dtype)
        state = _pushed(state, latest, times.constant)
        sums = _weighed(state.astype(np.int64) - zero, times.constant, rank) + bias
        wrapped = sums.astype(np.int32).astype(np.int64)  # as LiteRT's accumulator does
        return stored(multiplier.times(wrapped), output), state

    return run


def _pushed(state: Array, features: Array, times: Array) -> Array:
    """The state without each filter's oldest feature, and with its new one."""
    kept = state.reshape(-1, *times.shape)[..., 1:]
    return np.concatenate([kept, features[..., None]], axis=-1).reshape(state.shape)


def _weighed(state: Array, times: Array, rank: int) -> Array:
    per_unit = times.reshape(len(times) // rank, -1)
    return np.asarray(np.vecdot(state.reshape(-1, *per_unit.shape), per_unit))
