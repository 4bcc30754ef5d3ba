"""Rules for the ops that carry state from one time step to the next."""

import math
from collections.abc import Sequence

import numpy as np

from neurun.ir import NodeOf, Operand, ops
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels.lstm import Recurrence, Weights, lstm
from neurun_opencl.kernels.svdf import svdf
from neurun_opencl.lowering.limits import (
    MOST_ELEMENTS,
    have_type,
    reject_unless_constant,
    wrong_types,
)
from neurun_opencl.lowering.matrices import data_products, derived
from neurun_opencl.lowering.schedule import Schedule

_MOST_UNITS = 2**16  # so that a sum of products of 8-bit numbers fits an int


def reject_lstm(node: NodeOf[ops.SweptLSTM]) -> str | None:
    (direction,) = node.op.directions(node)
    weights, recurrent, biases, _, peepholes, _ = zip(*direction.gates.values(), strict=True)
    if direction.normalizes or any(len(x.shape) == 1 for x in recurrent):
        return "it has no layer normalisation, and no diagonal recurrent weights"
    output, memory = direction.state
    narrow = [node.data, node.outputs[0], output, *weights, *recurrent, direction.projection]
    wide, biases = [memory, *peepholes], (*biases, direction.projection_bias)
    is_integer = (
        have_type("qint8", *narrow)
        and have_type("qint16", *wide)
        and all(x.dtype == np.int32 for x in biases if x)
    )
    if not (is_integer or have_type("float32", *narrow, *wide, *biases)):
        return wrong_types(node)
    if is_integer and (fault := ops.integer_lstm_fault(node)):  # "8x8_8" always normalises
        return fault
    if max(direction.units, direction.width) > _MOST_UNITS:
        return f"it takes at most {_MOST_UNITS} units"
    if math.prod(node.data.shape[:-1]) * 4 * direction.units > MOST_ELEMENTS:
        return "its gates would have over 2**30 elements"
    return reject_unless_constant("weights and biases", *direction.parameters)


def lower_lstm(schedule: Schedule, node: NodeOf[ops.SweptLSTM]) -> None:
    (direction,), batch = node.op.directions(node), node.op.batch(node)
    gates, coding = direction.gates.values(), direction.state[0].info.quantization

    def by_time(view: View, axis: int) -> View:
        """With [batch, time] in the place of the data's leading axes, which start at `axis`."""
        if node.op.data_rank == 2:
            return view.with_new_axes([axis + 1])
        order = [*range(axis), axis + 1, axis, *range(axis + 2, len(view.shape))]
        return view.transposed(order) if node.op.time_major else view

    def rows(state: Sequence[Operand]) -> list[View]:
        output, memory = (
            schedule.reshaped(schedule.view(x), (batch, x.info.size // batch)) for x in state
        )
        return [output, memory.as_integers]

    slabs = data_products(schedule, node, [gate.weights for gate in gates])
    recurrence = Recurrence(
        _weights(schedule, direction),
        by_time(slabs.split(len(slabs.shape) - 1, len(gates)), 1),
        rows(direction.state),
        rows(node.outputs[1:]),
        by_time(schedule.destination.recoded(coding), 0),
    )
    schedule.add(lstm(schedule.tuning, node, recurrence))


def _weights(schedule: Schedule, direction: ops.Direction) -> Weights:
    def stacked(*parts: Operand) -> View:
        """As stored, with the rows of each part along the last axis."""
        form = ("stacked", *parts[1:])
        return schedule.view(
            derived(schedule, parts[0], form, lambda: np.stack([x.constant.T for x in parts], -2))
        )

    def vector(operand: Operand) -> View:
        return stacked(operand).reshaped(operand.shape)

    gates, projection, bias = direction.gates, direction.projection, direction.projection_bias
    return Weights(
        list(gates),
        stacked(*(gate.recurrent for gate in gates.values())),
        stacked(*(gate.bias for gate in gates.values())),
        {name: vector(gate.peephole) for name, gate in gates.items() if gate.peephole},
        stacked(projection) if projection else None,
        vector(bias) if bias else None,
    )


def reject_svdf(node: NodeOf[ops.SVDF]) -> str | None:
    (data, features, times, _, state), bias = node.inputs, node.optional_input(3)
    fits = have_type("qint8", data, features, node.outputs[0]) and have_type("qint16", times, state)
    if not fits or (bias and bias.dtype != np.int32):
        return wrong_types(node)
    if node.op.fused_activation_function not in (ops.CellActivation.NONE, ops.CellActivation.RELU):
        return "its activation must be NONE or RELU"
    return reject_unless_constant("weights and bias", *node.inputs[1:4])


def lower_svdf(schedule: Schedule, node: NodeOf[ops.SVDF]) -> None:
    """As in LiteRT, RELU is left to the output's range."""
    (data, weights, times, _, state), bias = node.inputs, node.optional_input(3)
    features, shape = data_products(schedule, node, [weights]), (data.shape[0], *times.shape)
    states = [
        schedule.reshaped(schedule.view(x), shape).as_integers for x in (state, node.outputs[1])
    ]
    offsets = View.of_constant(bias.constant) if bias else None
    by_time = schedule.view(times).as_integers
    schedule.add(
        svdf(schedule.tuning, node, features, by_time, offsets, states, schedule.destination)
    )
