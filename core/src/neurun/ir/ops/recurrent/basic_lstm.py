"""The first LSTM of the format, which it still has as that op's basic kernel."""

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_rank, require_same_dtype
from neurun.ir.ops.recurrent.requirements import require_shape


class BasicLSTM(Op):
    """Inputs are (data, last output, weights, bias, cell state).

    The weights take the data and the last output side by side, and make the input, cell, forget and
    output gates. Outputs are (output, cell state, what the weights took, what they made).
    """

    required_inputs = 5
    output_count = 4
    state_inputs = (1, 4)

    def multiply_adds(self, node: Node) -> int:
        return node.data.shape[0] * node.inputs[2].info.size

    def output_shapes(self, node: Node) -> list[Shape]:
        if len(node.inputs) != 5 or len(node.outputs) != 6:
            raise ModelError("an LSTM's basic kernel has 5 inputs and 4 outputs")
        data, output, weights, bias, memory = node.inputs
        require_rank(data, 2)
        require_rank(output, 2)
        (batch, depth), units = data.shape, output.shape[1]
        require_shape(output, batch, units)
        require_shape(memory, batch, units)
        require_shape(weights, 4 * units, depth + units)
        require_shape(bias, 4 * units)
        require_same_dtype(data, output, node.outputs[0], node.outputs[2])
        require_same_dtype(memory, node.outputs[1])
        state = [output.shape, memory.shape]
        return [*state, (batch, depth + units), (batch, 4 * units), *state]
