"""Ops that combine the values in a window or along axes."""

from dataclasses import dataclass, field

from neurun.errors import ModelError
from neurun.ir.activation import Activation
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import integers, require_rank, require_same_dtype, resolve_axis
from neurun.ir.window import Pair, Sweep, Window


@dataclass(frozen=True)
class Pool2D(Op):
    """Padding takes no part in the result, and quantised values are not rescaled."""

    kernel: Pair = (1, 1)
    window: Window = field(default_factory=Window)
    activation: Activation = Activation.NONE

    def sweeps(self, node: Node) -> tuple[Sweep, Sweep]:
        return self.window.sweeps(node.inputs[0].shape, self.kernel)

    def output_shapes(self, node: Node) -> list[Shape]:
        (image,) = node.inputs
        require_rank(image, 4)
        require_same_dtype(image, node.output)
        rows, columns = self.sweeps(node)
        return [(image.shape[0], rows.output, columns.output, image.shape[3])]


class MaxPool2D(Pool2D):
    builtin = "MAX_POOL_2D"


class AvgPool2D(Pool2D):
    builtin = "AVERAGE_POOL_2D"


@dataclass(frozen=True)
class Mean(Op):
    """Inputs are (data, axes)."""

    builtin = "MEAN"
    required_inputs = 2

    keep_dims: bool = False

    def axes(self, node: Node) -> tuple[int, ...]:
        """Sorted, without repeats or negative numbers."""
        data, axes = node.inputs
        if not data.shape:
            return ()  # the format ignores the axes of a scalar
        return tuple(sorted({resolve_axis(axis, len(data.shape)) for axis in integers(axes)}))

    def output_shapes(self, node: Node) -> list[Shape]:
        shape, axes = node.inputs[0].shape, self.axes(node)
        require_same_dtype(node.inputs[0], node.output)
        if self.keep_dims:
            return [tuple(1 if axis in axes else size for axis, size in enumerate(shape))]
        return [tuple(size for axis, size in enumerate(shape) if axis not in axes)]


@dataclass(frozen=True)
class Softmax(Op):
    """exp(beta * x), normalised along the last axis."""

    builtin = "SOFTMAX"

    beta: float = 1.0

    def output_shapes(self, node: Node) -> list[Shape]:
        if not node.inputs[0].shape:
            raise ModelError("its input is a scalar, which has no axis to normalise")
        return [node.inputs[0].shape]
