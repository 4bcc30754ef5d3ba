"""A low-rank filter over features and time."""

from dataclasses import dataclass

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_rank, require_same_dtype
from neurun.ir.ops.recurrent.base import Recurrent
from neurun.ir.ops.recurrent.requirements import require_shape, require_state


@dataclass(frozen=True)
class SVDF(Recurrent):
    """Inputs are (data, feature weights, time weights, optional bias, state).

    Each filter has a row in both weights, and the state holds its latest features, oldest first.
    A unit sums `rank` neighbouring filters.
    """

    builtin = "SVDF"
    required_inputs = 5
    may_omit = (3,)
    state_inputs = (4,)

    rank: int = 0

    def factors(self, node: Node) -> tuple[float, float]:
        """An integer op's: from a feature's sum to the state, and from a unit's to the output."""
        data, features, times, state, output = (
            x.quantization.scale for x in (*node.inputs[:3], node.inputs[4], node.outputs[0])
        )
        return data * features / state, state * times / output

    def multiply_adds(self, node: Node) -> int:
        data, features, times = node.inputs[:3]
        return data.shape[0] * (features.info.size + times.info.size)

    def output_shapes(self, node: Node) -> list[Shape]:
        data, features, times, _, state = node.inputs
        for matrix in (data, features, times):
            require_rank(matrix, 2)
        if times.info.size == 0:
            raise ModelError(f"weights {times} are empty")
        (batch, depth), filters = data.shape, times.shape[0]
        if self.rank < 1 or filters % self.rank:
            raise ModelError(f"its rank of {self.rank} does not divide its {filters} filters")
        require_shape(features, filters, depth)
        require_shape(node.optional_input(3), filters // self.rank)
        require_state(state, batch, times.info.size)
        require_same_dtype(data, node.outputs[0])
        return [(batch, filters // self.rank), state.shape]
