"""The numbers that define an integer LSTM, for every backend."""

import math
from collections.abc import Sequence

import numpy as np

from neurun.ir.graph import NodeOf
from neurun.ir.operand import Operand
from neurun.ir.ops.recurrent.lstm import SweptLSTM

__all__ = ["LSTMScales", "WideScales", "integer_bits", "integer_lstm_fault", "scale_of"]


def scale_of(operand: Operand) -> np.float32:
    """LiteRT works out most of an integer LSTM's factors in single precision."""
    return np.float32(operand.quantization.scale)


def integer_bits(memory: Operand) -> float:
    """Of a cell state: a whole number, if the scale is a power of two."""
    return 15 + math.log2(memory.quantization.scale)


class LSTMScales:
    """The clips are in stored values, and 0 is none."""

    def __init__(self, node: NodeOf[SweptLSTM]) -> None:
        (self._direction,) = node.op.directions(node)
        memory = self._direction.state[1]
        self.bits = round(integer_bits(memory))
        self.cell_clip = _steps(node.op.cell_clip, memory)
        self.proj_clip = _steps(node.op.proj_clip, node.outputs[0])

    def data_factors(self, to: Sequence[float]) -> list[np.float32]:
        """Those that give each gate's product with the data its scale in `to`."""
        weights = [gate.weights for gate in self._direction.gates.values()]
        return _factors(self._direction.data, weights, to)

    def recurrent_factors(self, to: Sequence[float]) -> list[np.float32]:
        weights = [gate.recurrent for gate in self._direction.gates.values()]
        return _factors(self._direction.state[0], weights, to)


class WideScales(LSTMScales):
    """Of the form "8x8_16". `sums` are the gates' scales, and the others are factors."""

    def __init__(self, node: NodeOf[SweptLSTM]) -> None:
        super().__init__(node)
        direction, inner = self._direction, node.op.inner_quantizations()
        self.sums = [inner[x].scale if direction.normalizes else 2**-12 for x in direction.gates]
        self.peepholes = {
            name: 2.0 ** (self.bits - 15) * scale_of(gate.peephole) / scale
            for (name, gate), scale in zip(direction.gates.items(), self.sums, strict=True)
            if gate.peephole
        }
        hidden, weights, output = inner["hidden"], direction.projection, direction.state[0]
        self.hidden = np.float32(2**-30 / hidden.scale)
        # Before a projection, LiteRT negates the zero point, which moves only the saturation.
        self.hidden_zero = -hidden.zero_point if weights else hidden.zero_point
        self.projection = scale_of(weights) * hidden.scale / scale_of(output) if weights else 1


def _factors(x: Operand, weights: Sequence[Operand], to: Sequence[float]) -> list[np.float32]:
    return [scale_of(w) * scale_of(x) / scale for w, scale in zip(weights, to, strict=True)]


def _steps(clip: float, operand: Operand) -> int:
    return int(np.minimum(clip / scale_of(operand), np.iinfo(operand.dtype).max))


def integer_lstm_fault(node: NodeOf[SweptLSTM]) -> str | None:
    """Why no integer arithmetic is defined for a node whose types are right, if none is."""
    (direction,) = node.op.directions(node)
    memory = direction.state[1]
    _, recurrent, _, _, peepholes, norms = zip(*direction.gates.values(), strict=True)
    if any(len(x.shape) == 1 for x in recurrent):
        return "an integer LSTM cannot have diagonal recurrent weights"
    bits, names = integer_bits(memory), set(direction.gates)
    if abs(bits - round(bits)) >= 1e-3 or not 0 <= round(bits) <= 6:
        return f"the scale of its cell state {memory} must be a power of two from 2**-15 to 2**-9"
    if not node.op.has_narrow_products:
        needed = {"hidden", *(names if direction.normalizes else ())}
    elif (
        "input" in names
        or any(peepholes)
        or not (all(norms) and direction.projection)
        or round(bits)
    ):
        return (
            "an LSTM with 12 intermediates needs layer normalisation, a projection and a cell "
            "state of scale 2**-15, and can have neither an input gate nor peepholes"
        )
    else:
        needed = {f"{name}{part}" for name in names for part in ("", " data", " recurrent")}
    if missing := needed - set(node.op.inner_quantizations()):
        return f"it lacks a quantised intermediate tensor for: {', '.join(sorted(missing))}"
    return None
