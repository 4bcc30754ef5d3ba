"""The plain recurrent cell: output = activation(weights @ data + recurrent @ output + bias)."""

from neurun.ir.graph import Node
from neurun.ir.ops.recurrent.base import Direction, Gate, Swept
from neurun.ir.ops.recurrent.requirements import given


class UnidirectionalSequenceRNN(Swept):
    """Inputs are (data, weights, recurrent weights, bias, state)."""

    builtin = "UNIDIRECTIONAL_SEQUENCE_RNN"
    required_inputs = 5
    state_inputs = (4,)

    def directions(self, node: Node) -> list[Direction]:
        return [_direction(node, first=1)]


class RNN(UnidirectionalSequenceRNN):
    builtin = "RNN"
    data_rank = 2


class BidirectionalSequenceRNN(Swept):
    """After the data come four inputs for each direction, and the auxiliary input and weights."""

    builtin = "BIDIRECTIONAL_SEQUENCE_RNN"
    required_inputs = 9
    optional_inputs = 3
    output_count = None
    state_inputs = (4, 8)

    def directions(self, node: Node) -> list[Direction]:
        directions = [_direction(node, first=1, aux=10), _direction(node, first=5, aux=11)]
        return self._linked(directions, given(node, 9))


def _direction(node: Node, first: int, aux: int | None = None) -> Direction:
    weights, recurrent, bias, state = node.inputs[first : first + 4]
    gate = Gate(weights, recurrent, bias, given(node, aux))
    return Direction(node.data, None, {"output": gate}, (state,))
