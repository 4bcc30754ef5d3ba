"""Long short-term memory."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from neurun.errors import ModelError
from neurun.ir.graph import Graph, Node
from neurun.ir.operand import Operand, Shape
from neurun.ir.ops.recurrent.base import Direction, Gate, Swept
from neurun.ir.ops.recurrent.basic_lstm import BasicLSTM
from neurun.ir.ops.recurrent.requirements import given, require_all_or_none
from neurun.ir.quantization import Quantization


class _Layout(NamedTuple):
    """Where each run of a direction's inputs starts.

    From `weights` come those for the data (4), the recurrent ones (4), the peepholes (3, as the
    cell gate has none), the biases (4), the projection and its bias.
    """

    weights: int
    state: int
    aux: int | None = None
    norms: int | None = None

    @property
    def optional(self) -> tuple[int, ...]:
        """The input gate, the peepholes and the projection."""
        return tuple(self.weights + offset for offset in (0, 4, 8, 9, 10, 11, 15, 16))


_GATES = ("input", "forget", "cell", "output")
_PEEPHOLES = {"input": 8, "forget": 9, "output": 10}
_ONE_WAY = _Layout(weights=1, state=18, norms=20)
_FORWARD = _Layout(weights=1, state=35, aux=40)
_BACKWARD = _Layout(weights=18, state=37, aux=44)


@dataclass(frozen=True)
class SweptLSTM(Swept):
    """The activation applies to the cell gate, and to the cell state on its way out."""

    cell_clip: float = 0.0  # 0: none
    proj_clip: float = 0.0
    intermediates: tuple[Quantization | None, ...] = ()

    @property
    def has_narrow_products(self) -> bool:
        """Whether an integer op stores its gates' products in 8 bits, and not in 16."""
        return len(self.intermediates) == 12

    def inner_quantizations(self) -> dict[str, Quantization]:
        """An integer op's intermediates. A gate's name stands for its sum, before normalisation.

        "hidden" is the input of the projection, or else the output. Narrow products have no
        such one, but one for each product: "forget data", "forget recurrent" and so on.
        """
        names = [*_GATES, "hidden"]
        if self.has_narrow_products:
            names = [gate + part for gate in _GATES for part in ("", " data", " recurrent")]
        return {name: q for name, q in zip(names, self.intermediates, strict=False) if q}

    def output_shapes(self, node: Node) -> list[Shape]:
        if not (self.cell_clip >= 0 and self.proj_clip >= 0):
            raise ModelError(f"its clips {self.cell_clip} and {self.proj_clip} must be 0 or more")
        return super().output_shapes(node)


class UnidirectionalSequenceLSTM(SweptLSTM):
    builtin = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    required_inputs = 20
    optional_inputs = 4
    may_omit = _ONE_WAY.optional
    state_inputs = (18, 19)

    def directions(self, node: Node) -> list[Direction]:
        return [_direction(node, _ONE_WAY)]


class LSTMKernel(Enum):
    FULL = 0
    BASIC = 1


@dataclass(frozen=True)
class LSTM(UnidirectionalSequenceLSTM):
    """One step. The basic kernel has other inputs and outputs, and so becomes another op."""

    builtin = "LSTM"
    required_inputs = 5
    optional_inputs = 19
    output_count = None
    data_rank = 2

    kernel_type: LSTMKernel = LSTMKernel.FULL

    @property
    def state_inputs(self) -> tuple[int, ...]:  # type: ignore[override]
        basic = self.kernel_type is LSTMKernel.BASIC
        return (BasicLSTM if basic else UnidirectionalSequenceLSTM).state_inputs

    def expand(self, node: Node) -> Graph | None:
        if self.kernel_type is LSTMKernel.FULL:
            return None
        return Graph(node.inputs, node.outputs, (replace(node, op=BasicLSTM()),))


class BidirectionalSequenceLSTM(SweptLSTM):
    builtin = "BIDIRECTIONAL_SEQUENCE_LSTM"
    required_inputs = 39
    optional_inputs = 9
    may_omit = _FORWARD.optional + _BACKWARD.optional
    output_count = None
    state_inputs = (35, 36, 37, 38)

    def directions(self, node: Node) -> list[Direction]:
        directions = [_direction(node, _FORWARD), _direction(node, _BACKWARD)]
        return self._linked(directions, given(node, 39))


def _direction(node: Node, layout: _Layout) -> Direction:
    def at(start: int | None, offset: int | None) -> Operand | None:
        return None if start is None or offset is None else given(node, start + offset)

    gates = {}
    for index, name in enumerate(_GATES):
        positions = [layout.weights + run + index for run in (0, 4, 11)]
        if name == "input" and not any(given(node, position) for position in positions):
            continue  # CIFG: it is one less the forget gate
        if not all(given(node, position) for position in positions):
            raise ModelError(f"its {name} gate needs weights, recurrent weights and a bias")
        weights, recurrent, bias = (node.inputs[position] for position in positions)
        aux, norm = at(layout.aux, index), at(layout.norms, index)
        peephole = at(layout.weights, _PEEPHOLES.get(name))
        gates[name] = Gate(weights, recurrent, bias, aux, peephole, norm)
    require_all_or_none("its peepholes", [g.peephole for n, g in gates.items() if n in _PEEPHOLES])
    require_all_or_none("its normalisations", [gate.norm for gate in gates.values()])
    projection, projection_bias = at(layout.weights, 15), at(layout.weights, 16)
    if projection_bias and not projection:
        raise ModelError(f"it has the bias {projection_bias}, but no projection to add it to")
    state = tuple(filter(None, map(node.optional_input, (layout.state, layout.state + 1))))
    if len(state) < 2:
        raise ModelError(f"it needs its state as inputs {layout.state} and {layout.state + 1}")
    return Direction(node.data, None, gates, state, projection, projection_bias)
