"""A cell that is swept along a sequence, in one direction or in both."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Operand, Shape
from neurun.ir.ops.checks import require_rank, require_same_dtype
from neurun.ir.ops.recurrent.requirements import require_all_or_none, require_shape, require_state


class CellActivation(Enum):
    NONE = 0
    RELU = 1
    RELU_N1_TO_1 = 2
    RELU6 = 3
    TANH = 4
    SIGN_BIT = 5


class Gate(NamedTuple):
    """A weighted sum of the data and the last output. An RNN has one, and an LSTM up to four."""

    weights: Operand  # [units, depth]
    recurrent: Operand  # [units, width of the output], or [units] for a diagonal matrix
    bias: Operand  # [units], added after any normalisation
    aux: Operand | None = None  # [units, depth of the auxiliary input]
    peephole: Operand | None = None  # [units], multiplies the cell state
    norm: Operand | None = None  # [units], the gain of a layer normalisation


class Direction(NamedTuple):
    """The tensors of one sweep."""

    data: Operand
    aux: Operand | None
    gates: dict[str, Gate]  # an LSTM's are "input" (unless CIFG), "forget", "cell" and "output"
    state: tuple[Operand, ...]  # the last output, and then an LSTM's cell state
    projection: Operand | None = None  # [width, units]
    projection_bias: Operand | None = None

    @property
    def units(self) -> int:
        return self.gates["output"].weights.shape[0]

    @property
    def width(self) -> int:
        """Of the output."""
        return self.projection.shape[0] if self.projection else self.units

    @property
    def normalizes(self) -> bool:
        return self.gates["output"].norm is not None

    @property
    def parameters(self) -> list[Operand]:
        of_gates = [operand for gate in self.gates.values() for operand in gate]
        return list(filter(None, [*of_gates, self.projection, self.projection_bias]))


@dataclass(frozen=True)
class Recurrent(Op):
    fused_activation_function: CellActivation = CellActivation.NONE
    asymmetric_quantize_inputs: bool = False  # counts only in a dynamic-range op


@dataclass(frozen=True)
class Swept(Recurrent):
    """Data of rank 2 is one step of a batch. The second direction, if any, runs backwards."""

    data_rank: ClassVar[int] = 3

    time_major: bool = False
    merge_outputs: bool = False

    @abstractmethod
    def directions(self, node: Node) -> list[Direction]:
        """The node's inputs, by name."""

    def batch(self, node: Node) -> int:
        return node.data.shape[self.time_major and self.data_rank == 3]

    def multiply_adds(self, node: Node) -> int:
        matrices = [way.projection for way in self.directions(node)]
        for gate in (gate for way in self.directions(node) for gate in way.gates.values()):
            matrices += [gate.weights, gate.recurrent, gate.aux]
        return math.prod(node.data.shape[:-1]) * sum(x.info.size for x in matrices if x)

    def output_shapes(self, node: Node) -> list[Shape]:
        require_rank(node.data, self.data_rank)
        directions = self.directions(node)
        for direction in directions:
            _check(direction, node.data, self.batch(node))
        widths = [direction.width for direction in directions]
        widths = [sum(widths)] if self.merge_outputs else widths
        state = [operand.shape for direction in directions for operand in direction.state]
        if len(node.outputs) != len(widths) + len(state):
            raise ModelError(f"it cannot have {len(node.outputs) - len(state)} outputs")
        require_same_dtype(node.data, *node.outputs[: len(widths)])
        return [(*node.data.shape[:-1], width) for width in widths] + state

    @staticmethod
    def _linked(directions: Sequence[Direction], aux: Operand | None) -> list[Direction]:
        """Gives two directions the auxiliary input: what the layer below made going backwards.

        If there are weights for it, both read it. If not, it is the backward direction's data.
        """
        forward, backward = directions
        weights = [gate.aux for direction in directions for gate in direction.gates.values()]
        if not any(weights):
            return [forward, backward._replace(data=aux or backward.data)]
        require_all_or_none("its auxiliary input and the weights for it", [aux, *weights])
        return [forward._replace(aux=aux), backward._replace(aux=aux)]


def _check(direction: Direction, data: Operand, batch: int) -> None:
    for matrix in filter(None, [direction.gates["output"].weights, direction.projection]):
        require_rank(matrix, 2)
        if matrix.info.size == 0:
            raise ModelError(f"weights {matrix} are empty")
    units, width = direction.units, direction.width
    for sequence in filter(None, [direction.data, direction.aux]):
        if sequence.shape[:-1] != data.shape[:-1]:
            raise ModelError(f"tensors {data} and {sequence} may differ only in their last axis")
        require_same_dtype(data, sequence)
    for gate in direction.gates.values():
        require_shape(gate.weights, units, direction.data.shape[-1])
        if not gate.recurrent.shape == (units,) == (width,):
            require_shape(gate.recurrent, units, width)
        if direction.aux:
            require_shape(gate.aux, units, direction.aux.shape[-1])
        for vector in (gate.bias, gate.peephole, gate.norm):
            require_shape(vector, units)
    require_shape(direction.projection, width, units)
    require_shape(direction.projection_bias, width)
    for state, size in zip(direction.state, (width, units), strict=False):
        require_state(state, batch, size)
    require_same_dtype(data, direction.state[0])
