"""The "8x8_8" LSTM: products are kept in 8 bits, and the functions go through float32."""

import numpy as np

from neurun.ir import Array, NodeOf, Operand, ops, round_half_away
from neurun.ir.fixed_functions import saturated, table
from neurun.ir.fixed_point import Multiplier, shift_right
from neurun_cpu.reference.recurrent.arithmetic import (
    Layer,
    integer_layer,
    value_or_zero,
)
from neurun_cpu.reference.recurrent.integer_cells import IntegerLSTM


class NarrowLSTM(IntegerLSTM):
    """It has no input gate and no peepholes, and always normalises and projects."""

    def __init__(self, node: NodeOf[ops.SweptLSTM], direction: ops.Direction) -> None:
        super().__init__(ops.LSTMScales(node), direction)
        gates, inner = direction.gates, node.op.inner_quantizations()

        def through_8_bits(layer: Layer, part: str) -> Layer:
            codings = [(inner[f"{name} {part}"], inner[name]) for name in gates]
            zeros = np.repeat([product.zero_point for product, _ in codings], direction.units)
            factors = [np.float32(product.scale) / total.scale for product, total in codings]
            if part == "recurrent":
                factors[-1] *= 0  # LiteRT loses the output gate's, and is the only definition
            multiplier = Multiplier.nearest(np.repeat(factors, direction.units))
            return lambda rows: multiplier.times(saturated(layer(rows) + zeros, 8) - zeros)

        parts = ("data", "recurrent")
        data, recurrent = ([inner[f"{name} {part}"].scale for name in gates] for part in parts)
        self._data, self._recurrent = map(through_8_bits, self._products(data, recurrent, 0), parts)
        self._norms = {name: _layer_norm(g.norm, g.bias) for name, g in gates.items() if g.norm}
        (weights,), bias = filter(None, [direction.projection]), direction.projection_bias
        factor = ops.scale_of(weights) * 2**-15 / ops.scale_of(self._output)
        self._projection = integer_layer(
            [weights], 0, factor, value_or_zero(bias), Multiplier.times_wide
        )

    def from_data(self, data: Array, aux: Array | None) -> Array:
        return self._data(data)

    def sums(self, from_data: Array, output: Array) -> Array:
        return saturated(from_data + self._recurrent(output), 16)

    def gate(self, name: str, sums: Array, memory: Array) -> Array:
        return np.asarray(table(_tanh if name == "cell" else _logistic, 3)[self._norms[name](sums)])

    def emitted(self, memory: Array, shown: Array) -> Array:
        return self._stored(self._projection(shift_right(table(_tanh, 0)[memory] * shown, 15)))


def _layer_norm(gains: Operand, bias: Operand) -> Layer:
    """To Q3."""
    scale = ops.scale_of(gains)
    offsets = bias.constant.astype(np.float32) * (scale * 2**-10)

    def mean(x: Array) -> Array:
        return np.asarray(x.cumsum(axis=-1)[:, -1:] / x.shape[-1])  # `sum` rounds in another order

    def layer(sums: Array) -> Array:
        x = sums.astype(np.float32)
        variance = mean(x * x) - np.square(mean(x))
        normal = (x - mean(x)) * (1 / np.sqrt(np.where(variance > 0, variance, 1e-8)))
        steps = round_half_away((normal * gains.constant * scale + offsets) * 2**12)
        return saturated(steps, 16).astype(np.int16)

    return layer


def _logistic(words: Array, integer_bits: int) -> Array:
    return _truncated(1 / (1 + np.exp(words * -(2.0 ** (integer_bits - 15))).astype(np.float32)))


def _tanh(words: Array, integer_bits: int) -> Array:
    return _truncated(np.tanh(words * 2.0 ** (integer_bits - 15)).astype(np.float32))


def _truncated(reals: Array) -> Array:
    return saturated(np.trunc(reals * 2**15), 16)
