"""LSTM cells with int8 data, weights and output, and a cell state of 16 bits. Gates are Q0."""

from collections.abc import Sequence

import numpy as np

from neurun.ir import Array, NodeOf, Operand, ops
from neurun.ir.fixed_functions import inverse_sqrt, logistic, saturated, table, tanh
from neurun.ir.fixed_point import Multiplier, shift_right
from neurun_cpu.reference.recurrent.arithmetic import (
    Layer,
    clipped,
    integer_layer,
    joined,
    value_or_zero,
)
from neurun_cpu.reference.recurrent.cells import LSTMCell


class IntegerLSTM(LSTMCell):
    """As in LiteRT, the activation is tanh, whichever the file names."""

    one = 2**15 - 1

    def __init__(self, scales: ops.LSTMScales, direction: ops.Direction) -> None:
        super().__init__(direction)
        self._scales, self._direction, self._output = scales, direction, direction.state[0]
        self._bits = scales.bits

    def updated(self, memory: Array, kept: Array, news: Array, admitted: Array) -> Array:
        total = shift_right(memory * kept, 15) + shift_right(news * admitted, 15 + self._bits)
        return clipped(saturated(total, 16), self._scales.cell_clip).astype(np.int16)

    def _products(
        self, data_scales: Sequence[float], recurrent_scales: Sequence[float], bias: Array | int
    ) -> tuple[Layer, Layer]:
        """Of the data and of the last output, which give their results each gate's scale."""
        data, gates = self._direction.data, self._direction.gates.values()
        return (
            integer_layer(
                [gate.weights for gate in gates],
                data.quantization.zero_point,
                self._scales.data_factors(data_scales),
                bias,
            ),
            integer_layer(
                [gate.recurrent for gate in gates],
                self._output.quantization.zero_point,
                self._scales.recurrent_factors(recurrent_scales),
            ),
        )

    def _stored(self, projected: Array) -> Array:
        """The clip applies to the stored values, whatever their zero point."""
        values = saturated(projected + self._output.quantization.zero_point, 8)
        return clipped(values, self._scales.proj_clip).astype(np.int8)


class WideLSTM(IntegerLSTM):
    """The usual form, "8x8_16": products are summed in 16 bits, as Q3 unless normalised."""

    def __init__(self, node: NodeOf[ops.SweptLSTM], direction: ops.Direction) -> None:
        scales, gates = ops.WideScales(node), direction.gates
        super().__init__(scales, direction)
        bias = 0 if direction.normalizes else joined([gate.bias for gate in gates.values()])
        self._data, self._recurrent = self._products(scales.sums, scales.sums, bias)
        self._peepholes = {name: Multiplier.nearest(x) for name, x in scales.peepholes.items()}
        self._norms = {name: _layer_norm(g.norm, g.bias) for name, g in gates.items() if g.norm}
        self._hidden, self._hidden_zero = Multiplier.nearest(scales.hidden), scales.hidden_zero
        self._projection = None
        if weights := direction.projection:
            bias = value_or_zero(direction.projection_bias)
            self._projection = integer_layer([weights], self._hidden_zero, scales.projection, bias)

    def from_data(self, data: Array, aux: Array | None) -> Array:
        return saturated(self._data(data), 16)

    def sums(self, from_data: Array, output: Array) -> Array:
        return saturated(from_data + self._recurrent(output), 16)

    def gate(self, name: str, sums: Array, memory: Array) -> Array:
        if peephole := self._direction.gates[name].peephole:
            products = np.multiply(peephole.constant, memory, dtype=np.int64)
            sums = saturated(sums + self._peepholes[name].times(products), 16)
        if name in self._norms:
            sums = self._norms[name](sums)
        return np.asarray(table(tanh if name == "cell" else logistic, 3)[sums])

    def emitted(self, memory: Array, shown: Array) -> Array:
        products = np.multiply(table(tanh, self._bits)[memory], shown, dtype=np.int64)
        hidden = saturated(self._hidden.times(products) + self._hidden_zero, 8).astype(np.int8)
        return self._stored(self._projection(hidden)) if self._projection else hidden


def _layer_norm(gains: Operand, bias: Operand) -> Layer:
    """To Q3, by way of 10 fractional bits."""
    (units,), scale = gains.shape, ops.scale_of(gains)
    least_variance = max(1, int(np.minimum(10000 * scale, 2**30)))
    multiplier = Multiplier.nearest(scale * 2**12)

    def layer(x: Array) -> Array:
        total = x.sum(axis=-1, keepdims=True)
        mean = np.sign(total) * ((np.abs(total) << 10) // units)
        variance = (np.square(x).sum(axis=-1, keepdims=True) * (2**20 // units) - mean**2) >> 20
        inverse = inverse_sqrt(np.where(variance < 1, least_variance, variance))
        weighted = inverse.times((x << 10) - mean) * gains.constant + bias.constant
        return saturated(multiplier.times(shift_right(weighted, 10)), 16)

    return layer
