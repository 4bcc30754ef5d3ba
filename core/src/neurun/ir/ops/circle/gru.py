"""The gated recurrent unit, as Keras has it with `reset_after`."""

from dataclasses import dataclass

from neurun.errors import ModelError, UnsupportedError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import ABSENT, Shape
from neurun.ir.ops.checks import require_rank, require_same_dtype

_NO_ACTIVATION, _TANH = 0, 4


@dataclass(frozen=True)
class GRU(Op):
    """Inputs are (data, weights, bias, weights, bias, first state), and every run starts afresh.

    Data is [time, batch, depth], as ONE reads it whatever its option `time_major` says. The rows of
    the weights are the update gate's, the reset gate's and the candidate's.
    """

    builtin = "GRU"
    required_inputs = 6
    may_omit = (2, 4)

    fused_activation_function: int = _NO_ACTIVATION
    return_sequences: bool = False

    def weight_positions(self, node: Node) -> tuple[int, int]:
        """Of the data's weights and of the state's. Each has its bias right after it.

        ONE's compiler and kernels put the data's first, but its names for the two say the reverse.
        Files that follow the names show it in their shapes, unless the weights are square.
        """
        units = node.inputs[5].shape[-1:]
        return (1, 3) if node.inputs[3].shape[-1:] == units else (3, 1)

    def multiply_adds(self, node: Node) -> int:
        steps, batch, _ = node.data.shape
        return steps * batch * (node.inputs[1].info.size + node.inputs[3].info.size)

    def output_shapes(self, node: Node) -> list[Shape]:
        data, state = node.inputs[0], node.inputs[5]
        if self.fused_activation_function not in (_NO_ACTIVATION, _TANH):
            raise UnsupportedError("its activation can only be tanh")
        require_rank(data, 3)
        require_rank(state, 2)
        require_same_dtype(node.output, *(x for x in node.inputs if x is not ABSENT))
        (steps, batch, depth), units = data.shape, state.shape[1]
        if state.shape[0] != batch:
            raise ModelError(f"data {data} must be [time, batch, depth] for the state {state}")
        for position, width in zip(self.weight_positions(node), (depth, units), strict=True):
            weights, bias = node.inputs[position], node.optional_input(position + 1)
            if weights.shape != (3 * units, width):
                raise ModelError(f"weights {weights} must have shape {[3 * units, width]}")
            if bias and bias.info.size != 3 * units:
                raise ModelError(f"bias {bias} must have {3 * units} values")
        return [(steps if self.return_sequences else 1, batch, units)]
