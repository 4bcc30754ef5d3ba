"""Ops that combine the pixels under a window, channel by channel."""

from dataclasses import dataclass, field

from neurun.ir.activation import Activation
from neurun.ir.graph import Node, Op
from neurun.ir.operand import Shape
from neurun.ir.ops.checks import require_rank, require_same_dtype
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
    """Padding is left out of the count."""

    builtin = "AVERAGE_POOL_2D"


class L2Pool2D(Pool2D):
    """The root of the mean square."""

    builtin = "L2_POOL_2D"
