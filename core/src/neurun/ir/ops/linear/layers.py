"""Ops that multiply by weights. Their inputs are (data, weights, optional bias)."""

from dataclasses import dataclass, field

from neurun.errors import ModelError, UnsupportedError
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
    # Of the input, if known. Without it, the wrong channels could pass for groups or a multiplier.
    channels: int | None = None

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
        return node.inputs[0].shape[0], rows.output, columns.output, units


class Conv2D(Convolution):
    """Weights are [output channels, height, width, input channels / groups]."""

    builtin = "CONV_2D"

    def groups(self, node: Node) -> int:
        return node.inputs[0].shape[3] // node.inputs[1].shape[3]

    def output_shapes(self, node: Node) -> list[Shape]:
        self._check_image(node)
        (image, weights), units = node.inputs[:2], _units(node, weights_axis=0)
        if not (_divides(weights.shape[3], image.shape[3]) and _divides(self.groups(node), units)):
            raise ModelError(f"weights {weights} do not suit {image.shape[3]} channels")
        return [self._output_shape(node, units)]


class DepthwiseConv2D(Convolution):
    """Weights are [1, height, width, input channels * multiplier]."""

    builtin = "DEPTHWISE_CONV_2D"

    def multiplier(self, node: Node) -> int:
        """From the shapes, because old files misstate it in their options."""
        return node.inputs[1].shape[3] // node.inputs[0].shape[3]

    def output_shapes(self, node: Node) -> list[Shape]:
        self._check_image(node)
        (image, weights), units = node.inputs[:2], _units(node, weights_axis=3)
        if weights.shape[0] != 1 or not _divides(image.shape[3], units):
            raise ModelError(f"weights {weights} do not suit {image.shape[3]} channels")
        return [self._output_shape(node, units)]


@dataclass(frozen=True)
class FullyConnected(Op):
    """Weights are [units, depth]. The input is read as rows of `depth` values."""

    builtin = "FULLY_CONNECTED"
    required_inputs = 2
    optional_inputs = 1

    activation: Activation = Activation.NONE
    keep_dims: bool = False
    flattens: bool = False  # rows need not be the input's last axis
    weights_format: int = 0

    def output_shapes(self, node: Node) -> list[Shape]:
        data, weights = node.inputs[:2]
        require_rank(weights, 2)
        if self.weights_format:
            raise UnsupportedError("its weights are stored shuffled")
        units, depth = _units(node, weights_axis=0), weights.shape[1]
        if self.flattens and not self.keep_dims:
            fits = data.info.size % depth == 0
        else:
            fits = data.shape[-1:] == (depth,)
        if not fits:
            raise ModelError(f"its weights take rows of {depth} values, not {list(data.shape)}")
        rows = data.shape[:-1] if self.keep_dims else (data.info.size // depth,)
        return [(*rows, units)]


def _divides(part: int, whole: int) -> bool:
    return part > 0 and whole % part == 0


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
