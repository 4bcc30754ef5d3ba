"""Transposed convolutions. Their inputs are (output shape, weights, data, optional bias).

Each is the gradient of a convolution, so its sweeps go over its output and give its input.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from neurun.errors import ModelError
from neurun.ir.activation import Activation
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import integers, require_rank
from neurun.ir.ops.linear.convolution import Volumetric
from neurun.ir.ops.linear.weights import check_padded_size, count_filters
from neurun.ir.window import Sweep, Window

__all__ = ["Conv3DTranspose", "TransposeConv"]


@dataclass(frozen=True)
class TransposeConv(Op):
    """Weights are [output channels, height, width, input channels]."""

    builtin = "TRANSPOSE_CONV"
    required_inputs = 3
    optional_inputs = 1
    data_input = 2

    window: Window = field(default_factory=Window)
    activation: Activation = Activation.NONE
    quantized_bias_type: int = 0  # the format's code for the type of 16-bit data's sums

    def sweeps(self, node: Node, output: Shape) -> tuple[Sweep, ...]:
        return self.window.sweeps(output, node.inputs[1].shape[1:3])

    def multiply_adds(self, node: Node) -> int:
        return node.data.info.size * math.prod(node.inputs[1].shape[:-1])

    def output_shapes(self, node: Node) -> list[Shape]:
        return [_requested_shape(node, partial(self.sweeps, node), rank=4, units_axis=0)]


class Conv3DTranspose(Volumetric):
    """Weights are [depth, height, width, output channels, input channels]."""

    builtin = "CONV_3D_TRANSPOSE"
    required_inputs = 3
    data_input = 2

    def sweeps(self, node: Node, output: Shape) -> tuple[Sweep, ...]:
        return self._sweeps_over(output, node.inputs[1].shape)

    def multiply_adds(self, node: Node) -> int:
        return node.data.info.size * math.prod(node.inputs[1].shape[:-1])

    def output_shapes(self, node: Node) -> list[Shape]:
        return [_requested_shape(node, partial(self.sweeps, node), rank=5, units_axis=3)]


def _requested_shape(
    node: Node, sweeps: Callable[[Shape], tuple[Sweep, ...]], rank: int, units_axis: int
) -> Shape:
    request, weights, data = node.inputs[:3]
    require_rank(weights, rank)
    require_rank(data, rank)
    units = count_filters(node, units_axis, bias_input=3)
    if weights.shape[-1] != data.shape[-1]:
        raise ModelError(f"weights {weights} do not suit {data.shape[-1]} channels")
    if request.shape != (rank,):
        raise ModelError(f"tensor {request} must hold {rank} sizes")
    shape = tuple(integers(request))
    if min(shape) < 0 or shape[-1] != units:
        raise ModelError(f"weights {weights} cannot give an output of {list(shape)}")
    needed = (shape[0], *(sweep.output for sweep in sweeps(shape)), data.shape[-1])
    if data.shape != needed:
        raise ModelError(f"an output of {list(shape)} needs an input of {list(needed)}, not {data}")
    check_padded_size(node.output, shape, sweeps(shape))
    return shape
