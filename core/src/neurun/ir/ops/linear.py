"""Ops that multiply by weights. Their inputs are (data, weights, optional bias)."""

from dataclasses import dataclass, field

from neurun.errors import ModelError
from neurun.ir.activation import Activation
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_rank
from neurun.ir.window import Sweep, Window


@dataclass(frozen=True)
class Convolution(Op):
    required_inputs = 2
    optional_inputs = 1

    window: Window = field(default_factory=Window)
    activation: Activation = Activation.NONE

    def sweeps(self, node: Node) -> tuple[Sweep, Sweep]:
        return self.window.sweeps(node.inputs[0].shape, node.inputs[1].shape[1:3])

    def _output_shapes(self, node: Node, channels_in: int, weights_axis: int) -> list[Shape]:
        image = node.inputs[0]
        require_rank(image, 4)
        if image.shape[3] != channels_in:
            raise ModelError(f"its weights take {channels_in} channels, not {image.shape[3]}")
        rows, columns = self.sweeps(node)
        return [(image.shape[0], rows.output, columns.output, _units(node, weights_axis))]


@dataclass(frozen=True)
class Conv2D(Convolution):
    """Weights are [output channels, height, width, input channels / groups]."""

    builtin = "CONV_2D"

    groups: int = 1

    def output_shapes(self, node: Node) -> list[Shape]:
        weights = node.inputs[1]
        require_rank(weights, 4)
        if weights.shape[0] % self.groups:
            raise ModelError(f"weights {weights} do not divide into {self.groups} groups")
        return self._output_shapes(node, weights.shape[3] * self.groups, weights_axis=0)


@dataclass(frozen=True)
class DepthwiseConv2D(Convolution):
    """Weights are [1, height, width, input channels * multiplier]."""

    builtin = "DEPTHWISE_CONV_2D"

    multiplier: int = 1

    def output_shapes(self, node: Node) -> list[Shape]:
        weights = node.inputs[1]
        require_rank(weights, 4)
        if weights.shape[0] != 1 or weights.shape[3] % self.multiplier:
            raise ModelError(f"weights {weights} do not suit depth multiplier {self.multiplier}")
        return self._output_shapes(node, weights.shape[3] // self.multiplier, weights_axis=3)


@dataclass(frozen=True)
class FullyConnected(Op):
    """Weights are [units, depth]. The input is read as rows of `depth` values."""

    builtin = "FULLY_CONNECTED"
    required_inputs = 2
    optional_inputs = 1

    activation: Activation = Activation.NONE
    keep_dims: bool = False
    flattens: bool = False  # rows need not be the input's last axis

    def output_shapes(self, node: Node) -> list[Shape]:
        data, weights = node.inputs[:2]
        require_rank(weights, 2)
        units, depth = _units(node, weights_axis=0), weights.shape[1]
        if self.flattens and not self.keep_dims:
            fits = data.info.size % depth == 0
        else:
            fits = data.shape[-1:] == (depth,)
        if not fits:
            raise ModelError(f"its weights take rows of {depth} values, not {list(data.shape)}")
        rows = data.shape[:-1] if self.keep_dims else (data.info.size // depth,)
        return [(*rows, units)]


def _units(node: Node, weights_axis: int) -> int:
    """The number of output channels, once the weights, their scales and the bias agree on it."""
    weights, bias = node.inputs[1], node.optional_input(2)
    units = weights.shape[weights_axis]
    if weights.info.size == 0:
        raise ModelError(f"weights {weights} are empty")
    if bias and bias.info.size != units:
        raise ModelError(f"bias {bias} must have {units} values")
    quantization = weights.info.quantization
    if quantization and quantization.per_channel and quantization.axis != weights_axis:
        raise ModelError(f"weights {weights} must be quantised along axis {weights_axis}")
    return units
