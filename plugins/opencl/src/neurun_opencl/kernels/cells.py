"""An LSTM's arithmetic on a vector of units: in floats, or exactly in the form "8x8_16"."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np

from neurun.ir import Activation, Array, NodeOf, fixed_functions, ops
from neurun_opencl.codegen.kernel import Kernel
from neurun_opencl.codegen.value import PRIMITIVES, Value
from neurun_opencl.codegen.view import View
from neurun_opencl.kernels.integers import saturated, shift_right, times


class Cell(ABC):
    base: str  # the C type of its numbers
    products: str  # and that in which products with weights are summed
    one: int  # a gate that is wide open

    def __init__(self, k: Kernel, node: NodeOf[ops.SweptLSTM]) -> None:
        self.k, self.op = k, node.op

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
    def hidden(self, memory: Value, shown: Value) -> Value: ...

    @abstractmethod
    def emitted(self, total: Value, is_projected: bool) -> Value:
        """The output, from the hidden value or from its projection."""


class FloatCell(Cell):
    base, products, one = "float", "float", 1

    def sum(self, gate: int, from_data: Value, from_output: Value) -> Value:
        return from_data + from_output

    def with_peephole(self, name: str, total: Value, product: Value) -> Value:
        return total + product

    def gate(self, name: str, total: Value) -> Value:
        return self._activated(total) if name == "cell" else 1 / (1 + (-total).call("exp"))

    def updated(self, kept: Value, admitted: Value) -> Value:
        return self._clipped(kept + admitted, self.op.cell_clip)

    def hidden(self, memory: Value, shown: Value) -> Value:
        return self._activated(memory) * shown

    def emitted(self, total: Value, is_projected: bool) -> Value:
        return self._clipped(total, self.op.proj_clip) if is_projected else total

    def _activated(self, x: Value) -> Value:
        activation = self.op.fused_activation_function
        if activation is ops.CellActivation.TANH:
            return x.call("tanh")
        if activation is ops.CellActivation.SIGN_BIT:
            return (x.view("uint") >> 31).astype("float")
        return self._clamped(x, *Activation[activation.name].value)

    def _clipped(self, x: Value, limit: float) -> Value:
        return self._clamped(x, -limit, limit) if limit else x

    def _clamped(self, x: Value, low: float, high: float) -> Value:
        return PRIMITIVES.minimum(self.k.let(PRIMITIVES.maximum(self.k.let(x), low)), high)


class IntegerCell(Cell):
    """Gates are Q0, and their sums Q3. The hidden value and the output are steps from zero."""

    base, products, one = "long", "int", 2**15 - 1

    def __init__(self, k: Kernel, node: NodeOf[ops.SweptLSTM]) -> None:
        super().__init__(k, node)
        self._scales = ops.WideScales(node)
        self._zero = node.op.directions(node)[0].state[0].quantization.zero_point
        self._tables = cache(self._table)

    def sum(self, gate: int, from_data: Value, from_output: Value) -> Value:
        k, scales = self.k, self._scales
        first = times(k, from_data, scales.data_factors(scales.sums)[gate])
        second = times(k, from_output, scales.recurrent_factors(scales.sums)[gate])
        return saturated(saturated(first, 16) + second, 16)

    def with_peephole(self, name: str, total: Value, product: Value) -> Value:
        return saturated(total + times(self.k, product, self._scales.peepholes[name]), 16)

    def gate(self, name: str, total: Value) -> Value:
        function = fixed_functions.tanh if name == "cell" else fixed_functions.logistic
        return self._applied(function, 3, total)

    def updated(self, kept: Value, admitted: Value) -> Value:
        k, scales = self.k, self._scales
        total = shift_right(k, kept, 15) + shift_right(k, admitted, 15 + scales.bits)
        return _clipped(saturated(total, 16), scales.cell_clip)

    def hidden(self, memory: Value, shown: Value) -> Value:
        scales = self._scales
        product = self._applied(fixed_functions.tanh, scales.bits, memory) * shown
        stored = saturated(times(self.k, product, scales.hidden) + scales.hidden_zero, 8)
        return stored - scales.hidden_zero

    def emitted(self, total: Value, is_projected: bool) -> Value:
        scales = self._scales
        if not is_projected:
            return total + (scales.hidden_zero - self._zero)
        stored = saturated(times(self.k, total, scales.projection) + self._zero, 8)
        return _clipped(stored, scales.proj_clip) - self._zero

    def _applied(self, function: Callable[[Array, int], Array], bits: int, x: Value) -> Value:
        table, index = self._tables(function, bits), self.k.let((x & 0xFFFF).astype("int"))
        lanes = ", ".join(str(self.k.load(table, [index.lane(i)])) for i in range(x.width))
        return Value(f"({x.type})({lanes})", x.base, x.width)

    @staticmethod
    def _table(function: Callable[[Array, int], Array], bits: int) -> View:
        return View.of_constant(fixed_functions.table(function, bits).astype(np.int16))


def _clipped(x: Value, limit: int) -> Value:
    return x.call("clamp", -limit, limit) if limit else x
