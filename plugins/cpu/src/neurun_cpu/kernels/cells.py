"""An LSTM's arithmetic on a vector of units: in floats, or exactly in the form "8x8_16"."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np

from neurun.ir import Activation, Array, NodeOf, fixed_functions, ops
from neurun_cpu.codegen.value import Value
from neurun_cpu.kernels.functions import VectorPrimitives
from neurun_cpu.kernels.integers import (
    LEVEL_OF_ZERO,
    clamped,
    looked_up,
    saturated,
    saturated_sum,
    shift_right,
    times,
)
from neurun_cpu.kernels.kernel import Kernel
from neurun_cpu.kernels.numbers import Rounding
from neurun_cpu.kernels.view import View

_M = VectorPrimitives()
_SUM_BITS = 3  # before the point


class Cell(ABC):
    one: int  # a gate that is wide open

    @abstractmethod
    def sum(self, gate: int, from_data: Value, from_output: Value) -> Value: ...

    @abstractmethod
    def with_peephole(self, name: str, total: Value, product: Value) -> Value: ...

    @abstractmethod
    def gate(self, name: str, total: Value) -> Value: ...

    @abstractmethod
    def updated(self, kept: Value, admitted: Value) -> Value:
        """The cell state, from its two terms: products with a gate."""

    @abstractmethod
    def hidden(self, memory: Value, shown: Value) -> Value:
        """The input of the projection, or else the output."""

    @abstractmethod
    def projected(self, total: Value) -> Value: ...


class FloatCell(Cell):
    one = 1

    def __init__(self, op: ops.SweptLSTM) -> None:
        self._op = op

    def sum(self, gate: int, from_data: Value, from_output: Value) -> Value:
        return from_data + from_output

    def with_peephole(self, name: str, total: Value, product: Value) -> Value:
        return total + product

    def gate(self, name: str, total: Value) -> Value:
        return self._activated(total) if name == "cell" else 1 / (_M.exp(-total) + 1)

    def updated(self, kept: Value, admitted: Value) -> Value:
        return self._clipped(kept + admitted, self._op.cell_clip)

    def hidden(self, memory: Value, shown: Value) -> Value:
        return self._activated(memory) * shown

    def projected(self, total: Value) -> Value:
        return self._clipped(total, self._op.proj_clip)

    def _activated(self, x: Value) -> Value:
        activation = self._op.fused_activation_function
        if activation is ops.CellActivation.TANH:
            return _M.tanh(x)
        if activation is ops.CellActivation.SIGN_BIT:
            return x.like(1).where(x.view(np.int32) < 0, 0)
        return Rounding(None, *Activation[activation.name].value).apply(x).value

    @staticmethod
    def _clipped(x: Value, limit: float) -> Value:
        limit = limit or math.inf
        return Rounding(None, -limit, limit).apply(x).value


class IntegerCell(Cell):
    """Gates are Q0, and their sums Q3. The hidden value and the output are levels."""

    one = 2**15 - 1

    def __init__(self, k: Kernel, node: NodeOf[ops.SweptLSTM]) -> None:
        self._scales = ops.WideScales(node)
        self._zero = node.op.directions(node)[0].state[0].quantization.zero_point
        self._table = cache(lambda *key: k.at(View.of_constant(fixed_functions.table(*key))))

    def sum(self, gate: int, from_data: Value, from_output: Value) -> Value:
        scales = self._scales
        first = times(from_data, scales.data_factors(scales.sums)[gate])
        second = times(from_output, scales.recurrent_factors(scales.sums)[gate])
        return saturated_sum(second, saturated(first, 16), 16)

    def with_peephole(self, name: str, total: Value, product: Value) -> Value:
        return saturated_sum(times(product, self._scales.peepholes[name]), total, 16)

    def gate(self, name: str, total: Value) -> Value:
        function = fixed_functions.tanh if name == "cell" else fixed_functions.logistic
        return self._applied(function, _SUM_BITS, total)

    def updated(self, kept: Value, admitted: Value) -> Value:
        total = shift_right(kept, 15) + shift_right(admitted, 15 + self._scales.bits)
        return self._clipped(saturated(total, 16), self._scales.cell_clip)

    def hidden(self, memory: Value, shown: Value) -> Value:
        scales = self._scales
        product = self._applied(fixed_functions.tanh, scales.bits, memory) * shown
        return saturated_sum(times(product, scales.hidden), scales.hidden_zero, 8) + LEVEL_OF_ZERO

    def projected(self, total: Value) -> Value:
        stored = saturated_sum(times(total, self._scales.projection), self._zero, 8)
        return self._clipped(stored, self._scales.proj_clip) + LEVEL_OF_ZERO

    def _applied(self, function: Callable[[Array, int], Array], bits: int, x: Value) -> Value:
        return looked_up(self._table(function, bits), x & 0xFFFF)

    @staticmethod
    def _clipped(x: Value, limit: int) -> Value:
        return clamped(x, -limit, limit) if limit else x
