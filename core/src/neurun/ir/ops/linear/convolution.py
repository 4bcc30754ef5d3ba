"""Convolutions. Their inputs are (data, weights, optional bias)."""

import math
from dataclasses import dataclass, field

import numpy as np

from neurun.errors import ModelError
from neurun.ir.activation import Activation
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_rank
from neurun.ir.ops.linear.weights import check_padded_size, count_filters
from neurun.ir.window import Padding, Sweep, Window

__all__ = ["Conv2D", "Conv3D", "Convolution", "DepthwiseConv2D"]


@dataclass(frozen=True)
class Convolution(Op):
    required_inputs = 2
    optional_inputs = 1

    window: Window = field(default_factory=Window)
    activation: Activation = Activation.NONE
    # Of the input, if known. Without it, the wrong channels could pass for groups or a multiplier.
    channels: int | None = None
    quantized_bias_type: int = 0  # the format's code for the type of 16-bit data's sums

    def sweeps(self, node: Node) -> tuple[Sweep, Sweep]:
        return self.window.sweeps(node.inputs[0].shape, node.inputs[1].shape[1:3])

    def _check_image(self, node: Node) -> None:
        image, weights = node.inputs[:2]
        require_rank(image, 4)
        require_rank(weights, 4)
        if self.channels is not None and image.shape[3] != self.channels:
            raise ModelError(f"its weights take {self.channels} channels, not {image.shape[3]}")

    def _output_shape(self, node: Node, units: int) -> Shape:
        rows, columns = self.sweeps(node)
        check_padded_size(node.data, node.data.shape, (rows, columns))
        return node.inputs[0].shape[0], rows.output, columns.output, units


class Conv2D(Convolution):
    """Inputs are (NHWC image, weights, optional bias).

    Weights are [output channels, height, width, input channels / groups].
    """

    builtin = "CONV_2D"

    def groups(self, node: Node) -> int:
        return node.inputs[0].shape[3] // node.inputs[1].shape[3]

    def is_symmetric(self, node: Node) -> bool:
        """In dynamic range, only LiteRT's oldest kernel, for one scale, gives no zero point."""
        return self.groups(node) == 1 and not np.ptp(node.inputs[1].quantization.arrays[0])

    def multiply_adds(self, node: Node) -> int:
        return node.output.info.size * math.prod(node.inputs[1].shape[1:])

    def output_shapes(self, node: Node) -> list[Shape]:
        self._check_image(node)
        (image, weights), units = node.inputs[:2], count_filters(node, axis=0)
        if not (_divides(weights.shape[3], image.shape[3]) and _divides(self.groups(node), units)):
            raise ModelError(f"weights {weights} do not suit {image.shape[3]} channels")
        return [self._output_shape(node, units)]


class DepthwiseConv2D(Convolution):
    """Inputs are as for Conv2D. Weights are [1, height, width, input channels * multiplier]."""

    builtin = "DEPTHWISE_CONV_2D"

    def multiplier(self, node: Node) -> int:
        """From the shapes, because old files misstate it in their options."""
        return node.inputs[1].shape[3] // node.inputs[0].shape[3]

    def multiply_adds(self, node: Node) -> int:
        return node.output.info.size * math.prod(node.inputs[1].shape[1:3])

    def output_shapes(self, node: Node) -> list[Shape]:
        self._check_image(node)
        (image, weights), units = node.inputs[:2], count_filters(node, axis=3)
        if weights.shape[0] != 1 or not _divides(image.shape[3], units):
            raise ModelError(f"weights {weights} do not suit {image.shape[3]} channels")
        return [self._output_shape(node, units)]


@dataclass(frozen=True)
class Volumetric(Op):
    """An op whose window also slides along the depth of NDHWC data."""

    optional_inputs = 1

    window: Window = field(default_factory=Window)
    activation: Activation = Activation.NONE
    stride_d: int = 1
    dilation_d_factor: int = 1

    def _sweeps_over(self, volume: Shape, kernel: Shape) -> tuple[Sweep, ...]:
        steps, padding = (self.stride_d, self.dilation_d_factor), self.window.padding
        if min(steps) < 1:
            raise ModelError(f"its stride and dilation in depth, {steps}, must be positive")
        padding = padding if isinstance(padding, Padding) else Padding.VALID
        depth = Sweep.along("depth", volume[1], kernel[0], *steps, padding)
        return depth, *self.window.sweeps(volume[1:], kernel[1:3])


class Conv3D(Volumetric):
    """Weights are [depth, height, width, input channels, output channels]."""

    builtin = "CONV_3D"
    required_inputs = 2

    def sweeps(self, node: Node) -> tuple[Sweep, ...]:
        return self._sweeps_over(node.data.shape, node.inputs[1].shape)

    def multiply_adds(self, node: Node) -> int:
        return node.output.info.size * math.prod(node.inputs[1].shape[:4])

    def output_shapes(self, node: Node) -> list[Shape]:
        volume, weights = node.inputs[:2]
        require_rank(volume, 5)
        require_rank(weights, 5)
        units = count_filters(node, axis=4)
        if weights.shape[3] != volume.shape[4]:
            raise ModelError(f"weights {weights} do not suit {volume.shape[4]} channels")
        check_padded_size(volume, volume.shape, sweeps := self.sweeps(node))
        return [(volume.shape[0], *(sweep.output for sweep in sweeps), units)]


def _divides(part: int, whole: int) -> bool:
    return part > 0 and whole % part == 0
