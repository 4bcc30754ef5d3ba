"""Runs a cell along a sequence: every RNN and LSTM op, in each arithmetic."""

from typing import Any

import numpy as np

from neurun.ir import Array, NodeOf, Operand, ops
from neurun_cpu.reference.recurrent.arithmetic import with_values
from neurun_cpu.reference.recurrent.cells import Cell
from neurun_cpu.reference.recurrent.float_cells import FloatLSTM, FloatRNN
from neurun_cpu.reference.recurrent.integer_cells import WideLSTM
from neurun_cpu.reference.recurrent.narrow_cell import NarrowLSTM
from neurun_cpu.reference.recurrent.support import reject_float, reject_integer
from neurun_cpu.reference.registry import FLOAT32, HYBRID, implements, per_node

_RNNS = (ops.RNN, ops.UnidirectionalSequenceRNN, ops.BidirectionalSequenceRNN)
_ONE_WAY_LSTMS = (ops.LSTM, ops.UnidirectionalSequenceLSTM)


@implements(*_ONE_WAY_LSTMS, types={"qint8"}, reject=reject_integer)
@implements(
    *_RNNS,
    *_ONE_WAY_LSTMS,
    ops.BidirectionalSequenceLSTM,
    types=FLOAT32 | HYBRID,
    reject=reject_float,
)
def swept(node: NodeOf[ops.Swept], *inputs: Array) -> tuple[Array, ...]:
    values = dict(zip(node.inputs, inputs, strict=True))
    outputs: list[Array] = []
    state: list[Array] = []
    cells = _constant_cells(node) or _cells(with_values(node, inputs))
    for backwards, (direction, cell) in enumerate(zip(_directions(node), cells, strict=True)):
        output, last = _sweep(node, direction, cell, values, bool(backwards))
        outputs.append(output)
        state += last
    return *([np.concatenate(outputs, -1)] if node.op.merge_outputs else outputs), *state


def _sweep(
    node: NodeOf[ops.Swept],
    direction: ops.Direction,
    cell: Cell,
    values: dict[Operand, Array],
    backwards: bool,
) -> tuple[Array, list[Array]]:
    def rows(x: Operand) -> Array:
        return values[x].reshape(-1, x.shape[-1])

    def steps(x: Array) -> Array:
        """A view of rows as [time, batch, ...], in the order of the sweep."""
        x = x.reshape(*node.data.shape[:-1], x.shape[-1])
        x = x[None] if x.ndim == 2 else x if node.op.time_major else x.swapaxes(0, 1)
        return x[::-1] if backwards else x

    from_data = cell.from_data(rows(direction.data), rows(direction.aux) if direction.aux else None)
    sizes = zip(direction.state, (direction.width, direction.units), strict=False)
    state = tuple(values[x].reshape(-1, size) for x, size in sizes)
    output = np.empty((*node.data.shape[:-1], direction.width), node.data.dtype)
    for step, result in zip(steps(from_data), steps(output), strict=True):
        state = cell.step(step, state)
        result[...] = state[0]
    return output, [x.reshape(old.shape) for x, old in zip(state, direction.state, strict=True)]


@per_node
def _directions(node: NodeOf[ops.Swept]) -> list[ops.Direction]:
    return node.op.directions(node)


@per_node
def _constant_cells(node: NodeOf[ops.Swept]) -> list[Cell] | None:
    constant = all(x.is_constant for direction in _directions(node) for x in direction.parameters)
    return _cells(node) if constant else None


def _cells(node: NodeOf[Any]) -> list[Cell]:
    directions = node.op.directions(node)
    if not isinstance(node.op, ops.SweptLSTM):
        return [FloatRNN(node, direction) for direction in directions]
    integer = NarrowLSTM if node.op.has_narrow_products else WideLSTM
    kind = integer if node.data.is_quantized else FloatLSTM
    return [kind(node, direction) for direction in directions]
