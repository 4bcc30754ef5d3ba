"""What the shape rules of ops with weights share. The weights are always the second input."""

from collections.abc import Sequence

from neurun.errors import ModelError
from neurun.ir.graph import Node
from neurun.ir.operand import Operand, Shape
from neurun.ir.window import Sweep


def count_units(node: Node, axis: int, bias_input: int = 2) -> int:
    """The number of output channels, once the weights, their scales and the bias agree on it."""
    weights, bias = node.inputs[1], node.optional_input(bias_input)
    units = weights.shape[axis]
    if bias and bias.info.size != units:
        raise ModelError(f"bias {bias} must have {units} values")
    quantization = weights.info.quantization
    if quantization and len(quantization.scales) > 1 and quantization.axis != axis:
        raise ModelError(f"weights {weights} must be quantised along axis {axis}")
    if quantization and not quantization.suits(weights.shape):
        raise ModelError(f"weights {weights} do not suit their {quantization}")
    return units


def count_filters(node: Node, axis: int, bias_input: int = 2) -> int:
    """`count_units` for a convolution, which needs at least one tap and one channel."""
    if node.inputs[1].info.size == 0:
        raise ModelError(f"weights {node.inputs[1]} are empty")
    return count_units(node, axis, bias_input)


def check_padded_size(image: Operand, shape: Shape, sweeps: Sequence[Sweep]) -> None:
    """A dilation can make it any size, and kernels index or allocate it like a tensor."""
    image.with_shape((shape[0], *(x.before + x.size + x.after for x in sweeps), shape[-1]))


def bias_of(node: Node) -> Operand | None:
    """A layer's bias follows its data and its weights."""
    return node.optional_input(max(node.op.data_input, 1) + 1)
