"""Fourier transforms."""

from neurun.errors import ModelError
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_dtype, sizes


class Rfft2D(Op):
    """Inputs are (signal, [height, width]), to which its last two axes are cropped or padded."""

    builtin = "RFFT2D"
    required_inputs = 2

    def output_shapes(self, node: Node) -> list[Shape]:
        signal, lengths = node.inputs
        require_dtype(node.output, "complex64")
        if len(signal.shape) < 2:
            raise ModelError(f"tensor {signal} must have rank 2 or more")
        height, width = sizes(lengths, 2, least=1)
        return [(*signal.shape[:-2], height, width // 2 + 1)]
