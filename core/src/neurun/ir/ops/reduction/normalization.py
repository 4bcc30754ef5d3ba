"""Ops that scale each value by what else is in its row."""

import math
from dataclasses import dataclass, replace

import numpy as np

from neurun.errors import ModelError
from neurun.ir.activation import Activation
from neurun.ir.builder import GraphBuilder
from neurun.ir.graph import Graph, Node, Op
from neurun.ir.operand import Operand, Shape
from neurun.ir.ops.checks import require_an_axis
from neurun.ir.ops.linear import Dequantize, Quantize

_ANY_CODING = {("uint8", "uint8"), ("uint8", "int16"), ("int8", "int16")}  # softmax from, to


class Normalization(Op):
    """Works along the last axis."""

    def output_shapes(self, node: Node) -> list[Shape]:
        require_an_axis(node.data)
        return [node.data.shape]

    def coding(self, node: Node) -> tuple[int, int]:
        """The (steps in 1, zero point) that the format fixes for a quantised output."""
        raise NotImplementedError

    def has_its_coding(self, node: Node) -> bool:
        (steps, zero_point), found = self.coding(node), node.output.quantization
        # Some files say 1/255 for 1/256, which is the same to within a step.
        close = math.isclose(found.scales[0], 1 / steps, rel_tol=1 / 250)
        return close and found.zero_points == (zero_point,)


@dataclass(frozen=True)
class Softmax(Normalization):
    """exp(beta * x) / sum(exp(beta * x))"""

    builtin = "SOFTMAX"

    beta: float = 1.0

    def coding(self, node: Node) -> tuple[int, int]:
        if node.data.dtype == np.int16:
            return 2**15, 0
        limits = np.iinfo(node.output.dtype)
        return 2**limits.bits, limits.min

    def expand(self, node: Node) -> Graph | None:
        """Goes through floats where a file may ask for what the fixed-point form cannot give."""
        data, output = node.data, node.output
        if not (data.is_quantized and output.is_quantized):
            return None
        any_coding = (data.dtype.name, output.dtype.name) in _ANY_CODING
        if 0 <= self.beta < math.inf and (self.has_its_coding(node) or not any_coding):
            return None
        graph = GraphBuilder(node.inputs)
        real = Operand(replace(data.info, dtype=np.dtype(np.float32), quantization=None))
        scores = graph.apply(self, graph.apply(Dequantize(), data, like=real))
        return graph.finish(graph.apply(Quantize(), scores, like=output))


class LogSoftmax(Normalization):
    """x - log(sum(exp(x)))"""

    builtin = "LOG_SOFTMAX"

    def coding(self, node: Node) -> tuple[int, int]:
        return 16, np.iinfo(node.output.dtype).max


@dataclass(frozen=True)
class L2Normalization(Normalization):
    """x / max(sqrt(sum(x**2)), 1e-6)"""

    builtin = "L2_NORMALIZATION"

    activation: Activation = Activation.NONE

    def coding(self, node: Node) -> tuple[int, int]:
        return 128, np.iinfo(node.output.dtype).min + 128


@dataclass(frozen=True)
class LocalResponseNormalization(Normalization):
    """x / (bias + alpha * sum(x**2))**beta, where the sum reaches `radius` places either way."""

    builtin = "LOCAL_RESPONSE_NORMALIZATION"

    radius: int = 0
    bias: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0

    def output_shapes(self, node: Node) -> list[Shape]:
        if self.radius < 0:
            raise ModelError(f"its radius {self.radius} is negative")
        return super().output_shapes(node)
