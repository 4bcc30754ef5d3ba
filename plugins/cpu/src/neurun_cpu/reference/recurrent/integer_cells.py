"""LSTM cells with int8 data, weights and output, and a cell state of 16 bits. Gates are Q0."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from neurun.ir import Array, NodeOf, Operand, ops
from neurun_cpu.reference.fixed_functions import inverse_sqrt, logistic, saturated, tanh
from neurun_cpu.reference.fixed_point import Multiplier, shift_right
from neurun_cpu.reference.recurrent.arithmetic import (
    Layer,
    clipped,
    integer_layer,
    joined,
    scale_of,
    value_or_zero,
)
from neurun_cpu.reference.recurrent.cells import LSTMCell


def integer_bits(memory: Operand) -> float:
    """Of a cell state: a whole number, if the scale is a power of two."""
    return 15 + math.log2(memory.quantization.scale)


@cache
def table(function: Callable[[Array, int], Array], integer_bits: int) -> Array:
    """For all words of 16 bits. The negative ones index it from its end."""
    words = np.arange(1 << 16).astype(np.int16)
    return function(words, integer_bits).astype(np.int32)


class IntegerLSTM(LSTMCell):
    """As in LiteRT, the activation is tanh, whichever the file names."""

    one = 2**15 - 1

    def __init__(self, node: NodeOf[ops.SweptLSTM], direction: ops.Direction) -> None:
        super().__init__(direction)
        self._direction, (self._output, memory) = direction, direction.state
        self._bits = round(integer_bits(memory))
        self._cell_clip = _steps(node.op.cell_clip, memory)
        self._proj_clip = _steps(node.op.proj_clip, node.outputs[0])

    def updated(self, memory: Array, kept: Array, news: Array, admitted: Array) -> Array:
        total = shift_right(memory * kept, 15) + shift_right(news * admitted, 15 + self._bits)
        return clipped(saturated(total, 16), self._cell_clip).astype(np.int16)

    def _products(
        self, data_scales: Sequence[float], recurrent_scales: Sequence[float], bias: Array | int
    ) -> tuple[Layer, Layer]:
        """Of the data and of the last output, which give their results each gate's scale."""

        def layer(
            x: Operand, weights: list[Operand], to: Sequence[float], bias: Array | int
        ) -> Layer:
            factors = [scale_of(w) * scale_of(x) / s for w, s in zip(weights, to, strict=True)]
            return integer_layer(weights, x.quantization.zero_point, factors, bias)

        data, gates = self._direction.data, self._direction.gates.values()
        return (
            layer(data, [gate.weights for gate in gates], data_scales, bias),
            layer(self._output, [gate.recurrent for gate in gates], recurrent_scales, 0),
        )

    def _stored(self, projected: Array) -> Array:
        """The clip applies to the stored values, whatever their zero point."""
        values = saturated(projected + self._output.quantization.zero_point, 8)
        return clipped(values, self._proj_clip).astype(np.int8)


class WideLSTM(IntegerLSTM):
    """The usual form, "8x8_16": products are summed in 16 bits, as Q3 unless normalised."""

    def __init__(self, node: NodeOf[ops.SweptLSTM], direction: ops.Direction) -> None:
        super().__init__(node, direction)
        gates, inner = direction.gates, node.op.inner_quantizations()
        scales = {name: inner[name].scale if direction.normalizes else 2**-12 for name in gates}
        bias = 0 if direction.normalizes else joined([gate.bias for gate in gates.values()])
        self._data, self._recurrent = self._products([*scales.values()], [*scales.values()], bias)
        self._peepholes = {
            name: Multiplier.nearest(2.0 ** (self._bits - 15) * scale_of(g.peephole) / scales[name])
            for name, g in gates.items()
            if g.peephole
        }
        self._norms = {name: _layer_norm(g.norm, g.bias) for name, g in gates.items() if g.norm}
        hidden = inner["hidden"]
        self._hidden = Multiplier.nearest(np.float32(2**-30 / hidden.scale))
        # Before a projection, LiteRT negates the zero point, which moves only the saturation.
        self._hidden_zero = -hidden.zero_point if direction.projection else hidden.zero_point
        self._projection = None
        if weights := direction.projection:
            factor = scale_of(weights) * hidden.scale / scale_of(self._output)
            bias = value_or_zero(direction.projection_bias)
            self._projection = integer_layer([weights], self._hidden_zero, factor, bias)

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


def _steps(clip: float, operand: Operand) -> int:
    return int(np.minimum(clip / scale_of(operand), np.iinfo(operand.dtype).max))


def _layer_norm(gains: Operand, bias: Operand) -> Layer:
    """To Q3, by way of 10 fractional bits."""
    (units,), scale = gains.shape, scale_of(gains)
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
