"""Cells with float state. Their weights are float, or 8-bit for dynamic range."""

import numpy as np

from neurun.ir import Array, NodeOf, ops
from neurun_cpu.reference.recurrent.arithmetic import (
    activated,
    clipped,
    float_layer,
    joined,
    logistic,
    real,
    value_or_zero,
)
from neurun_cpu.reference.recurrent.cells import Cell, LSTMCell


class FloatCell(Cell):
    """Adds up each gate in LiteRT's order: bias, data, auxiliary input, last output."""

    def __init__(self, node: NodeOf[ops.Swept], direction: ops.Direction) -> None:
        gates, asymmetric = direction.gates.values(), node.op.asymmetric_quantize_inputs
        aux = [gate.aux for gate in gates if gate.aux]
        self._activation = node.op.fused_activation_function
        self._bias = 0 if direction.normalizes else joined([gate.bias for gate in gates])
        self._data = float_layer([gate.weights for gate in gates], asymmetric)
        self._aux = float_layer(aux, asymmetric) if aux else None
        self._recurrent = float_layer([gate.recurrent for gate in gates], asymmetric)

    def from_data(self, data: Array, aux: Array | None) -> Array:
        sums = self._bias + self._data(data)
        return sums + self._aux(aux) if self._aux and aux is not None else sums

    def sums(self, from_data: Array, output: Array) -> Array:
        return np.asarray(from_data + self._recurrent(output))


class FloatRNN(FloatCell):
    def step(self, from_data: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        return (activated(self.sums(from_data, state[0]), self._activation),)


class FloatLSTM(FloatCell, LSTMCell):
    one = 1

    def __init__(self, node: NodeOf[ops.SweptLSTM], direction: ops.Direction) -> None:
        FloatCell.__init__(self, node, direction)
        LSTMCell.__init__(self, direction)
        self._op, self._direction = node.op, direction
        self._peepholes = {n: real(g.peephole) for n, g in direction.gates.items() if g.peephole}
        weights, asymmetric = direction.projection, node.op.asymmetric_quantize_inputs
        self._projection = float_layer([weights], asymmetric) if weights else None

    def gate(self, name: str, sums: Array, memory: Array) -> Array:
        gate = self._direction.gates[name]
        if gate.peephole:
            sums = sums + self._peepholes[name] * memory
        if gate.norm:
            sums = _normalized(sums) * gate.norm.constant + gate.bias.constant
        return activated(sums, self._activation) if name == "cell" else logistic(sums)

    def updated(self, memory: Array, kept: Array, news: Array, admitted: Array) -> Array:
        return clipped(memory * kept + news * admitted, self._op.cell_clip)

    def emitted(self, memory: Array, shown: Array) -> Array:
        hidden: Array = activated(memory, self._activation) * shown
        if self._projection is None:
            return hidden
        bias = value_or_zero(self._direction.projection_bias)
        return clipped(self._projection(hidden) + bias, self._op.proj_clip)


def _normalized(x: Array) -> Array:
    centered = x - x.mean(axis=-1, keepdims=True)
    variance = np.square(centered).mean(axis=-1, keepdims=True)
    return np.asarray(centered * (1 / np.sqrt(variance + 1e-8)))
